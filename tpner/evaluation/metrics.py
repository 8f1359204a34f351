"""Exact-match scores: an entity is correct only if its start, end and type all match."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tpner.errors import DataError
from tpner.records import Entity, Record

_CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class Counts:
    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.correct / self.predicted if self.predicted else 0.0

    @property
    def recall(self) -> float:
        return self.correct / self.gold if self.gold else 0.0

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.predicted + self.gold) if self.correct else 0.0

    def to_dict(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **vars(self)}


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Ratios run from 0 to 1. `type_accuracy` and `false_hit_rate` are None when undefined."""

    overall: Counts
    per_type: dict[str, Counts]
    boundary: Counts
    """Matches of start and end, ignoring the type."""
    texts: int
    entity_free_texts: int
    false_hit_texts: int
    """Entity-free texts with at least one predicted entity."""
    calibration_error: float | None
    """Expected calibration error of the predicted entities' scores, over ten equal bins."""
    nested_pairs: int = 0
    """Pairs of gold entities of which one lies inside the other."""
    nested_pairs_found: int = 0
    """Nested pairs of which both entities are predicted."""
    unreachable: int = 0
    """Gold entities wider than the model's `max_width`. They count as misses."""
    trained_on: int = 0
    """Texts that the model was trained on."""

    @property
    def type_accuracy(self) -> float | None:
        """Accuracy of the type, among entities with correct boundaries."""
        return self.overall.correct / self.boundary.correct if self.boundary.correct else None

    @property
    def false_hit_rate(self) -> float | None:
        return self.false_hit_texts / self.entity_free_texts if self.entity_free_texts else None

    def to_dict(self) -> dict[str, Any]:
        totals = {name: value for name, value in vars(self).items() if isinstance(value, int)}
        return {
            **self.overall.to_dict(),
            "per_type": {label: counts.to_dict() for label, counts in self.per_type.items()},
            "boundary": self.boundary.to_dict(),
            "type_accuracy": self.type_accuracy,
            "false_hit_rate": self.false_hit_rate,
            "calibration_error": self.calibration_error,
            **totals,
        }


def score(predicted: Sequence[Record], gold: Sequence[Record]) -> Scores:
    """Score `predicted` against `gold`, which holds the same texts in the same order.

    Nested entities count one by one. Predictions of a type outside a gold record's
    `annotated_labels` are ignored.
    """
    predicted = align_predictions(predicted, gold)
    predicted_keys, gold_keys = _collect_keys(predicted), _collect_keys(gold)
    correct_keys = predicted_keys & gold_keys
    label_counts = [
        Counter(key[3] for key in keys) for keys in (correct_keys, predicted_keys, gold_keys)
    ]
    predicted_spans, gold_spans = (
        Counter(key[:3] for key in keys) for keys in (predicted_keys, gold_keys)
    )
    on_entity_free = [p for p, g in zip(predicted, gold, strict=True) if not g.entities]
    nested_pairs = {
        ((index, *outer.key), (index, *inner.key))
        for index, record in enumerate(gold)
        for outer, inner in find_nested_pairs(record.entities)
    }
    return Scores(
        overall=Counts(len(correct_keys), len(predicted_keys), len(gold_keys)),
        per_type={
            label: Counts(*(counts[label] for counts in label_counts))
            for label in sorted(label_counts[1] | label_counts[2])
        },
        boundary=Counts(
            (predicted_spans & gold_spans).total(), len(predicted_keys), len(gold_keys)
        ),
        texts=len(gold),
        entity_free_texts=len(on_entity_free),
        false_hit_texts=sum(bool(record.entities) for record in on_entity_free),
        calibration_error=_compute_calibration_error(list_outcomes(predicted, gold)),
        nested_pairs=len(nested_pairs),
        nested_pairs_found=sum(map(correct_keys.issuperset, nested_pairs)),
    )


def align_predictions(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Record]:
    """Check that the texts match, and drop predictions of types that a text is not labelled for."""
    if len(predicted) != len(gold):
        raise DataError(
            f"There are {len(predicted)} predicted rows for {len(gold)} labelled ones. "
            "Give one row for each text, in the same order, including texts with no entity."
        )
    aligned = []
    for row, (prediction, expected) in enumerate(zip(predicted, gold, strict=True), start=1):
        if prediction.text != expected.text:
            raise DataError(
                f"Row {row} is {prediction.text[:40]!r} in the predictions but "
                f"{expected.text[:40]!r} in the labelled data. Give the same texts, in the same "
                "order."
            )
        if expected.annotated_labels is not None:
            labels = expected.annotated_labels | {entity.label for entity in expected.entities}
            prediction = filter_entities(prediction, labels)
        aligned.append(prediction)
    return aligned


def filter_entities(record: Record, labels: Collection[str]) -> Record:
    """Return `record` with only its entities of the types `labels`."""
    return replace(record, entities=tuple(e for e in record.entities if e.label in labels))


def get_entity_keys(record: Record) -> set[tuple[int, int, str]]:
    return {entity.key for entity in record.entities}


def find_nested_pairs(entities: Sequence[Entity]) -> Iterator[tuple[Entity, Entity]]:
    """Yield (outer, inner) pairs. `entities` are in a record's order: by start, longest first."""
    enclosing: list[Entity] = []
    for entity in entities:
        enclosing = [outer for outer in enclosing if outer.end > entity.start]
        for outer in enclosing:
            if entity.end <= outer.end and entity.key[:2] != outer.key[:2]:
                yield outer, entity
        enclosing.append(entity)


def list_outcomes(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[float, bool]]:
    """Return the score of each scored prediction, and whether the prediction is correct."""
    pairs = zip(align_predictions(predicted, gold), map(get_entity_keys, gold), strict=True)
    return [
        (entity.score, entity.key in gold_keys)
        for record, gold_keys in pairs
        for entity in record.entities
        if entity.score is not None
    ]


def _compute_calibration_error(outcomes: Sequence[tuple[float, bool]]) -> float | None:
    gaps = defaultdict[int, float](float)
    for probability, is_correct in outcomes:
        bin_index = min(int(probability * _CALIBRATION_BIN_COUNT), _CALIBRATION_BIN_COUNT - 1)
        gaps[bin_index] += probability - is_correct
    return sum(map(abs, gaps.values())) / len(outcomes) if outcomes else None


def _collect_keys(records: Sequence[Record]) -> set[tuple[int, int, int, str]]:
    return {(index, *e.key) for index, record in enumerate(records) for e in record.entities}
