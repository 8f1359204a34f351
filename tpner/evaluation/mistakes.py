"""Classification of a system's errors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from tpner.evaluation.metrics import align_predictions, get_entity_keys
from tpner.formats.fields import rename_conflicting_fields
from tpner.records import Entity, Record

MistakeKind = Literal["missed", "spurious", "wrong type", "wrong boundary"]


class Mistake(NamedTuple):
    kind: MistakeKind
    row: int
    """Counted from 1."""
    text: str
    gold: Entity | None
    predicted: Entity | None

    @property
    def entities(self) -> list[Entity]:
        return [entity for entity in (self.gold, self.predicted) if entity]


def find_mistakes(predicted: Sequence[Record], gold: Sequence[Record]) -> Iterator[Mistake]:
    """Yield mistakes such that each false positive and false negative is in exactly one.

    A false positive is paired with a false negative of the same span, or else with the nearest
    one that it overlaps. Unpaired ones are spurious or missed.
    """
    records = zip(align_predictions(predicted, gold), gold, strict=True)
    for row, (prediction, reference) in enumerate(records, start=1):
        text = reference.text
        correct_keys = get_entity_keys(prediction) & get_entity_keys(reference)
        spurious, missed = (
            {entity.key: entity for entity in record.entities if entity.key not in correct_keys}
            for record in (prediction, reference)
        )
        overlapping = [
            (actual, expected)
            for actual in spurious.values()
            for expected in missed.values()
            if actual.start < expected.end and expected.start < actual.end
        ]
        for actual, expected in sorted(overlapping, key=lambda pair: _compute_distance(*pair)):
            if actual.key in spurious and expected.key in missed:
                del spurious[actual.key], missed[expected.key]
                is_shifted = _compute_distance(actual, expected) > 0
                kind: MistakeKind = "wrong boundary" if is_shifted else "wrong type"
                yield Mistake(kind, row, text, expected, actual)
        yield from (Mistake("spurious", row, text, None, entity) for entity in spurious.values())
        yield from (Mistake("missed", row, text, entity, None) for entity in missed.values())


def select_mistaken_records(
    predicted: Sequence[Record], gold: Sequence[Record], *, originals: Sequence[Record]
) -> list[Record]:
    """Return the records that have mistakes, with the fields `row` and `mistakes` added.

    Args:
        originals: `gold` as it was read, including the labels of types that are not scored.
    """
    descriptions = defaultdict(list)
    for mistake in find_mistakes(predicted, gold):
        entities = " → ".join(f"{entity.text} ({entity.label})" for entity in mistake.entities)
        descriptions[mistake.row].append(f"{mistake.kind}: {entities}")
    selected = []
    for row, lines in descriptions.items():
        record, added = originals[row - 1], {"row": row, "mistakes": "\n".join(lines)}
        fields = rename_conflicting_fields(record.fields, added) | added
        selected.append(replace(record, fields=fields))
    return selected


def _compute_distance(actual: Entity, expected: Entity) -> int:
    return abs(actual.start - expected.start) + abs(actual.end - expected.end)
