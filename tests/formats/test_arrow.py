"""Parquet, and data sets of the `datasets` library."""

import json
import uuid

import datasets
import pyarrow
import pytest
from pyarrow import parquet
from sample_files import EXPECTED, SPAN, create_rows, list_spans, write_file

import tpner

NAMES = ["I-FEE", "O", "B-FEE"]


@pytest.fixture(scope="module")
def tagged():
    data = datasets.Dataset.from_dict(
        {"tokens": [list("查电费"), list("好的")], "ner_tags": [[1, 2, 0], [1, 1]]}
    )
    return data.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=NAMES)))


def test_tag_numbers_take_the_names_of_their_data_set(tmp_path, monkeypatch, tagged):
    tagged.to_parquet(tmp_path / "a.parquet")
    for name in "numpy", "pandas":
        tagged.with_format(name).save_to_disk(tmp_path / name, num_shards=2)
    hub = {("owner/set", "zh", "test"): tagged}
    monkeypatch.setattr(datasets, "load_dataset", lambda *name, split: hub[*name, split])

    for path in *tmp_path.iterdir(), "hf:owner/set:zh:test":
        assert list_spans(tpner.read(path)) == EXPECTED
    path = write_file(tmp_path, "a.jsonl", tagged.to_list())
    assert list_spans(tpner.read(path, tag_names=",".join(NAMES))) == EXPECTED


@pytest.mark.parametrize("is_parallel", [False, True])
def test_class_label_inside_spans(tmp_path, is_parallel):
    offset = datasets.Value("int32")
    span = {"start": offset, "end": offset, "label": datasets.ClassLabel(names=["DEV", "FEE"])}
    feature, rows = datasets.List(span), create_rows("spans", [SPAN | {"label": 1}], [])
    if is_parallel:
        feature = {key: datasets.List(value) for key, value in span.items()}
        rows = create_rows("spans", {"start": [1], "end": [3], "label": [1]}, {k: [] for k in span})
    features = datasets.Features({"text": datasets.Value("string"), "spans": feature})
    datasets.Dataset.from_list(rows, features).to_parquet(tmp_path / "a.parquet")
    assert list_spans(tpner.read(tmp_path / "a.parquet")) == EXPECTED


def test_directory_of_splits_gives_one_split(tmp_path, tagged):
    splits = {"train": tagged, "test": tagged.select([0])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved")
    for name, data in splits.items():
        data.to_parquet(tmp_path / "parts" / f"{name}-00000-of-00001.parquet")
    for path in tmp_path.iterdir():
        assert list_spans(tpner.read(path)) == EXPECTED
        assert list_spans(tpner.read(path, sheet="test")) == EXPECTED[:1]


def test_parquet_parts_with_unrelated_columns(tmp_path):
    for number, row in zip((2, 10), create_rows("entities", [SPAN], []), strict=True):
        table = pyarrow.Table.from_pylist([row | {"ratio": float("nan")}])
        meta = pyarrow.array([[("k", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int8()))
        table = table.append_column("meta", meta)
        table = table.append_column("id", pyarrow.array([uuid.UUID(int=1).bytes], pyarrow.uuid()))
        parquet.write_table(table, tmp_path / f"part-{number}.parquet")
    records = tpner.read(tmp_path)
    assert list_spans(records) == EXPECTED
    tpner.write(records[:1], tmp_path / "a.jsonl")
    row = json.loads((tmp_path / "a.jsonl").read_bytes())
    assert (row["ratio"], row["meta"], row["id"]) == (None, [["k", 1]], str(uuid.UUID(int=1)))
