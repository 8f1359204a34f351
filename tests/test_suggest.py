from pathlib import Path
from random import Random

import pytest
from samples import POWER, build_record, list_entity_keys

import tpner
from tpner.errors import DataError
from tpner.formats import Reader
from tpner.records import Entity, Record
from tpner.suggestion import select_diverse_texts
from tpner.templates.schema import PartialSchema

SCHEMA = """
language = "en"  # No zero-shot model, so the rules and examples alone pre-label.
[types]
FEE = { examples = ["电费"] }
DEV = { words = ["电表"], description = "设备" }
"""
LOGS = ["查一下电费", "=1+电表", "带[括号|X]的\n电表", "你好", "查一下電費", " "]


def test_with_no_model_each_template_gives_one_text():
    counts = {"查询{}月电费账单": 200, "{}号楼的电表坏了": 9, "hello {} times": 9}
    texts = [template.format(n) for template, count in counts.items() for n in range(count)]
    assert {record.text[-1] for record in tpner.suggest(texts, count=3)} == {"单", "了", "s"}


def test_lazy_selection_equals_selecting_one_text_at_a_time():
    rng = Random(0)
    texts = ["".join(rng.choices("电表费查坏了", k=rng.randint(2, 8))) for _ in range(60)]
    weights = [rng.random() for _ in texts]
    expected = []
    for _ in range(20):
        remaining = [0 if index in expected else w for index, w in enumerate(weights)]
        expected += select_diverse_texts(texts, remaining, 1, labelled=[texts[i] for i in expected])
    assert select_diverse_texts(texts, weights, 20) == expected


def test_texts_like_the_schemas_types_come_first():
    texts = ["你好", "谢谢", "再见", "变压器冒烟", "好的"]
    schema = PartialSchema.parse({"types": {"DEV": {"description": "变压器等设备"}}}, source="")
    assert tpner.suggest(texts, schema=schema, count=5)[0].text == "变压器冒烟"


def test_a_model_selects_uncertain_texts_that_it_was_not_trained_on(model):
    texts = [a.text[:3] + b.text[1:] for a in POWER for b in POWER]
    suggested = tpner.suggest([*POWER, *texts], model=model, count=5, exclude=texts[:10])

    def compute_mean_variance(texts):
        scores = [e.score for r in model.with_threshold(0.1).predict(texts) for e in r.entities]
        return sum(score * (1 - score) for score in scores) / len(texts)

    selected = [record.text for record in suggested]
    assert len(set(selected) - {record.text for record in POWER} - set(texts[:10])) == 5
    assert compute_mean_variance(selected) > compute_mean_variance(texts)
    assert suggested == model.predict(selected)


@pytest.fixture
def schema_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.toml").write_text(SCHEMA, encoding="utf-8")


@pytest.mark.parametrize("output", ["a.xlsx", "a.csv", "a.txt", "a.jsonl --to doccano"])
@pytest.mark.parametrize("order", [[], ["--random"]])
def test_suggestions_read_back_as_labelled_data(cli, schema_file, output, order):
    tpner.write(map(Record, LOGS), "logs.jsonl")
    arguments = "suggest", "logs.jsonl", "--schema", "schema.toml", *order, "--output"

    assert cli(*arguments, *output.split())[0] == 0

    assert {r.text: list_entity_keys(r) for r in tpner.read(output.split()[0])} == {
        "查一下电费": [(3, 5, "FEE")],
        "=1+电表": [(3, 5, "DEV")],
        "带[括号|X]的\n电表": [(9, 11, "DEV")],
        "你好": [],
    }
    status, _, error = cli(*arguments, "b.csv", "--exclude", output.split()[0])
    assert status == 1 and "No text is left" in error


def test_label_studio_suggestions_are_not_gold(cli, schema_file):
    tpner.write(map(Record, LOGS), "logs.jsonl")
    arguments = "--schema", "schema.toml", "--output", "a.json", "--to", "label-studio"
    assert cli("suggest", "logs.jsonl", *arguments)[0] == 0
    with pytest.raises(DataError):
        tpner.read("a.json")


@pytest.mark.parametrize("name", ["mine.jsonl", "mine.txt", "mine.xlsx", "mine.conll"])
def test_suggestions_are_added_around_the_users_labels(cli, schema_file, name):
    text = "电表校验要电费吗"
    tpner.write([Record(text), build_record(text, ("电表校验", "BIZ")), Record("换电表")], name)

    assert cli("suggest", name, "--schema", "schema.toml", "--output", "next.xlsx")[0] == 0

    assert {r.text: list_entity_keys(r) for r in tpner.read("next.xlsx")} == {
        text: [(0, 4, "BIZ"), (5, 7, "FEE")],
        "换电表": [(1, 3, "DEV")],
    }


def test_old_predictions_are_replaced_and_complete_types_get_no_suggestion(model):
    stale = Record("用Alipay交电费。", (Entity(0, 3, "DEV", score=0.9),), {}, frozenset({"FEE"}))
    [suggested] = tpner.suggest([stale], model=model, count=1)
    assert list_entity_keys(suggested) == [(1, 7, "CHANNEL")]


def test_type_names_need_no_model(cli, schema_file, shipped_weights):
    texts = [record.text for record in POWER]
    tpner.write(map(Record, texts), "logs.jsonl")

    assert cli("suggest", "logs.jsonl", "--types", "费用,设备", "--output", "a.jsonl")[0] == 0

    expected = tpner.from_types(["费用", "设备"]).predict(texts)
    assert {r.text: list_entity_keys(r) for r in Reader().read("a.jsonl", "predicted")} == {
        r.text: list_entity_keys(r) for r in expected
    }


def test_nothing_to_suggest(model):
    with pytest.raises(DataError, match="already labelled"):
        tpner.suggest(POWER, model=model)
