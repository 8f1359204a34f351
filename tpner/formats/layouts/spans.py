"""Lists of spans. `presets.toml` holds the key names and offset conventions of each tool."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from tpner.errors import ConfigError, DataError
from tpner.formats.alignment import (
    Convention,
    Evidence,
    OffsetResolver,
    RawSpan,
    Tokens,
    build_entities,
    convert_spans,
)
from tpner.formats.fields import ENTITY_ATTRIBUTES, Row, is_filled, parse_cell
from tpner.formats.source import Source
from tpner.records import Entity

type RowScanner = Callable[[], Iterable[tuple[Row, str, Tokens]]]
"""Starts a pass over the rows of a file, each with its text and tokens."""

_INTEGER = re.compile(r"\s*(\d{1,12})(\.0*)?\s*")
_BRAT_ID = re.compile(r"T\d+")
_BRAT_LINE = re.compile(r"T\d+\s+(\S+)\s+(\d+)\s+(\d+)(?:\s(.*))?", re.DOTALL)
_ATTRIBUTE_TYPES: dict[str, Any] = dict.fromkeys(ENTITY_ATTRIBUTES, str)
_ATTRIBUTE_TYPES |= {"score": (int, float), "negated": bool}


class SpanLayout(NamedTuple):
    """The keys of a span that is an object, or the indices of one that is a sequence."""

    start_key: str | int
    end_key: str | int
    label_key: str | int
    mention_key: str | int | None = None
    preset: Row = {}  # noqa: RUF012


@cache
def _load_presets() -> Row:
    import tomllib

    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))


def list_spans(value: Any) -> Any:
    """Flatten the ways to nest spans into one list. Any other value is returned unchanged."""
    if isinstance(value, dict):
        spans = next(iter(value.values())) if len(value) == 1 else None
        if isinstance(spans, list) and (not spans or detect_span_layout(spans[0])):
            return spans  # spaCy: {"entities": [...]}
        with suppress(AttributeError, TypeError, ValueError):
            if any(key in value for key in _load_presets()["label_keys"]):  # Arrow: parallel lists.
                rows = zip(*value.values(), strict=True)
                return [dict(zip(value, row, strict=True)) for row in rows]
        with suppress(AttributeError, TypeError, ValueError):  # CLUENER: {type: {mention: pairs}}
            return [
                {"start": start, "end": end + 1, "label": label, "text": mention}
                for label, mentions in value.items()
                for mention, pairs in mentions.items()
                for start, end in pairs
            ]
    elif value and isinstance(value, list):
        if isinstance(value[0], str) and _BRAT_LINE.fullmatch(value[0]):
            lines = (line for line in value if not re.match(r"[REAMN#*]", str(line)))
            return [m.groups() if (m := _BRAT_LINE.fullmatch(str(x))) else x for x in lines]
        if isinstance(value[0], dict) and "start" not in value[0]:
            return [part for span in value for part in _expand_pairs(span)]
    return value


def _expand_pairs(span: Any) -> list[Any]:
    """Replace a [start, end] pair, or a list of pairs or indices, by `start` and `end` keys."""
    match span:
        case {"index": [int() as first, *_] as indices} if indices == [
            *range(first, first + len(indices))
        ]:
            return [{**span, "start": first, "end": first + len(indices)}]  # W2NER
    for key in _load_presets()["pair_keys"] if isinstance(span, dict) else ():
        match span.get(key):
            case [int() as start, int() as end]:
                return [{**span, key: None, "start": start, "end": end}]
            case [[int(), int()], *_] as pairs if all(map(_is_pair, pairs)):
                texts = span.get("text")
                if not isinstance(texts, list) or len(texts) != len(pairs):
                    texts = [texts if len(pairs) == 1 else None] * len(pairs)
                parts = zip(pairs, texts, strict=True)
                return [{**span, "start": s, "end": e, "text": text} for (s, e), text in parts]
    return [span]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def detect_span_layout(
    span: Any, row_keys: Iterable[str] = (), text: str = "", span_keys: str | None = None
) -> SpanLayout | None:
    """Return the layout of `span`, or None if it is no span. `span_keys` is --span-keys."""
    if span_keys and (layout := _parse_span_keys(span, span_keys)):
        return layout
    is_object = isinstance(span, dict)
    if not is_object and not (isinstance(span, list | tuple) and 3 <= len(span) <= 5):
        return None
    available = {*row_keys, *(span if is_object else ())}
    detect_layout = _detect_object_layout if is_object else _detect_sequence_layout
    for preset in _load_presets()["presets"]:
        applies = is_object == ("bounds" in preset) and available >= set(preset.get("requires", ()))
        if applies and (layout := detect_layout(span, text, preset)):
            return layout
    return None


def _parse_span_keys(span: Any, span_keys: str) -> SpanLayout | None:
    keys: list[Any] = [key.strip() for key in span_keys.split(",")]
    if len(keys) not in (3, 4):
        raise ConfigError(f"--span-keys must be START,END,TYPE[,TEXT], got {span_keys!r}.")
    if isinstance(span, list | tuple):
        keys = [int(key) if key.isdecimal() else key for key in keys]
        span = dict(enumerate(span))
    return SpanLayout(*keys) if isinstance(span, dict) and span.keys() >= set(keys[:3]) else None


def _detect_object_layout(span: Any, text: str, preset: Row) -> SpanLayout | None:
    config = _load_presets()
    label_key = next((key for key in config["label_keys"] if key in span), None)
    bounds = next((keys for keys in preset["bounds"] if span.keys() >= set(keys)), None)
    if not (label_key and bounds and str(span[bounds[0]])[:1].isdecimal()):
        return None
    strings = {
        k: v for k, v in span.items() if isinstance(v, str) and k not in (label_key, *bounds)
    }
    mention_keys = [key for key in config["mention_keys"] if key in strings]
    if label_key != "entity":  # Rasa's `value` is a canonical form, which may equal the mention.
        mention_keys += [k for k, v in strings.items() if v[1:] and v in text and "id" not in k]
    return SpanLayout(bounds[0], bounds[1], label_key, [*mention_keys, "text"][0], preset)


def _detect_sequence_layout(span: Any, text: str, preset: Row) -> SpanLayout | None:
    """Find two adjacent integers, a type and perhaps a mention, in any order after a brat id."""
    indices = list(range(len(span) > 3 and bool(_BRAT_ID.fullmatch(str(span[0]))), len(span)))
    for number_type in int | float, int | float | str:
        numbers = [i for i in indices if isinstance(span[i], number_type)]
        numbers = [i for i in numbers if _INTEGER.fullmatch(str(span[i]))]
        if starts := [index for index in numbers if index + 1 in numbers]:
            others = [index for index in indices if index - starts[0] not in (0, 1)]
            strings = [index for index in others if isinstance(span[index], str)]
            if len(strings) < 2:
                return SpanLayout(starts[0], starts[0] + 1, [*strings, *others][0], None, preset)
            label_key, mention_key = sorted(strings[:2], key=lambda index: span[index] in text)
            return SpanLayout(starts[0], starts[0] + 1, label_key, mention_key, preset)
    return None


def _parse_offset(value: Any) -> int:
    if digits := _INTEGER.fullmatch(str(value)):
        return int(digits[1])
    raise DataError(f"An offset must be a whole number, counted from 0, got {value!r:.40}.")


class SpanColumn:
    """Reads the spans under one key, with the layout of the first span."""

    def __init__(self, source: Source, key: str, scan_rows: RowScanner, *, has_text: bool) -> None:
        self.key = key
        self._source, self._scan_rows, self._has_text = source, scan_rows, has_text
        self._layout: SpanLayout | None = None
        self._resolver: OffsetResolver | None = None

    def read_labels(self, row: Row, text: str, tokens: Tokens) -> tuple[str, tuple[Entity, ...]]:
        unit = row.pop("offsets") if row.get("offsets") in ("utf-16", "code-points") else None
        if not (spans := self._parse_spans(row, text)):
            return text, ()
        preset = self._layout.preset if self._layout else {}
        if unit and "utf-16" in preset.get("units", ()):  # Otherwise it only passed through.
            spans = convert_spans((text, tokens, spans), Convention(unit, "exclusive"))
        else:
            self._resolver = self._resolver or self._create_resolver(preset, spans, tokens)
            spans = self._resolver.resolve_spans((text, tokens, spans))
        return text, build_entities(self._source, text, spans)

    def _create_resolver(self, preset: Row, spans: list[RawSpan], tokens: Tokens) -> OffsetResolver:
        units = preset.get("units", ["code-points", "tokens"])
        ends = preset.get("ends", ["exclusive", "inclusive"])
        if not self._has_text and units != ["tokens"]:
            units, ends = ["tokens"], ["exclusive", "inclusive"]
        elif tokens is None:
            units = [unit for unit in units if unit != "tokens"] or units
        plausible = list(map(Convention._make, product(units, ends)))
        min_margin = None if spans[0].mention is None else preset.get("min_margin", 1)
        return OffsetResolver(self._source, plausible, self._scan_evidence, min_margin)

    def _scan_evidence(self) -> Iterator[Evidence]:
        for row, text, tokens in self._scan_rows():
            with suppress(DataError):
                if spans := self.key in row and self._parse_spans(row, text):
                    convert_spans((text, tokens, spans), Convention("tokens", "exclusive"))
                    yield text, tokens, spans

    def _parse_spans(self, row: Row, text: str) -> list[RawSpan]:
        if not isinstance(value := list_spans(parse_cell(row[self.key])), list):
            if not is_filled(value):
                return []
            raise DataError(
                f"Column {self.key!r} is not valid JSON, or not a list of spans: {value!r:.80}."
            )
        spans: list[RawSpan] = []
        for span in value:
            if self._layout is None:
                self._layout = detect_span_layout(span, row, text, self._source.options.span_keys)
            if self._layout is None:
                raise _create_layout_error(span)
            try:
                spans += _parse_span(span, self._layout)
            except LookupError, TypeError:
                raise _create_layout_error(span) from None
        return spans


def _create_layout_error(span: Any) -> DataError:
    return DataError(
        f"The span {span!r:.120} lacks a start, end or type, or differs from the file's first "
        "span. Name its keys with --span-keys START,END,TYPE."
    )


def _parse_span(span: Any, layout: SpanLayout) -> list[RawSpan]:
    start_key, end_key, label_key, mention_key, _ = layout
    start, end, label = span[start_key], span[end_key], span[label_key]
    if type(start) is not int or type(end) is not int:
        start, end = _parse_offset(start), _parse_offset(end)
    attributes = {}
    if isinstance(span, dict):
        mention = span.get(mention_key)
        if not _ATTRIBUTE_TYPES.keys().isdisjoint(span):
            attributes = {
                key: span[key]
                for key, of_type in _ATTRIBUTE_TYPES.items()
                if isinstance(span.get(key), of_type) and key != mention_key
            }
    else:
        mention = None if mention_key is None else span[mention_key]
    if not isinstance(mention, str):
        mention = None
    if isinstance(label, str):
        return [RawSpan(start, end, label, mention, attributes)]
    if not isinstance(label, list) or not all(isinstance(each, str) for each in label):
        raise DataError(f"The type of a span is {label!r:.60}. Export types by name.")
    return [RawSpan(start, end, each, mention, attributes) for each in label]
