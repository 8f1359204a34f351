"""Entities from type names, with a tiny pre-trained model in place of the shipped weights."""

import json

import numpy as np
import pytest
from samples import CHINESE_NAMES, FAST, NAMED, POWER, list_entity_keys

import tpner
from tpner.errors import ConfigError, DataError
from tpner.templates.schema import PartialSchema

pytestmark = pytest.mark.usefixtures("shipped_weights")
NAMES = list(CHINESE_NAMES.values())
BRIEF = FAST | {"max_steps": 10, "adapter_learning_rate": 1e-4, "head_learning_rate": 1e-4}


def list_entities(output):
    return [(entity["text"], entity["label"]) for entity in json.loads(output)["entities"]]


def test_names_alone_find_entities_also_after_saving(tmp_path):
    model = tpner.from_types(NAMES)
    model.save(tmp_path)
    assert tpner.evaluate(model, NAMED).overall.f1 > 0.9
    assert tpner.load(tmp_path).predict(NAMED) == model.predict(NAMED)


@pytest.mark.parametrize("types", ["渠道,费用", " 渠道，费用、"])
def test_the_command_takes_names(cli, types):
    status, out, _ = cli("predict", "用Alipay交电费", "--types", types)
    assert (status, list_entities(out)) == (0, [("Alipay", "渠道"), ("电费", "费用")])


def test_a_schema_needs_no_model_and_its_rules_apply(cli, tmp_path):
    schema = tmp_path / "schema.toml"
    schema.write_text('[types]\nfee = { wording = "费用" }\nverb = { words = ["查"] }', "utf-8")
    assert list_entities(cli("predict", "查电费", "--schema", schema)[1]) == [
        ("查", "verb"),
        ("电费", "fee"),
    ]


def test_a_schema_of_rules_alone_adds_to_the_bundled_model(cli, tmp_path):
    schema = tmp_path / "schema.toml"
    schema.write_text('[types]\nverb = { words = ["查"] }', "utf-8")
    assert list_entities(cli("predict", "查电费", "--schema", schema)[1]) == [
        ("查", "verb"),
        ("电费", "FEE"),
    ]


@pytest.mark.parametrize("changes", [{"description": "电费"}, {"examples": ["电费"]}])
def test_each_part_of_the_prompt_reaches_the_weights(changes):
    schema = PartialSchema.parse({"types": {"费用": changes, "设备": {}}}, source="")
    plain, informed = (
        tpner.from_types(t).recognizer.heads.weight for t in (["费用", "设备"], schema)
    )
    assert [np.array_equal(a, b) for a, b in zip(plain, informed, strict=True)] == [True, False]


def test_examples_accumulate():
    model = tpner.from_types(NAMES)
    at_once = model.with_examples(NAMED)
    in_turn = model.with_examples(NAMED[:4]).with_examples(NAMED[4:])
    weights = [each.recognizer.heads.weight for each in (model, at_once, in_turn)]
    assert weights[1] == pytest.approx(weights[2], abs=1e-5)
    assert weights[1] != pytest.approx(weights[0], abs=1e-5)
    assert len({model.cache_key, at_once.cache_key}) == 2


def test_a_trained_model_takes_a_new_type_and_hides_the_unnamed(tmp_path):
    trained = tpner.train(NAMED[:2], settings=BRIEF)
    trained.with_types(["费用", "业务"]).save(tmp_path)
    model = tpner.load(tmp_path)
    assert list(map(list_entity_keys, model.predict(NAMED[:3]))) == [
        list_entity_keys(NAMED[0]),
        [],
        list_entity_keys(NAMED[2]),
    ]
    assert list_entity_keys(model.with_types(["设备"]).predict(NAMED[1:2])[0]) == list_entity_keys(
        NAMED[1]
    )


def test_training_keeps_a_type_that_has_only_a_name():
    model = tpner.train(NAMED[:2], schema=["费用", "设备", "业务"], settings=BRIEF)
    assert list_entity_keys(model.predict(NAMED[2:3])[0]) == list_entity_keys(NAMED[2])


def test_names_and_raw_texts_train_a_model_with_topic_words(cli, tmp_path):
    (tmp_path / "logs.txt").write_text("\n".join(record.text for record in NAMED), "utf-8")
    arguments = ["--types", ",".join(NAMES), "--unlabelled", tmp_path / "logs.txt"]
    assert cli("train", *arguments, "--out", tmp_path / "model")[0] == 0
    model = tpner.load(tmp_path / "model")
    assert "电费" in [topic.word for topic in model.topics["费用"]]
    assert list_entity_keys(model.predict(NAMED[:1])[0]) == list_entity_keys(NAMED[0])


def test_what_cannot_work_from_names_says_why(model):
    with pytest.raises(ConfigError, match=r"shipped weights are Chinese.*tpner pretrain"):
        tpner.from_types(["person", "place"])
    with pytest.raises(ConfigError, match="list of strings"):
        tpner.from_types("银行,费用")
    with pytest.raises(ConfigError, match=r"Did you mean 'FEE'.*pre-trained weights"):
        model.with_types(["FEES"])
    with pytest.raises(DataError, match="no labelled text"):
        tpner.train([], method="crf", schema=NAMES)
    assert {e.label for r in model.with_types(["FEE"]).predict(POWER) for e in r.entities} == {
        "FEE"
    }
