"""From a model's spans to the entities that a user gets: rules, values, negation and speakers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Protocol

from tpner.analysis.negation import is_coordinated, is_negated
from tpner.analysis.speakers import Turn, find_turn
from tpner.records import Entity, Explanation, Record
from tpner.templates.rules import Rules
from tpner.text.spans import Span
from tpner.text.tokens import Tokens


class Prediction(Protocol):
    """A scored span in character offsets, such as an `Entity`."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def label(self) -> str: ...
    @property
    def score(self) -> float | None: ...
    @property
    def explanation(self) -> Explanation | None: ...


def build_entities(
    text: str,
    tokens: Tokens | None,
    predicted: Sequence[Prediction],
    rules: Rules,
    *,
    nested: bool = False,
) -> tuple[Entity, ...]:
    """Merge `predicted` with the matches of `rules`, and compute values and negation.

    A match wins every overlap. With `nested`, it also admits entities of other types that lie
    inside it or contain it.
    """
    if rules.words or rules.patterns:
        predicted = _merge_matches(rules.find_spans(text, tokens), predicted, nested=nested)
    if len(predicted) > 1:
        predicted = sorted(predicted, key=lambda span: (span.start, -span.end, span.label))
    entities = []
    negated_end = None
    for span in predicted:
        start, end, label = span.start, span.end, span.label
        mention = text[start:end]
        negated = is_negated(text, start, end) or (
            negated_end is not None
            and (end <= negated_end or is_coordinated(text, negated_end, start))
        )
        if negated:
            negated_end = max(end, negated_end or 0)
        value = rules.compute_value(label, mention)
        entities.append(
            Entity(start, end, label, mention, span.score, span.explanation, value, None, negated)
        )
    return tuple(entities)


def _merge_matches(
    matches: list[Span], predicted: Sequence[Prediction], *, nested: bool
) -> Sequence[Prediction]:
    if not matches:
        return predicted
    kept: list[Prediction] = []
    matches_at: dict[int, list[Span]] = {}

    def is_admitted(span: Span | Prediction) -> bool:
        overlapping = (
            m for index in range(span.start, span.end) for m in matches_at.get(index, ())
        )
        return all(nested and _is_nested_pair(span, match) for match in overlapping)

    for match in sorted(matches, key=lambda span: (span.start - span.end, span.start)):
        if is_admitted(match):
            kept.append(Entity(match.start, match.end, match.label, score=1.0))
            for index in range(match.start, match.end):
                matches_at.setdefault(index, []).append(match)
    return [*kept, *filter(is_admitted, predicted)]


def _is_nested_pair(first: Span | Prediction, second: Span) -> bool:
    """Whether the spans have different types, and one strictly contains the other."""
    start_shift, end_shift = first.start - second.start, first.end - second.end
    return first.label != second.label and start_shift * end_shift <= 0 and start_shift != end_shift


def resolve_dates(record: Record, rules: Rules, reference: date) -> Record:
    """Compute the values of date entities again, relative to the date `reference` of the text."""
    entities = tuple(
        replace(entity, value=rules.compute_value(entity.label, entity.text, reference))
        if rules.normalizers.get(entity.label) == "date"
        else entity
        for entity in record.entities
    )
    return replace(record, entities=entities)


def assign_speakers(record: Record, turns: Sequence[Turn], rules: Rules) -> Record:
    """Give each entity the speaker of its turn. What lies in a turn's marker is cut off."""
    return replace(record, entities=tuple(_clip_to_turns(record, turns, rules)))


def _clip_to_turns(record: Record, turns: Sequence[Turn], rules: Rules) -> Iterable[Entity]:
    for entity in record.entities:
        turn = find_turn(turns, entity.start)
        start, end = max(entity.start, turn.start), min(entity.end, turn.end)
        if (start, end) == (entity.start, entity.end):
            yield replace(entity, speaker=turn.speaker)
        elif mention := record.text[start:end].strip():
            start = record.text.index(mention, start)
            yield replace(
                entity,
                start=start,
                end=start + len(mention),
                text=mention,
                value=rules.compute_value(entity.label, mention),
                speaker=turn.speaker,
            )
