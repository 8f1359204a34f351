"""What a method provides. Normalisation, long texts, overlaps and offsets are `Model`'s job."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from tpner.lda.topics import Topics
from tpner.records import Explanation
from tpner.templates.schema import Schema
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class LoadRequest:
    """A saved model's directory, and how to run it."""

    directory: Path
    schema: Schema
    device: str
    full_precision: bool


class Recognizer(Protocol):
    def predict_spans(self, texts: Sequence[Tokens], min_score: float, /) -> list[list[Span]]:
        """Return each text's spans, which may overlap, with scores from 0 to 1.

        No text is empty or longer than a window. A text's result does not depend on the others,
        and several threads may call at once. Spans below `min_score` may be left out.
        """

    def save(self, directory: Path, /) -> None:
        """Write weights and vocabularies, with no pickle, into an existing directory."""


@runtime_checkable
class PromptRanker(Protocol):
    """A recognizer that enumerates spans and ranks their prompts."""

    @property
    def max_width(self) -> int: ...
    @property
    def topics(self) -> Topics: ...

    def explain_spans(
        self, tokens: Tokens, spans: Sequence[Span], min_score: float
    ) -> list[Explanation]: ...


@runtime_checkable
class OpenRecognizer(Recognizer, Protocol):
    """A recognizer whose types can change after training."""

    @property
    def can_encode_types(self) -> bool: ...

    def with_schema(self, schema: Schema, examples: Sequence[Example] = ()) -> Self:
        """Keep the trained types' weights, and encode all others from `schema` and `examples`."""
