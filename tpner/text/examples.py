"""Labelled records as the tokens and spans that every method trains on."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from tpner.errors import DataError
from tpner.records import Record
from tpner.text.segments import Segmenter
from tpner.text.spans import Span, is_nested_in
from tpner.text.tokens import Token, tokenize
from tpner.text.windows import MAX_ENTITY_TOKENS, Windowing

log = logging.getLogger(__name__)

_OVERLAPPING = "Left out %d overlapping entities and kept the outermost."
_WIDENED = "Widened %d entities that began or ended inside a word."
_UNUSABLE = f"Left out %d entities that are blank or over {MAX_ENTITY_TOKENS} tokens long."


@dataclass(frozen=True, slots=True)
class Example:
    """Tokens with spans in reading order. Spans of one depth do not overlap."""

    tokens: tuple[Token, ...]
    spans: tuple[Span, ...]
    is_pseudo_labelled: bool = False
    """By a model. Spans then have probabilities, and rival readings may overlap."""
    annotated_labels: frozenset[str] | None = None
    """The types that it was labelled for. None means every type."""

    def slice_tokens(self, start: int, end: int) -> Self:
        """Return the tokens `start:end`, with the spans that lie inside them."""
        first, last = (bisect_left(self.spans, i, key=lambda s: s.start) for i in (start, end))
        spans = tuple(span.shift(-start) for span in self.spans[first:last] if span.end <= end)
        return replace(self, tokens=self.tokens[start:end], spans=spans)


def build_examples(
    records: Iterable[Record], segmenter: Segmenter | None = None, *, nested: bool = False
) -> list[Example]:
    """Align entities with tokens, and log how many could not be taken as they were."""
    records = list(records)
    segmenter = segmenter or Segmenter.from_mentions(e.text for r in records for e in r.entities)
    examples, warnings = align_records(records, segmenter, nested=nested)
    for message, count in warnings.items():
        log.warning(message, count)
    if not any(example.spans for example in examples):
        raise DataError(
            f"None of the {len(records)} texts has an entity to learn from. "
            "Label some, as in [复电|业务需求]手续如何申请."
        )
    return examples


def align_records(
    records: Iterable[Record], segmenter: Segmenter, *, nested: bool = False
) -> tuple[list[Example], Counter[str]]:
    """Return an example for each segment, and a count for each warning's format string."""
    examples = []
    warnings: Counter[str] = Counter()
    for record in records:
        segments = segmenter.split_text(record.text, tokenize(record.text))
        tokens = tuple(token for segment in segments for token in segment)
        starts, ends = [t.start for t in tokens], [t.end for t in tokens]
        spans: list[Span] = []
        outer = None
        # Records sort their entities by start and then longest first, so the outermost leads.
        for entity in record.entities:
            span = Span(
                bisect_right(ends, entity.start), bisect_left(starts, entity.end), entity.label
            )
            if not 0 < span.end - span.start <= MAX_ENTITY_TOKENS:
                warnings[_UNUSABLE] += 1
                continue
            if outer is None or span.start >= outer.end:
                outer = span
            elif (
                nested
                and is_nested_in(span, outer)
                and (spans[-1] is outer or span.start >= spans[-1].end)
            ):
                span = span._replace(depth=1)
            else:
                warnings[_OVERLAPPING] += 1
                continue
            if starts[span.start] < entity.start or ends[span.end - 1] > entity.end:
                warnings[_WIDENED] += 1
            spans.append(span)
        whole, start = Example(tokens, tuple(spans), annotated_labels=record.annotated_labels), 0
        for segment in segments:
            examples.append(whole.slice_tokens(start, start := start + len(segment)))
    return examples, warnings


def split_example(example: Example, windowing: Windowing) -> Iterator[Example]:
    """Cut a long example into windows, drawing each edge in so that it cuts no entity."""
    # By index: the outer span that a cut there would divide.
    divided = {i: s for s in example.spans if not s.depth for i in range(s.start + 1, s.end)}
    for start, end, *_ in windowing.list_windows(len(example.tokens)):
        start = divided[start].end if start in divided else start
        end = divided[end].start if end in divided else end
        if start < end:
            yield example.slice_tokens(start, end)
