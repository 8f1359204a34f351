"""Texts and their entities, as users see them. Offsets are code points, end excluded."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tpner.errors import DataError

MAX_CHARACTERS = 1_000_000
"""The maximum length of one text."""


@dataclass(frozen=True, slots=True)
class ScoredPrompt:
    """A filled template. The negative one has no label."""

    text: str
    label: str | None
    topic: str | None
    log_likelihood: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why TP-NER kept an entity: `total` came out above `floor`."""

    span_log_probability: float
    """From the enumerator; 0 in `tpner-paper`, whose prompts generate the span."""
    template_log_likelihood: float
    template_weight: float
    floor: float
    """The log of the uncalibrated threshold. In `tpner-paper`, the negative prompt's likelihood."""
    prompts: tuple[ScoredPrompt, ...]
    """Its own prompts, the best of other types' and, in `tpner-paper`, the negative one."""

    @property
    def total(self) -> float:
        return self.span_log_probability + self.template_weight * self.template_log_likelihood


@dataclass(frozen=True, slots=True)
class Entity:
    """The characters `text[start:end]` of a record. Only predicted entities have a score."""

    start: int
    end: int
    label: str
    text: str = field(default="", compare=False)
    """Filled in by the record that holds the entity."""
    score: float | None = None
    explanation: Explanation | None = None
    value: str | None = field(default=None, compare=False)
    """The canonical form of the mention. None if its type's normalizer cannot parse it."""
    speaker: str | None = field(default=None, compare=False)
    """The speaker of the transcript turn that contains the mention."""
    negated: bool | None = field(default=None, compare=False)
    """Whether the text denies the mention. None if it was not analyzed, as in labelled data."""

    @property
    def key(self) -> tuple[int, int, str]:
        """The attributes that must match a gold entity for a true positive."""
        return self.start, self.end, self.label

    def to_dict(self) -> dict[str, Any]:
        row = {"start": self.start, "end": self.end, "label": self.label, "text": self.text}
        if self.score is not None:
            row["score"] = round(self.score, 6)
        if self.value is not None or self.negated is not None:
            row["value"] = self.value
        if self.speaker is not None:
            row["speaker"] = self.speaker
        if self.negated is not None:
            row["negated"] = self.negated
        if self.explanation is not None:
            row["explanation"] = {"total": self.explanation.total, **asdict(self.explanation)}
        return row


@dataclass(frozen=True, slots=True)
class Record:
    """A text, its entities in reading order, and the other fields of the row it came from."""

    text: str
    entities: tuple[Entity, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    annotated_labels: frozenset[str] | None = field(default=None, compare=False)
    """The types that this text was labelled for. None means every type."""

    def __post_init__(self) -> None:
        if entities := self.entities:
            ordered = sorted(entities, key=get_reading_order) if len(entities) > 1 else entities
            object.__setattr__(self, "entities", tuple(map(self._attach_text, ordered)))

    def _attach_text(self, entity: Entity) -> Entity:
        start, end = entity.start, entity.end
        if not 0 <= start < end <= len(self.text):
            raise DataError(
                f"Span {start}-{end} ({entity.label}) is empty or lies outside its text of "
                f"{len(self.text)} characters. Count characters from 0, with the end excluded."
            )
        surface = self.text[start:end]
        if entity.text == surface:
            return entity
        if entity.text:
            raise DataError(
                f"Span {start}-{end} covers {surface!r}, but its stored text is {entity.text!r}. "
                "Count characters from 0, with the end excluded."
            )
        return Entity(
            start,
            end,
            entity.label,
            surface,
            entity.score,
            entity.explanation,
            entity.value,
            entity.speaker,
            entity.negated,
        )

    def to_dict(self) -> dict[str, Any]:
        row = {**self.fields, "text": self.text, "entities": [e.to_dict() for e in self.entities]}
        if self.annotated_labels is not None:
            row["annotated_labels"] = sorted(self.annotated_labels)
        return row


def get_reading_order(entity: Entity) -> tuple[int, int, str]:
    """The sort key that puts an outer entity before the entities nested in it."""
    return entity.start, -entity.end, entity.label


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise DataError(
            f"The text {text[:20]!r}... has {len(text):,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Split it into several rows."
        )
