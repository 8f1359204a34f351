"""Calibration, comparing two systems, classifying mistakes, and the `evaluate` command."""

import json
from random import Random

import numpy as np
import pytest
from openpyxl import Workbook
from samples import FAST, POWER, build_record

import tpner
from tpner.calibration import Calibration
from tpner.evaluation.mistakes import find_mistakes
from tpner.records import Entity, Record

CORRECT, WRONG = build_record("查电费", ("电费", "FEE")), build_record("查电费", ("查", "FEE"))


def add_scores(record, score):
    return Record(record.text, tuple(Entity(*e.key, score=score) for e in record.entities))


def test_calibration_error():
    predicted = [add_scores(CORRECT, 0.95)] * 3 + [
        add_scores(WRONG, 0.95),
        add_scores(CORRECT, 0.4),
    ]
    expected = 4 / 5 * (0.95 - 0.75) + 1 / 5 * (1 - 0.4)
    assert tpner.score(predicted, [CORRECT] * 5).calibration_error == pytest.approx(expected)
    assert tpner.score([CORRECT], [CORRECT]).calibration_error is None


def test_refitting_finds_the_true_map_and_a_little_data_moves_it_little():
    true, rng = Calibration(slope=0.5, offset=-0.7), Random(0)
    scores = [rng.betavariate(2, 0.5) for _ in range(5000)]
    fitted = Calibration().refit(scores, [rng.random() < true.to_probability(s) for s in scores])
    assert (fitted.slope, fitted.offset) == pytest.approx((0.5, -0.7), abs=0.08)
    assert fitted.to_score(fitted.to_probability(0.3)) == pytest.approx(0.3)
    assert true.refit([0.5], [True]).to_probability(0.5) == pytest.approx(
        true.to_probability(0.5), abs=0.1
    )


def test_a_dev_set_calibrates_the_saved_model(tiny_bert, tmp_path):
    """Half of the dev labels contradict the model, so its scores should fall to about a half."""
    dev = [POWER[0], WRONG] * 100
    model = tpner.train(POWER[:2], backbone=tiny_bert, dev=dev, settings=FAST | {"max_steps": 40})
    model.save(tmp_path)
    assert tpner.load(tmp_path).predict(["查电费"])[0].entities[0].score == pytest.approx(
        0.5, abs=0.1
    )


def test_paired_bootstrap_matches_the_normal_interval():
    ours = [CORRECT] * 300 + [CORRECT] * 60 + [WRONG] * 20 + [WRONG] * 20
    theirs = [CORRECT] * 300 + [WRONG] * 60 + [CORRECT] * 20 + [WRONG] * 20
    result = tpner.compare(ours, theirs, [CORRECT] * 400)

    margin = 1.96 * np.std([1] * 60 + [-1] * 20 + [0] * 320) / 20
    assert result.difference == pytest.approx(0.1)
    assert result.interval == pytest.approx((0.1 - margin, 0.1 + margin), abs=0.006)
    assert [change.row for change in result.fixed] == list(range(301, 361))
    assert [change.row for change in result.broken] == list(range(361, 381))


def test_against_option(cli, model, model_directory, tmp_path):
    tpner.write(POWER, tmp_path / "gold.jsonl")
    (tmp_path / "s.toml").write_text('[types]\nDEV = { words = ["过户"] }', encoding="utf-8")
    model.with_rules(tmp_path / "s.toml").save(tmp_path / "other")
    arguments = (
        "evaluate",
        tmp_path / "gold.jsonl",
        "--model",
        model_directory,
        "--against",
        tmp_path / "other",
    )

    against = json.loads(cli(*arguments, "--json")[1])["against"]
    assert [change["text"] for change in against["fixed"]] == ["办理过户手续"]
    assert against["broken"] == [] and against["difference"] > 0
    assert "办理过户[DEV 1.00]手续" in cli(*arguments)[1]


def test_each_error_has_one_kind():
    gold = build_record(
        "电表开关都坏了查电费", ("电表", "DEV"), ("开关", "DEV"), ("坏", "X"), ("电费", "FEE")
    )
    ours = build_record(gold.text, ("电表开关", "DEV"), ("坏", "X"), ("查", "BIZ"), ("电费", "DEV"))
    kinds = [
        (m.kind, m.gold and m.gold.text, m.predicted and m.predicted.text)
        for m in find_mistakes([ours], [gold])
    ]
    assert kinds == [
        ("wrong type", "电费", "电费"),
        ("wrong boundary", "电表", "电表开关"),
        ("spurious", None, "查"),
        ("missed", "开关", None),
    ]


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    """test.xlsx, whose labels the model gets wrong in rows 2 and 3."""
    monkeypatch.chdir(tmp_path)
    book = Workbook()
    for row in [
        ["工单号", "text", "marked_text"],
        ["A1", "查电费", "查[电费|FEE]"],
        ["A2", "电表坏了", "[电表坏|DEV]了"],
        ["A3", "好的谢谢，没别的事了", "好的[谢谢|FEE]，没别的事了"],
    ]:
        book.active.append(row)
    book.save("test.xlsx")


@pytest.mark.parametrize(
    "output",
    [
        "found.xlsx",
        "found.csv",
        "found.jsonl",
        "found.json --to label-studio",
        "found.csv --per-entity",
    ],
)
def test_passed_through_gold_is_not_scored(cli, model_directory, workbook, output):
    arguments = "--model", model_directory, "--input", "test.xlsx", "--output", *output.split()
    assert cli("predict", *arguments)[0] == 0

    status, printed, error = cli(
        "evaluate", "test.xlsx", "--predictions", output.split()[0], "--json"
    )

    assert status == 0, error
    assert [json.loads(printed)[key] for key in ("correct", "predicted", "gold")] == [1, 2, 3]


@pytest.mark.parametrize("name", ["errors.xlsx", "errors.csv"])
def test_a_table_report_holds_the_mistakes_and_reads_back_as_gold(
    cli, model_directory, workbook, name
):
    assert cli("evaluate", "test.xlsx", "--model", model_directory, "--report", name)[0] == 0

    records = tpner.read(name)

    assert records and [r.entities for r in records] == [
        r.entities for r in tpner.read("test.xlsx")[1:]
    ]
    assert [(r.fields["工单号"], int(r.fields["row"]), r.fields["mistakes"]) for r in records] == [
        ("A2", 2, "wrong boundary: 电表坏 (DEV) → 电表 (DEV)"),
        ("A3", 3, "missed: 谢谢 (FEE)"),
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("errors.pdf", "must end in"), ("test.xlsx", "is the input")]
)
def test_an_invalid_report_path_is_rejected(cli, workbook, name, cause):
    status, _, error = cli("evaluate", "test.xlsx", "--report", name, "--overwrite")
    assert status == 1 and cause in error


def test_only_the_labelled_types_are_scored(cli, model_directory, tmp_path):
    tpner.write([build_record("用Alipay交电费", ("电费", "FEE"))], tmp_path / "fees.jsonl")
    arguments = "evaluate", tmp_path / "fees.jsonl", "--model", model_directory, "--json"

    _, printed, notice = cli(*arguments)
    assert json.loads(printed)["precision"] == 1
    assert "CHANNEL" in notice and "--score-types all" in notice
    for selection, precision in ("all", 0.5), ("FEE,CHANNEL", 0.5), ("FEE,DEV", 1):
        assert json.loads(cli(*arguments, "--score-types", selection)[1])["precision"] == precision
    assert "Did you mean 'FEE'" in cli(*arguments, "--score-types", "FE")[2]


def test_data_with_no_entity_counts_false_hits_of_every_type(model):
    assert tpner.evaluate(model, [Record("查电费")]).false_hit_rate == 1


def test_type_names_need_no_model(cli, tmp_path, shipped_weights):
    gold = [build_record("查电费", ("电费", "费用")), build_record("电表坏了", ("电表", "设备"))]
    tpner.write(gold, tmp_path / "gold.jsonl")

    status, printed, _ = cli("evaluate", tmp_path / "gold.jsonl", "--types", "费用,设备", "--json")

    expected = tpner.evaluate(tpner.from_types(["费用", "设备"]), gold)
    assert status == 0 and json.loads(printed) == expected.to_dict()
