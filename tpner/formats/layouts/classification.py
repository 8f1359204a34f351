"""What kind of labels a column holds, judged by its values."""

import re
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

from tpner.errors import DataError
from tpner.formats.alignment import join_tokens
from tpner.formats.fields import (
    ANNOTATED_LABELS,
    LABEL_KEYS,
    MARKED_TEXT,
    MENTIONS,
    TOKEN_KEYS,
    Row,
    find_key,
    is_filled,
    is_text_key,
    parse_cell,
)
from tpner.formats.layouts.spans import detect_span_layout, list_spans
from tpner.formats.layouts.tags import TOKEN_SEPARATOR, detect_tag_scheme, is_tag, list_tags
from tpner.formats.source import Source
from tpner.formats.text.inline import classify_markup, has_markup, parse_markup

Kind = Literal["spans", "tags", "markup", "empty"]

_TOOL_KEYS = {MENTIONS, MARKED_TEXT, "result_list", "drafts", "relations", "sents", *TOKEN_KEYS}
_LABEL_HINT = re.compile(r"[\[{［【\x02]|[ ,]O\b|\b[BIMESLU][-_]|[-_][BIMESLU]\b")


def _may_hold_labels(value: Any) -> bool:
    """A fast filter for `classify_column`."""
    if isinstance(value, str):
        return _LABEL_HINT.search(value) is not None
    return isinstance(value, list | dict)


def classify_column(key: str, values: list[Any], source: Source | None = None) -> Kind | None:
    """Return the kind of labels in a column, or None if it holds none."""
    if key == MARKED_TEXT:
        return "markup"
    if key == ANNOTATED_LABELS or not any(map(_may_hold_labels, values)):
        return None
    is_requested = source is not None and find_key(source.options.tag_column, [key]) is not None
    is_known = is_requested or key in LABEL_KEYS
    is_text = (is_text_key(key) or key in TOKEN_KEYS) and not is_requested
    parsed = [list_spans(parse_cell(value)) for value in values if is_filled(value)]
    lists = [value for value in parsed if isinstance(value, list)]
    strings = [value for value in parsed if isinstance(value, str)]
    if not is_text and (items := [value[0] for value in lists if value]):
        span_keys = source.options.span_keys if source else None
        if any(_is_span(item, span_keys, is_known=is_known) for item in items):
            return "spans"
        is_numeric = all(type(item) is int for item in items) and max(map(len, lists)) > 1
        tags = list(chain.from_iterable(map(list_tags, lists)))
        return "tags" if detect_tag_scheme(tags) or (is_known and is_numeric) else None
    if lists and is_known and not (key == "spans" and {} in values):  # spaCy's span groups.
        return "empty"
    sequences = list(map(list_tags, strings))
    if not is_text and max(map(len, sequences), default=0) > 1:
        tags = list(chain.from_iterable(sequences))
        scheme = detect_tag_scheme(tags)
        is_marked = scheme in ("prefix", "suffix") and ("O" in tags or all(map(is_tag, tags)))
        if is_marked or (scheme and is_known):
            return "tags"
    if is_known and any(re.match(r"""\[\s*(\{\s*["']|\[\d)""", string) for string in strings):
        return "spans"  # Reading it reports the syntax error.
    markup = classify_markup(strings, source.labels if source else "required")
    return "markup" if markup == "markup" or (markup and is_requested) else None


def _is_span(item: Any, span_keys: str | None, *, is_known: bool) -> bool:
    if is_known and (has_offsets(item) or (isinstance(item, dict) and "result" in item)):
        return True
    layout = detect_span_layout(item, span_keys=span_keys)
    return layout is not None and (is_known or isinstance(item[layout.label_key], str | list))


def has_offsets(item: Any) -> bool:
    """Whether `item` may be a span in an unknown layout."""
    if isinstance(item, dict) and not item.keys().isdisjoint(["start", "offset"]):
        return True
    parts = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    return sum(type(part) is int for part in parts) > 1


def has_labels(source: Source, row: Row, ignored_key: str | None = None) -> bool:
    return any(
        classify_column(key, [value], source) not in (None, "empty")
        for key, value in row.items()
        if key != ignored_key and _may_hold_labels(value)
    )


def list_tokens(value: Any) -> list[str] | None:
    """Return the tokens of a list, or of a cell that holds one."""
    if isinstance(value, str) and TOKEN_SEPARATOR in value:
        return value.split(TOKEN_SEPARATOR)
    value = parse_cell(value)
    if isinstance(value, list) and all(isinstance(token, str | int) for token in value):
        return list(map(str, value))
    return None


def score_text(kind: Kind, labels: Any, text: Any) -> int:
    """Score how well a candidate `text` explains `labels`. 0 means not at all."""
    tokens = list_tokens(text)
    if not isinstance(text := join_tokens(tokens) if tokens else text, str) or not text.strip():
        return 0
    if kind == "tags":
        return len(list_tags(labels)) in (len(tokens or text), len(text.split()))
    with suppress(DataError, LookupError, TypeError):
        if kind == "markup":
            unmarked = parse_markup(labels)[0] if has_markup(labels) else labels
            is_similar = 3 * len(set(text) & set(unmarked)) > len(set(text + unmarked))
            return 2 * (unmarked == text) + is_similar
        span = list_spans(parse_cell(labels))[0]
        if layout := detect_span_layout(span, text=text):
            mention, start = span[layout.mention_key], str(span[layout.start_key])
            return (mention in text) + 2 * (
                start.isdecimal() and text.startswith(mention, int(start))
            )
    return 0


def is_label_field(key: str, value: Any, text: str) -> bool:
    key = re.sub("^(input_)+", "", key) if key.startswith("input_") else key
    if value == text or not isinstance(value, str | list | dict):
        return False
    if key in _TOOL_KEYS or not _may_hold_labels(value):
        return key in _TOOL_KEYS
    if key in LABEL_KEYS and isinstance(parse_cell(value), dict):
        return True
    if (tokens := list_tokens(value)) and "".join("".join(tokens).split()) == "".join(text.split()):
        return True
    kind = classify_column(key, [value])
    return score_text(kind, value, text) > 0 if kind == "markup" else kind is not None
