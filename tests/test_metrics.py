from dataclasses import replace
from random import Random

import pytest
from samples import POWER, build_record
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2

import tpner
from tpner.errors import DataError
from tpner.records import Entity, Record


def generate_row(rng):
    tags, entities = [], []
    while len(tags) < 6:
        label, width = rng.choice("AB-"), min(rng.randint(1, 2), 6 - len(tags))
        if label == "-":
            tags.append("O")
        else:
            entities.append(Entity(len(tags), len(tags) + width, label))
            tags += [f"B-{label}", f"I-{label}"][:width]
    return Record("一二三四五六", tuple(entities)), tags


def test_agrees_with_strict_seqeval():
    rng = Random(0)
    (predicted, predicted_tags), (gold, gold_tags) = (
        zip(*(generate_row(rng) for _ in range(200)), strict=True) for _ in range(2)
    )
    report = classification_report(
        gold_tags, predicted_tags, mode="strict", scheme=IOB2, output_dict=True
    )

    scores = tpner.score(predicted, gold)

    for name, counts in {"micro avg": scores.overall, **scores.per_type}.items():
        actual = [counts.precision, counts.recall, counts.f1, counts.gold]
        assert actual == pytest.approx(list(report[name].values()))


def test_boundaries_types_and_false_hits():
    text = "电表电费开关"
    gold = [
        build_record(text, ("电表", "DEV"), ("电费", "FEE"), ("开关", "DEV")),
        Record("好的"),
        Record("谢谢"),
    ]
    predicted = [
        build_record(text, ("电表", "DEV"), ("电费", "DEV"), ("开", "DEV")),
        build_record("好的", ("好", "FEE")),
        Record("谢谢"),
    ]
    scores = tpner.score(predicted, gold)
    assert (scores.overall.f1, scores.boundary.f1) == pytest.approx((2 / 7, 4 / 7))
    assert (scores.type_accuracy, scores.false_hit_rate) == (0.5, 0.5)


@pytest.mark.parametrize(("predicted", "cause"), [(POWER[1:], "rows for"), (POWER[::-1], "Row 1")])
def test_other_texts_are_rejected(predicted, cause):
    with pytest.raises(DataError, match=cause):
        tpner.score(predicted, POWER)


def test_texts_that_were_trained_on_are_reported(model, caplog):
    scores = tpner.evaluate(model, [Record("查電費"), Record("查水费")])
    assert scores.trained_on == 1
    assert "1 of the 2 texts were trained on" in caplog.text


def test_types_outside_annotated_labels_are_ignored_everywhere():
    predicted = [build_record("电表电费", ("电表", "DEV"), ("电费", "FEE"))] * 2
    complete = build_record("电表电费", ("电费", "FEE"))
    gold = [replace(complete, annotated_labels=frozenset({"FEE"})), complete]

    scores = tpner.score(predicted, gold)

    assert (scores.overall.correct, scores.overall.predicted) == (2, 3)
    assert [change.row for change in tpner.compare(gold, predicted, gold).fixed] == [2]
    assert "Spurious (1)" in tpner.report(predicted, gold, scores, title="")


def test_nested_entities_count_singly_and_in_pairs():
    outer, first, last = Entity(0, 4, "BIZ"), Entity(0, 2, "DEV"), Entity(2, 4, "ACT")
    crossing = Entity(3, 5, "X")
    gold = [Record("电表校验费", (outer, first, last, crossing))]

    scores = tpner.score([Record("电表校验费", (outer, last))], gold)

    assert (scores.overall.correct, scores.overall.gold) == (2, 4)
    assert (scores.nested_pairs_found, scores.nested_pairs) == (1, 2)
