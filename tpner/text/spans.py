"""Typed spans of tokens, and the rules that settle overlaps."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol


class Span(NamedTuple):
    """The tokens `tokens[start:end]`, with a type. Gold spans have a score of 1."""

    start: int
    end: int
    label: str
    score: float = 1.0
    depth: int = 0
    """1 for a span that is nested in another."""

    def shift(self, offset: int) -> Span:
        return Span(self.start + offset, self.end + offset, *self[2:])


class ScoredSpan(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def score(self) -> float: ...


class NestableSpan(ScoredSpan, Protocol):
    @property
    def label(self) -> str: ...
    @property
    def depth(self) -> int: ...


def filter_overlapping_spans[S: ScoredSpan](spans: Iterable[S]) -> list[S]:
    """Keep the higher score wherever spans overlap, the longer on a tie, in reading order."""
    taken: set[int] = set()
    kept = []
    for span in sorted(spans, key=lambda s: (-s.score, s.start - s.end, s.start)):
        indices = range(span.start, span.end)
        if taken.isdisjoint(indices):
            taken.update(indices)
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def decode_spans[S: NestableSpan](spans: Iterable[S]) -> list[S]:
    """Settle overlaps at each depth. A nested span is kept only inside a kept outer one."""
    spans = list(spans)
    if len(spans) < 2:
        return [span for span in spans if not span.depth]
    outer = filter_overlapping_spans(span for span in spans if not span.depth)
    inner = [span for span in spans if span.depth]
    if not inner:
        return outer
    parents = {index: span for span in outer for index in range(span.start, span.end)}
    return outer + filter_overlapping_spans(
        span for span in inner if is_nested_in(span, parents.get(span.start))
    )


def is_nested_in(span: NestableSpan, parent: NestableSpan | None) -> bool:
    """Whether `span` lies within `parent` and differs from it in extent or type."""
    return (
        parent is not None
        and parent.start <= span.start
        and span.end <= parent.end
        and (span.start, span.end, span.label) != (parent.start, parent.end, parent.label)
    )
