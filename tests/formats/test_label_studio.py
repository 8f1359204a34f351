"""Label Studio's exports, and tasks for its import."""

import json

import pytest
from labelled_samples import RESULT, VALUE
from sample_files import create_record, list_mentions, write_file

import tpner
from tpner import Record
from tpner.errors import DataError
from tpner.formats import Reader, writer

ACTION = {"start": 0, "end": 1, "text": "查", "labels": ["ACT"]}


def write_task(directory, *annotations, **data):
    task = {"id": 1, "data": data or {"text": "查电费"}, "annotations": annotations}
    return write_file(directory, "a.json", json.dumps([task]))


def test_several_controls_are_merged_unless_one_is_named(tmp_path):
    path = write_task(
        tmp_path, {"result": [RESULT, RESULT | {"from_name": "act", "value": ACTION}]}
    )
    assert list_mentions(tpner.read(path)) == ["查/ACT", "电费/FEE"]
    assert list_mentions(tpner.read(path, tag_column="act")) == ["查/ACT"]
    with pytest.raises(DataError, match="no 'acts'"):
        tpner.read(path, tag_column="acts")


def test_text_is_the_data_key_that_holds_the_mentions(tmp_path):
    path = write_task(tmp_path, {"result": [RESULT]}, 备注="电费单", 原话="查电费", 内容="无")
    assert tpner.read(path)[0].text == "查电费"


def test_newest_annotation_wins_unless_one_is_the_ground_truth(tmp_path):
    newest = {"result": [RESULT], "created_at": "2025-03-01T08:00:00.5Z"}
    oldest = {"result": [], "created_at": "2025-03-01T08:00:00Z"}
    cancelled = {"result": [], "created_at": "2026-01-01T00:00:00Z", "was_cancelled": True}
    assert list_mentions(tpner.read(write_task(tmp_path, newest, oldest, cancelled))) == [
        "电费/FEE"
    ]
    path = write_task(tmp_path, oldest | {"ground_truth": True}, newest)
    assert list_mentions(tpner.read(path)) == []


def test_json_min_has_one_record_for_each_labelled_task(tmp_path):
    task = {"text": "查电费", "id": 1}
    choice = {"start": 1, "end": 3, "text": "电费", "choices": ["确定"]}
    rows = [
        {"text": "没标", "id": 0},
        task
        | {
            "a": [VALUE],
            "b": [ACTION],
            "c": [choice],
            "annotation_id": 2,
            "created_at": "2025-02-01",
        },
        {"text": "没标", "id": 2, "annotation_id": None},
        task | {"annotation_id": 1, "created_at": "2025-01-01"},
        *({"text": "好的", "id": number, "annotation_id": number} for number in range(3, 300)),
        {"text": "查表", "id": 300, "late": [ACTION], "annotation_id": 300},
    ]
    path = write_file(tmp_path, "a.json", json.dumps(rows))
    records = tpner.read(path)
    assert (len(records), list_mentions(records)) == (299, ["查/ACT", "电费/FEE", "查/ACT"])
    assert len(Reader().read(path, "partial")) == 301


def test_file_path_instead_of_the_text_is_refused(tmp_path):
    result = RESULT | {"value": {"start": 1, "end": 3, "labels": ["FEE"]}}
    path = write_task(tmp_path, {"result": [result]}, text="/data/upload/1/call.txt")
    with pytest.raises(DataError, match=r"file path.*valueType"):
        tpner.read(path)


def test_predicted_tasks_do_not_read_back_as_labels(tmp_path):
    records = [create_record("查电费", ("电费", "FEE"), score=0.5), Record("好的")]
    tpner.write(records, path := tmp_path / "a.json", format="label-studio")
    assert [list(task) for task in json.loads(path.read_bytes())] == [["data", "predictions"]] * 2
    with pytest.raises(DataError, match="Predictions are not labels"):
        tpner.read(path)
    assert list_mentions(Reader().read(path, "optional")) == []
    assert Reader().read(path, "predicted") == records


def test_only_a_persons_labels_become_annotations(tmp_path):
    records = [Record("好的"), create_record("查电费", ("电费", "FEE"))]
    with (path := tmp_path / "a.json").open("wb") as file:
        writer.write_records(file, records, "label-studio", predicted=True)
    assert [record.text for record in tpner.read(path)] == ["查电费"]
    tpner.write(records[:1], path, format="label-studio", overwrite=True)
    assert json.loads(path.read_bytes()) == [{"data": {"text": "好的"}}]
