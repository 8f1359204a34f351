"""The schema's dictionary and patterns, and thresholds."""

import json

import pytest
from samples import FAST, POWER, list_entity_keys
from scripted_model import ScriptedModel

import tpner
from tpner.errors import ConfigError
from tpner.templates.schema import PartialSchema, read_schema


def build_schema(**types):
    return PartialSchema.parse({"types": types}, source="test")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("打开e充电 APP", [(2, 9, "CHANNEL")]),
        ("打開Ｅ充電app", [(2, 8, "CHANNEL")]),
        ("打开e充电", [(2, 5, "BRAND")]),
        ("👍拨95598", [(2, 7, "CHANNEL")]),
        ("1955980", []),
        ("户号1234567890", [(2, 12, "ACCOUNT")]),
    ],
)
def test_matches(model, text, expected):
    schema = build_schema(
        CHANNEL={"words": ["e充电 APP", "95598"]},
        BRAND={"words": ["e充电"]},
        ACCOUNT={"patterns": [r"(?<=户号)\d{10}", "x*"]},
    )
    (record,) = model.with_rules(schema).predict([text])
    assert [e.key for e in record.entities if e.score == 1] == expected


def test_a_rule_wins_over_the_model_and_leaves_the_rest(model):
    ruled = model.with_rules(build_schema(OTHER={"words": ["表开"]}, BIZ={"words": ["电费"]}))
    first, second = ruled.predict(["电表开关都坏了", "用Alipay交电费"], explain=True)
    assert list_entity_keys(first) == [(1, 3, "OTHER")]
    assert list_entity_keys(second) == [(1, 7, "CHANNEL"), (8, 10, "BIZ")]


def test_rules_travel_with_the_model(tiny_bert, tmp_path, cli):
    (tmp_path / "terms.txt").write_bytes("网上国网\tAPP\r\n,\r\ne充电 APP,APP\r\n".encode("gbk"))
    schema = tmp_path / "schema.toml"
    schema.write_text('dictionary = "terms.txt"\n[types]\nFEE = {}\nAPP = {}\n')
    settings = FAST | {"max_steps": 1}
    tpner.train(POWER[:1], backbone=tiny_bert, schema=schema, settings=settings).save(
        tmp_path / "m"
    )
    (tmp_path / "terms.txt").unlink()

    _, out, _ = cli("predict", "网上国网和e充电APP", "--model", tmp_path / "m", "--mask", "APP")
    assert out == "[APP]和[APP]\n"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("电表 DEV\n开关\n", "line 2: '开关' is not a word and a type"),
        ('"电表 DEV\n开关",DEV\n', "line 1: .* is not a word and a type"),
        ("电表\tDEV\t表计\t3\n", "line 1: .* is not a word and a type"),
        ("电表,DEV,甲\n電錶,DEV,乙\n", "has the values '甲' and '乙'"),
        ("\n电表 DEVV\n", "line 2: Unknown type 'DEVV'. Did you mean 'DEV'"),
        ("电表 DEV\n電錶 FEE\n", "listed as DEV and as FEE"),
    ],
)
def test_bad_dictionaries_are_refused(tmp_path, lines, cause):
    (tmp_path / "terms.txt").write_text(lines, encoding="utf-8")
    (tmp_path / "s.toml").write_text('dictionary = "terms.txt"\n[types]\nDEV = {}\nFEE = {}\n')
    with pytest.raises(ConfigError, match=cause):
        read_schema(tmp_path / "s.toml")


def test_values_rename_mentions_and_force_no_match():
    rules = build_schema(
        银行={"values": {"招商银行": ["招行", "CMB"]}},
        金额={"normalize": "money", "values": {"0": ["免费"]}},
    ).rules()
    script = {"招行|ｃｍｂ|招商銀行|ICBC": "银行", "1.6w|几百|免费": "金额"}
    texts = ["招行1.6w", "ｃｍｂ几百", "招商銀行免费", "ICBC", "CMB"]
    assert [[e.value for e in r.entities] for r in ScriptedModel(script, rules).predict(texts)] == [
        ["招商银行", "16000"],
        ["招商银行", None],
        ["招商银行", "0"],
        ["icbc"],
        [],
    ]


@pytest.mark.parametrize(
    "line", ["招行,银行,招商银行", "招行\t银行\t招商银行", "招行 银行 招商银行"]
)
def test_a_third_dictionary_column_is_the_value(tmp_path, line):
    (tmp_path / "terms.txt").write_text(f"{line}\n建行,银行,\n", encoding="utf-8")
    (tmp_path / "s.toml").write_text('dictionary = "terms.txt"\n[types."银行"]', encoding="utf-8")
    (record,) = ScriptedModel({}).with_rules(tmp_path / "s.toml").predict(["招行和建行"])
    assert [entity.value for entity in record.entities] == ["招商银行", "建行"]


def test_a_schema_may_hold_only_a_dictionary(cli, model_directory, tmp_path):
    (tmp_path / "terms.txt").write_text("e充电 APP,电子渠道\n", encoding="utf-8")
    (tmp_path / "s.toml").write_text('dictionary = "terms.txt"\n')
    arguments = ["--model", model_directory, "--schema", tmp_path / "s.toml"]
    output = cli("predict", "打开e充电 APP", "查电费", *arguments)[1]
    first, second = (json.loads(line)["entities"] for line in output.splitlines())
    assert (2, 9, "电子渠道") in [(e["start"], e["end"], e["label"]) for e in first]
    assert [entity["label"] for entity in second] == ["FEE"]


def test_nested_schemas_keep_entities_around_and_inside_matches():
    rules = build_schema(DEV={"words": ["电表", "表"]}, ORG={"words": ["电表厂"]}).rules()
    model = ScriptedModel({"电表校验": "BIZ", "表厂的": "CROSSING"}, rules, nested=True)
    assert [list_entity_keys(record) for record in model.predict(["电表校验", "电表厂的"])] == [
        [(0, 4, "BIZ"), (0, 2, "DEV")],
        [(0, 3, "ORG"), (0, 2, "DEV")],
    ]


def test_patterns_treat_crlf_as_one_line_end():
    rules = build_schema(A={"patterns": [r"(?m)^\d+$"]}).rules()
    assert [span[:2] for span in rules.find_spans("\ufeff12\r\n34\r\nx")] == [(1, 3), (5, 7)]


def test_a_backtracking_pattern_times_out(monkeypatch):
    monkeypatch.setattr("tpner.templates.rules.PATTERN_TIMEOUT_SECONDS", 0.05)
    rules = build_schema(MONEY={"patterns": [r"(\d|\d\d)+元"]}).rules()
    with pytest.raises(ConfigError, match="of type MONEY timed out") as error:
        rules.find_spans("1" * 60 + "块，元")
    assert r"(\d|\d\d)+元" in str(error.value)


def test_a_bad_pattern_is_refused():
    with pytest.raises(ConfigError, match=r"A.patterns.0: '\(' is not a regular expression"):
        build_schema(A={"patterns": ["("]})


def test_a_threshold_cuts_exactly_at_its_score(model):
    texts = [a.text[:3] + b.text[1:] for a in POWER for b in POWER]
    every = model.with_threshold(0.02).predict(texts)
    counts = set()
    for threshold in 0.1, 0.4, 0.8:
        kept = model.with_threshold(threshold).predict(texts)
        expected = [tuple(e for e in r.entities if e.score >= threshold) for r in every]
        assert [record.entities for record in kept] == expected
        counts.add(sum(map(len, expected)))
    assert len(counts) == 3


def test_threshold_option(cli, model_directory):
    _, out, _ = cli("predict", "查电费", "--model", model_directory, "--threshold", "0.999999")
    assert json.loads(out)["entities"] == []
    status, _, error = cli("predict", "查电费", "--model", model_directory, "--threshold", "30")
    assert status == 1 and "between 0 and 1" in error
