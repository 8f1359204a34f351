"""Bodies of the labelling page's requests and responses. Spans are (start, end, label)."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from tpner.labelling.estimate import Estimate
from tpner.labelling.learner import LearnerStatus
from tpner.labelling.store import SpanKey
from tpner.serving.schemas import Name, RequestBody

TextState = Literal["pending", "accepted", "skipped"]


class Annotation(RequestBody):
    """What is stored for a text. Only an accepted text has spans and labels."""

    state: TextState
    spans: tuple[SpanKey, ...] = ()
    annotated_labels: tuple[str, ...] = ()


class UpdateRequest(RequestBody):
    """A compare-and-swap: `annotation` is stored only if the text still has `previous`."""

    previous: Annotation
    annotation: Annotation
    suggestions: tuple[SpanKey, ...] | None = None
    """`Task.suggestions`, as the page received them."""


class NextRequest(RequestBody):
    tab_id: Annotated[str, Field(max_length=100)]


class SearchRequest(RequestBody):
    query: Annotated[str, Field(max_length=1000)]


class TypeRequest(RequestBody):
    """Adds `new_name`, removes `name`, or with both renames."""

    name: str | None = None
    new_name: Name | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    text: str
    columns: dict[str, str]
    stored: Annotation
    spans: list[SpanKey]
    """What the page starts from: existing labels, and suggestions around them."""
    suggestions: list[SpanKey] | None
    """The spans that count towards the F1 estimate. None for a text that already had labels."""
    labels: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchHit:
    id: str
    text: str
    stored: Annotation


@dataclass(frozen=True, kw_only=True)
class Status:
    output: str
    type_counts: list[tuple[str, int]]
    accepted_count: int
    skipped_count: int
    pending_count: int
    estimate: Estimate
    learner: LearnerStatus
