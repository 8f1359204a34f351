"""Revises a model's predictions by how the same strings were labelled in accepted texts."""

from collections.abc import Iterator, Sequence

from tpner.evaluation.metrics import find_nested_pairs
from tpner.records import Entity, Record
from tpner.text.tokens import tokenize

_PRIOR_WEIGHT = 1.0
"""The model's probability counts as this many labelled occurrences."""
_MIN_PROBABILITY = 0.4
"""A correct suggestion saves one edit and a spurious one costs one, but a near miss costs none."""


def combine_with_memory(prediction: Record, accepted: Sequence[Record]) -> list[Entity]:
    """Return the likely entities among those of `prediction` and the known mentions in its text."""
    text = prediction.text
    priors = {entity.key: entity.score or 0.0 for entity in prediction.entities}
    tokens = tokenize(text)
    starts, ends = {token.start for token in tokens}, {token.end for token in tokens}
    for mention, label in {(e.text, e.label) for record in accepted for e in record.entities}:
        for start in _find_occurrences(mention, text):
            if start in starts and start + len(mention) in ends:
                priors.setdefault((start, start + len(mention), label), 0.0)
    candidates = [
        Entity(
            start, end, label, score=_estimate_probability(text[start:end], label, prior, accepted)
        )
        for (start, end, label), prior in priors.items()
    ]
    allowed_nestings = {
        (outer.label, inner.label)
        for record in (prediction, *accepted)
        for outer, inner in find_nested_pairs(record.entities)
    }
    selected: list[Entity] = []
    for entity in sorted(candidates, key=lambda e: (-(e.score or 0) * (e.end - e.start), e.key)):
        if (entity.score or 0) >= _MIN_PROBABILITY and all(
            _are_compatible(entity, other, allowed_nestings) for other in selected
        ):
            selected.append(entity)
    return selected


def _estimate_probability(
    mention: str, label: str, prior: float, accepted: Sequence[Record]
) -> float:
    """The posterior mean of a beta distribution centred on `prior`."""
    occurrence_count = labelled_count = 0
    for record in accepted:
        if mention in record.text and label in (record.annotated_labels or [label]):
            occurrence_count += record.text.count(mention)
            labelled_count += sum(e.text == mention and e.label == label for e in record.entities)
    return min((labelled_count + _PRIOR_WEIGHT * prior) / (occurrence_count + _PRIOR_WEIGHT), 1.0)


def _are_compatible(first: Entity, second: Entity, nestings: set[tuple[str, str]]) -> bool:
    if first.end <= second.start or second.end <= first.start:
        return True
    ordered = sorted([first, second], key=lambda entity: (entity.start, -entity.end))
    return any((a.label, b.label) in nestings for a, b in find_nested_pairs(ordered))


def _find_occurrences(mention: str, text: str) -> Iterator[int]:
    start = text.find(mention)
    while start >= 0:
        yield start
        start = text.find(mention, start + 1)
