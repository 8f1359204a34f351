"""What is written reads back, and has the layout that its tool expects."""

import csv
import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sample_files import create_record, list_mentions, list_spans

import tpner
from tpner import Entity, Record
from tpner.errors import DataError
from tpner.formats import Reader, writer

SUFFIXES = {"doccano": "jsonl", "uie": "txt", "inline": "txt"}
SUFFIXES |= dict.fromkeys(["label-studio", "gliner", "spacy"], "json")
SPECIAL = [
    *"电费 a1\t\r\n\\[]|【】｜\"',;=-#O/丨\u3000\u2028\x00\x02👍",
    "_x000D_",
    "[\\n]",
    "B-X",
    "FEE",
]
TEXTS = st.lists(
    st.sampled_from(SPECIAL) | st.characters(codec="utf-8", exclude_characters="\ufeff"),
    min_size=1,
    max_size=12,
).map("".join)
LABELS = st.sampled_from(["FEE", "业务 需求", "a|b]", "B-X"])
NESTED = create_record("查电表校验", ("电表校验", "BIZ"), ("电表", "DEV"))


def get_path(directory, name):
    return directory / f"a.{SUFFIXES.get(name, name)}"


def can_coexist(one, other, name):
    are_disjoint = one.end <= other.start or other.end <= one.start
    are_nested = (one.start - other.start) * (one.end - other.end) <= 0
    return one != other and {"conll": are_disjoint, "inline": are_disjoint or are_nested}.get(
        name, True
    )


@st.composite
def draw_record(draw, name):
    text = draw(TEXTS.filter(str.strip))
    offsets = st.sampled_from([i for i, character in enumerate(text) if not character.isspace()])
    entities = []
    for one, other, label in draw(st.lists(st.tuples(offsets, offsets, LABELS), max_size=3)):
        entity = Entity(min(one, other), max(one, other) + 1, label)
        if all(can_coexist(entity, kept, name) for kept in entities):
            entities.append(entity)
    return Record(text, tuple(entities))


@pytest.mark.parametrize("name", writer.FORMATS)
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_round_trip_keeps_texts_and_spans(tmp_path, name, data):
    drawn = data.draw(st.lists(draw_record(name), max_size=4))
    expected = [create_record("查电费", ("电费", "FEE")), *drawn]
    tpner.write(expected, path := get_path(tmp_path, name), format=name, overwrite=True)
    assert list_spans(tpner.read(path)) == list_spans(expected)


@pytest.mark.parametrize(
    ("name", "per_entity"),
    [(name, False) for name in ("jsonl", "json", "label-studio", *writer.TABLES)]
    + [(name, True) for name in ("jsonl", *writer.TABLES)],
)
def test_predictions_read_back_with_attributes_and_fields(tmp_path, name, per_entity):
    entities = (
        Entity(0, 2, "BANK", score=0.5, value="招商银行", speaker="客户", negated=False),
        Entity(3, 5, "FEE", score=1.0, value="2000", speaker="客户", negated=True),
    )
    fields = {
        "原话": "招行没两千",
        "speaker": "甲",
        "label": "投诉",
        "marked_text": "[招行|X]没两千",
    }
    expected = [Record("招行没两千", entities, fields)] * 2
    tpner.write(expected, path := get_path(tmp_path, name), format=name, per_entity=per_entity)
    records = Reader().read(path, "predicted")
    assert [r.to_dict()["entities"] for r in records] == [r.to_dict()["entities"] for r in expected]
    assert (
        records[1].fields.items()
        >= {"原话": "招行没两千", "speaker": "甲", "label": "投诉"}.items()
    )


@pytest.mark.parametrize("name", ["jsonl", "json", "doccano", "label-studio", "csv", "xlsx"])
def test_annotated_labels_round_trip(tmp_path, name):
    expected = [frozenset({"BIZ", "DEV"}), None, frozenset()]
    records = [replace(NESTED, annotated_labels=labels) for labels in expected]
    tpner.write(records, path := get_path(tmp_path, name), format=name)
    records = tpner.read(path)
    assert [record.annotated_labels for record in records] == expected
    assert "annotated_labels" not in records[0].fields


@pytest.mark.parametrize("name", writer.FORMATS)
@pytest.mark.parametrize("text", ["带[括号|X]的电表", "['电', '表']", "查 电 费", "{{X:表}}"])
def test_text_that_resembles_labels_stays_text(tmp_path, name, text):
    expected = [
        Record(text, (), {"原话": text, "内容": text}),
        Record("好", (), {"原话": "好", "内容": "好"}),
    ]
    for entities in (), (Entity(0, 1, "X"),):
        if entities or name not in ("label-studio", "inline"):  # Those would be unlabelled files.
            expected[1] = replace(expected[1], entities=entities)
            tpner.write(expected, path := get_path(tmp_path, name), format=name, overwrite=True)
            assert list_spans(tpner.read(path)) == list_spans(expected)


@pytest.mark.parametrize("name", ["conll", "inline"])
def test_unsupported_overlaps_are_counted(tmp_path, caplog, name):
    mentions = ("电表校", "A"), ("校验", "B")
    with pytest.raises(DataError, match=r"cannot hold: 2.*\nText 2.*overlaps.\nText 3"):
        tpner.write(
            [Record("好"), *[create_record("电表校验", *mentions)] * 2], tmp_path / "a", format=name
        )
    assert not list(tmp_path.iterdir())
    tpner.write([create_record("电表校验", *mentions, score=0.5)], tmp_path / "a", format=name)
    assert list_mentions(tpner.read(tmp_path / "a")) == ["电表校/A"]
    assert "omitted: 1" in caplog.text


def test_files_for_other_systems(tmp_path):
    def write_json(name, *records):
        tpner.write(records, tmp_path / name, format=name)
        content = (tmp_path / name).read_text("utf-8")
        return (
            json.loads(content)
            if content[0] == "["
            else list(map(json.loads, content.splitlines()))
        )

    assert write_json("uie", create_record("查电费", ("电费", "FEE")), Record("好")) == [
        {
            "content": "查电费",
            "result_list": [{"text": "电费", "start": 1, "end": 3}],
            "prompt": "FEE",
        },
        {"content": "好", "result_list": [], "prompt": "FEE"},
    ]
    (row,) = write_json("gliner", create_record("用Apple Pay交", ("Apple Pay", "X")))
    assert (row["tokenized_text"], row["ner"]) == (["用", "Apple", "Pay", "交"], [[1, 2, "X"]])
    groups = {"sc": [[1, 5, "BIZ"], [1, 3, "DEV"]]}
    assert write_json("spacy", NESTED) == [
        ["查电表校验", {"entities": [[1, 5, "BIZ"]], "spans": groups}]
    ]
    assert write_json(
        "doccano", Record("好", (), {"id": 1}), create_record("👍🏽停电", ("停电", "X"))
    ) == [
        {"id": 1, "text": "好", "label": [], "offsets": "utf-16"},
        {"id": "", "text": "👍🏽停电", "label": [[4, 6, "X"]], "offsets": "utf-16"},
    ]


def test_json_holds_no_nan_and_keeps_a_lone_surrogate(tmp_path):
    record = Record("停电\ud83d", (), {"a": [float("nan"), {"b": float("-inf")}]})
    tpner.write([record], tmp_path / "a.jsonl")
    assert tpner.read(tmp_path / "a.jsonl") == [replace(record, fields={"a": [None, {"b": None}]})]


ROW = Record(
    "=1+1电费",
    (Entity(4, 6, "FEE", score=0.5),),
    {"户号": "00123", "原话": "=1+1电费", "label": "@me", "余额": "-5", "错误": "#N/A"},
)


def read_csv(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_csv_keeps_columns_and_guards_formulas(tmp_path):
    tpner.write([ROW], tmp_path / "a.csv")
    header, row = read_csv(tmp_path / "a.csv")
    assert header == [*ROW.fields, "mentions", "entities"]
    assert row[:6] == ["00123", "'=1+1电费", "'@me", "-5", "#N/A", "电费 (FEE)"]
    assert tpner.read(tmp_path / "a.csv") == [ROW]


def test_field_of_a_late_row_gets_a_column(tmp_path):
    records = [Record("甲", (), {"a": "甲"})] * 1500 + [Record("乙", (), {"b": 1})]
    tpner.write(records, tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv") == [
        ["a", "text", "mentions", "entities", "b"],
        *[["甲", "甲", "", "[]", ""]] * 1500,
        ["", "乙", "", "[]", "1"],
    ]


def test_one_row_for_each_entity(tmp_path, caplog):
    tpner.write([Record("好的"), ROW], path := tmp_path / "a.jsonl", per_entity=True)
    row = json.loads(path.read_bytes())
    assert row.items() >= {"row": 2, "entity": "电费", "label": "FEE", "score": 0.5}.items()
    assert (row["户号"], row["input_label"]) == ("00123", "@me")
    assert list_spans(tpner.read(path)) == list_spans([ROW])
    assert "--per-entity omits: 1" in caplog.text
