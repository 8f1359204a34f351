"""Conversion of stored offsets and tokens to entities, whose offsets are code points."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, get_args

from tpner.errors import DataError
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.source import OffsetUnit, Source, SpanEnd
from tpner.records import Entity, Record

UNSPACED = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
"""Characters of scripts that put no spaces between words."""
UNIT_SENSITIVE = re.compile("[\r\U00010000-\U0010ffff]")
"""Characters after which the units of character offsets differ."""
_UNIT_NAMES = {
    "utf-16": "UTF-16 units",
    "tokens": "tokens",
    "crlf-as-one": "characters with CRLF as one",
    "code-points": "code points",
}
_DECISIVE_MARGIN = 20
"""Number of additional misfit spans that rules a convention out before the end of the file."""


class RawSpan(NamedTuple):
    """A span before validation. `mention` is the text stored with it."""

    start: int
    end: int
    label: str
    mention: str | None = None
    attributes: Mapping[str, Any] = {}
    """Further keyword arguments of `Entity`."""


class Convention(NamedTuple):
    unit: str
    end: str


type Tokens = Sequence[str] | None
type Evidence = tuple[str, Tokens, list[RawSpan]]
"""A text, its tokens and its spans."""


def join_tokens(tokens: Sequence[str]) -> str:
    """Join with spaces between English words, and none between Chinese words or characters."""
    text = "".join(tokens)
    if len(text) == len(tokens):
        return text
    if not UNSPACED.search(text):
        return " ".join(tokens)
    is_word = [token.isascii() and token.isalnum() for token in tokens]
    return tokens[0] + "".join(
        f" {token}" if all(pair) else token
        for pair, token in zip(pairwise(is_word), tokens[1:], strict=True)
    )


def align_tokens(text: str, tokens: Sequence[str]) -> Sequence[int]:
    """Return the offset of each token in `text`."""
    if len(tokens) == len(text) and "".join(tokens) == text:
        return range(len(text))
    starts, offset = [], 0
    for token in tokens:
        if (start := text.find(token, offset)) < 0:
            raise DataError(f"The token {token!r} is not in the text {text[:40]!r}.")
        starts.append(start)
        offset = start + len(token)
    return starts


def split_tokens(record: Record, pattern: re.Pattern[str]) -> tuple[list[str], dict[int, int]]:
    """Split at `pattern` and at entity borders. Also return the token index of each border."""
    tokens: list[str] = []
    indices = {0: 0}
    borders = {
        0,
        len(record.text),
        *(offset for e in record.entities for offset in (e.start, e.end)),
    }
    for start, end in pairwise(sorted(borders)):
        tokens += pattern.findall(record.text, start, end)
        indices[end] = len(tokens)
    return tokens, indices


def compute_offsets(text: str, unit: str) -> Sequence[int]:
    """Return each code-point offset of `text`, up to its length, in a character `unit`."""
    if unit == "code-points" or not UNIT_SENSITIVE.search(text):
        return range(len(text) + 1)
    if unit == "utf-16":
        return list(accumulate((1 + (character > "\uffff") for character in text), initial=0))
    return list(accumulate((pair != ("\r", "\n") for pair in pairwise(f"{text} ")), initial=0))


def convert_spans(evidence: Evidence, convention: Convention) -> list[RawSpan]:
    """Convert to code points with an exclusive end. An impossible offset becomes -1."""
    text, tokens, spans = evidence
    if convention.unit == "tokens":
        tokens = tokens or text.split()
        starts = dict(enumerate(align_tokens(text, tokens)))
        ends = {index + 1: starts[index] + len(token) for index, token in enumerate(tokens)}
    else:
        offsets = compute_offsets(text, convention.unit)
        starts = ends = {offsets[index]: index for index in reversed(range(len(offsets)))}
    shift = convention.end == "inclusive"
    return [RawSpan(starts.get(s.start, -1), ends.get(s.end + shift, -1), *s[2:]) for s in spans]


def is_valid_span(text: str, span: RawSpan) -> bool:
    if not 0 <= span.start < span.end <= len(text):
        return False
    covered = text[span.start : span.end]
    if span.mention is None or span.mention == covered:
        return True
    # Tools differ in the white space that they store. Label Studio escapes line breaks.
    return len({re.sub(r"\s|\\n", "", each) for each in (span.mention, covered)}) == 1


def _trim_span(text: str, span: RawSpan) -> tuple[int, int]:
    covered = text[span.start : span.end]
    return span.end - len(covered.lstrip()), span.start + len(covered.rstrip())


class OffsetResolver:
    """Determines what one file's offsets count, and whether their end is inclusive.

    The file is scanned only if the remaining conventions disagree about a row. The convention with
    the fewest misfit spans wins, and a tie between plausible ones is an error.

    Args:
        plausible: The conventions that the layout is known to use, the most likely first.
        scan_evidence: Starts a pass over the file.
        min_margin: Number of spans by which a stored mention must favour any other convention.
            None if the file stores no mentions.
    """

    def __init__(
        self,
        source: Source,
        plausible: list[Convention],
        scan_evidence: Callable[[], Iterable[Evidence]],
        min_margin: int | None,
    ) -> None:
        unit, end = source.options.offsets, source.options.span_end
        self._plausible = [Convention(unit or each.unit, end or each.end) for each in plausible]
        others = product(get_args(OffsetUnit), [end] if end else get_args(SpanEnd))
        conventions = [*self._plausible, *map(Convention._make, others if min_margin else ())]
        self._conventions = list(dict.fromkeys(conventions))
        self._scan_evidence, self._min_margin = scan_evidence, min_margin or 0
        self._is_final = self._is_end_known = False
        self._keep_conventions(self._conventions)

    def resolve_spans(self, evidence: Evidence) -> list[RawSpan]:
        text, tokens, spans = evidence
        unit, end = self._conventions[0]
        if self._is_end_known and unit != "tokens":
            if end == "inclusive":
                spans = [RawSpan(span.start, span.end + 1, *span[2:]) for span in spans]
            if tokens is None and not UNIT_SENSITIVE.search(text):
                return spans
            if unit == "code-points" and all(s.mention and is_valid_span(text, s) for s in spans):
                return spans
        readings = {each: convert_spans(evidence, each) for each in self._conventions}
        if not self._is_final and not self._agree(readings):
            self._narrow_conventions(readings)
        valid = {
            tuple(_trim_span(text, span) for span in readings[each]): each
            for each in reversed(self._conventions)
            if all(is_valid_span(text, span) for span in readings[each])
        }
        if len(valid) > 1:
            raise _create_ambiguity_error(evidence, *list(valid.values())[:2])
        if valid:
            return readings[valid.popitem()[1]]
        preferred = self._conventions[0]
        for unit in get_args(OffsetUnit):  # A tool's import and its editor may count differently.
            spans = convert_spans(evidence, preferred._replace(unit=unit))
            if all(span.mention and is_valid_span(text, span) for span in spans):
                return spans
        for stored, span in zip(evidence[2], readings[preferred], strict=True):
            if not 0 <= span.start < span.end:
                raise _create_bounds_error(stored, text)
        return readings[preferred]

    def _keep_conventions(self, conventions: list[Convention]) -> None:
        self._conventions = conventions
        self._is_end_known = len({each.end for each in conventions}) == 1

    def _agree(self, readings: Mapping[Convention, list[RawSpan]]) -> bool:
        return all(readings[each] == readings[self._conventions[0]] for each in self._conventions)

    def _narrow_conventions(self, readings: Mapping[Convention, list[RawSpan]]) -> None:
        """Scan until the remaining conventions agree about `readings`, or the file ends."""
        misfits = dict.fromkeys(self._conventions, 0.0)
        for evidence in self._scan_evidence():
            for each in self._conventions:
                spans = convert_spans(evidence, each)
                misfits[each] += sum(not is_valid_span(evidence[0], span) for span in spans)
            limit = min(misfits[each] for each in self._conventions) + _DECISIVE_MARGIN
            self._keep_conventions([each for each in self._conventions if misfits[each] < limit])
            if self._agree(readings):
                return
        for each in set(self._conventions).difference(self._plausible):
            misfits[each] += self._min_margin - 0.5
        fewest = min(misfits[each] for each in self._conventions)
        self._keep_conventions([each for each in self._conventions if misfits[each] == fewest])
        self._is_final = True


def _create_ambiguity_error(evidence: Evidence, one: Convention, other: Convention) -> DataError:
    text, _, spans = evidence
    rows = zip(spans, convert_spans(evidence, one), convert_spans(evidence, other), strict=True)
    span, *converted = next(row for row in rows if row[1] != row[2])
    first, second = (text[each.start : each.end] for each in converted)
    if one.unit == other.unit:
        return AmbiguityError(
            f"Span {span.start}-{span.end} is {first!r} if its end is {one.end}, but {second!r} if "
            f"it is {other.end}. Give --span-end {one.end} or --span-end {other.end}."
        )
    return AmbiguityError(
        f"Span {span.start}-{span.end} is {first!r} in {_UNIT_NAMES[one.unit]}, but {second!r} in "
        f"{_UNIT_NAMES[other.unit]}. Give --offsets {one.unit} or --offsets {other.unit}."
    )


def _create_bounds_error(span: RawSpan, text: str) -> DataError:
    return DataError(
        f"Span {span.start}-{span.end} ({span.label}) is empty or lies outside its text of "
        f"{len(text)} characters. Count from 0, and check --span-end and --offsets."
    )


def build_entities(source: Source, text: str, spans: Iterable[RawSpan]) -> tuple[Entity, ...]:
    """Validate spans in code points, trim white space from them, and remove duplicates."""
    entities = {}
    for span in spans:
        start, end, label, mention, attributes = span
        if not (label := label.strip()):
            raise DataError(f"Span {start}-{end} has no type.")
        if not 0 <= start < end <= len(text):
            raise _create_bounds_error(span, text)
        covered = text[start:end]
        if mention is not None and mention != covered and not is_valid_span(text, span):
            raise DataError(
                f"Span {start}-{end} covers {covered!r}, but its stored text is {mention!r}. "
                "Count from 0, and check --span-end and --offsets."
            )
        if not (mention := covered.strip()):
            source.count_warning("Spans of only white space, skipped")
            continue
        if mention != covered:
            source.count_warning("Spans trimmed of surrounding spaces")
            start, end = _trim_span(text, span)
        entities[start, end, label] = Entity(start, end, label, mention, **attributes)
    return tuple(entities.values())
