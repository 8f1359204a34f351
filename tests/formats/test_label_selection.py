"""A person's labels and a model's predictions in one row."""

import json
from dataclasses import replace

import pytest
from labelled_samples import RESULT, SAMPLES
from sample_files import SPAN, create_record, list_mentions, write_file

import tpner
from tpner.errors import DataError
from tpner.formats import Reader, drop_label_fields

PREDICTED = [{"start": 0, "end": 1, "label": "ACT", "text": "查", "score": 0.9}]
LABELS = {
    "marked_text": ("查[电费|FEE]", "查电费"),
    "label": ([[1, 3, "FEE"]], []),
    "spans": ([SPAN], []),
    "annotations": ([{"result": [RESULT]}], [{"result": []}]),
    "BIO": ("O B-FEE I-FEE", "O O O"),
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx"])
@pytest.mark.parametrize("key", LABELS)
def test_labels_are_gold_and_entities_are_predictions(tmp_path, key, name):
    for labels, expected in zip(LABELS[key], (["电费/FEE"], []), strict=True):
        record = create_record("查电费", ("查", "ACT"), score=0.9, **{key: labels})
        tpner.write([record], path := tmp_path / name, overwrite=True)
        assert list_mentions(tpner.read(path)) == expected
        assert list_mentions(Reader(tag_column=key).read(path, "predicted")) == ["查/ACT"]
    tpner.write([replace(record, entities=(), fields={key: LABELS[key][0]})], path, overwrite=True)
    assert list_mentions(Reader().read(path, "predicted")) == []


@pytest.mark.parametrize("name", ["jsonl", "csv", "doccano", "label-studio", "gliner", "uie"])
def test_passed_through_labels_never_replace_predictions(tmp_path, name):
    tpner.write([create_record("👍查电费", ("电费", "FEE"))], tmp_path / "gold", format="doccano")
    (row,) = tpner.read(tmp_path / "gold", labelled=False)
    predicted = create_record(row.text, ("查", "ACT"), score=0.9, **row.fields)
    tpner.write([predicted], tmp_path / "found", format=name)
    assert list_mentions(Reader().read(tmp_path / "found", "predicted")) == ["查/ACT"]


def test_row_with_only_a_prediction_is_not_gold_beside_reviewed_rows(tmp_path):
    row = {"text": "查电费", "entities": PREDICTED}
    path = write_file(tmp_path, "a.jsonl", [row] * 250 + [row | {"label": [[1, 3, "FEE"]]}, row])
    assert list_mentions(tpner.read(path)) == ["电费/FEE"]


def test_two_columns_of_labels_need_an_option(tmp_path):
    row = {"text": "查电费", "spans": [SPAN], "label": [[0, 1, "ACT"]]}
    path = write_file(tmp_path, "a.jsonl", [row])
    with pytest.raises(DataError, match="--tag-column"):
        tpner.read(path)
    with pytest.raises(DataError, match=r"no 'lable'\. Did you mean 'label'"):
        tpner.read(path, tag_column="lable")
    tpner.write(tpner.read(path, tag_column="label"), tmp_path / "b.jsonl")
    assert list_mentions(tpner.read(tmp_path / "b.jsonl")) == ["查/ACT"]


def test_accepted_entities_win_over_the_users_columns(tmp_path):
    row = {"text": "查电费", "label": [[0, 1, "ACT"]], "entities": [], "annotated_labels": ["FEE"]}
    (record,) = tpner.read(write_file(tmp_path, "a.jsonl", [row]))
    assert (record.entities, record.annotated_labels) == ((), {"FEE"})


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("", []),
        ("电费 (费用)", ["电费/费用"]),
        ("电费 (FEE)；水费（FEE）", ["电费/FEE", "水费/FEE"]),
    ],
)
def test_edited_mentions_are_never_ignored(tmp_path, edited, expected):
    tpner.write([create_record("电费和水费", ("电费", "FEE"))], path := tmp_path / "a.csv")
    path.write_text(path.read_text("utf-8").replace("电费 (FEE)", edited), "utf-8")
    with pytest.raises(DataError, match=r"line 2.*--tag-column mentions or --tag-column entities"):
        tpner.read(path)
    assert list_mentions(tpner.read(path, tag_column="mentions")) == expected
    assert list_mentions(tpner.read(path, tag_column="entities")) == ["电费/FEE"]


@pytest.mark.parametrize("name", [name for name in SAMPLES if "markup." not in name])
def test_no_label_field_repeats_a_mention(tmp_path, name):
    record = tpner.read(write_file(tmp_path, name, SAMPLES[name]), labelled=False)[0]
    fields = drop_label_fields(record.fields, record.text)
    assert "费" not in json.dumps(fields, ensure_ascii=False).replace(record.text, "")


def test_the_users_own_fields_are_no_label_fields():
    fields = {
        "label": "投诉",
        "tags": ["急", "VIP"],
        "tokens": 12,
        "备注": "[INFO|main] B-2",
        "n": [1],
    }
    assert drop_label_fields(fields | {"input_mentions": "电费 (FEE)"}, "查电费") == fields
