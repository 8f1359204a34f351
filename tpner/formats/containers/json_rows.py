"""JSON Lines, JSON arrays, and objects that wrap an array."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tpner.errors import DataError
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    SINGLE_TOKEN_KEYS,
    create_key_error,
    find_key,
    format_keys,
    is_text_key,
)
from tpner.formats.layouts.rows import read_rows
from tpner.formats.source import Source
from tpner.records import Record

_PAIR = r'\[\s*"(?:[^"\\]|\\.)*+"\s*,\s*\{\s*["}]'
_FIRST_ROW = re.compile(rf'\s*(\[\s*)?(\{{\s*"|{_PAIR})')
_ARRAY_START = re.compile(rf"(?!{_PAIR})\[")
_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)  # Literal tabs inside a string are harmless.


def detect_format(source: Source) -> bool:
    return _FIRST_ROW.match("".join(source.head[:5])) is not None


def read_records(source: Source) -> Iterator[Record]:
    return read_rows(source, _read_values)


def _read_values(source: Source) -> Iterator[Any]:
    head = source.head
    object_count = sum(line.startswith("{") and line.rstrip().endswith("}") for line in head)
    is_lines = 2 * object_count >= len(head) and not "".join(head[:1]).lstrip().startswith("[")
    values = _read_lines(source) if is_lines else _read_document(source)
    for first in values:
        tables = dict(_find_tables(first, source.options.text_column))
        if not tables:
            yield from chain([first], values)
        elif any(True for _ in values):
            raise DataError("Several JSON objects hold lists of rows. Save the rows as JSON Lines.")
        else:
            source.unit, rows = "row", _select_table(source, tables)
            for source.line, value in enumerate(rows, start=1):
                yield value


def _is_row(value: Any, text_column: str | None) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict)
    text_column = text_column and text_column.partition(".")[0]
    return isinstance(value, dict) and any(
        is_text_key(key, text_column) or key in SINGLE_TOKEN_KEYS for key in value
    )


def _find_tables(value: Any, text_column: str | None) -> Iterator[tuple[str, list[Any]]]:
    """Yield the lists of rows in a wrapper, such as Rasa's `rasa_nlu_data.common_examples`."""
    if isinstance(value, dict) and not _is_row(value, text_column):
        for key, item in value.items():
            if isinstance(item, dict) and key != "data":
                yield from _find_tables(item, text_column)
            elif item and isinstance(item, list) and _is_row(item[0], text_column):
                is_span = isinstance(item[0], dict) and any("start" in name for name in item[0])
                yield from [] if is_span else [(key, item)]


def _select_table(source: Source, tables: dict[str, list[Any]]) -> list[Any]:
    if len(tables) == 1:
        return next(iter(tables.values()))
    if not (requested := source.options.sheet):
        raise AmbiguityError(
            f"Several keys hold rows. Give --sheet, one of: {format_keys(tables)}."
        )
    if key := find_key(requested, tables):
        return tables[key]
    raise create_key_error("--sheet", requested, tables)


def _read_lines(source: Source) -> Iterator[Any]:
    for line in source.read_lines():
        if line := line.strip():
            try:
                value, end = _DECODER.raw_decode(line)
                if line[end:] not in ("", ","):
                    raise json.JSONDecodeError("Extra data", line, end)
            except (ValueError, RecursionError) as error:
                source.reject_row(_create_syntax_error(error))
            else:
                yield value


def _read_document(source: Source) -> Iterator[Any]:
    """Stream the items of arrays, or values that follow each other over any number of lines."""
    lines = (f"{line}\n" for line in source.read_stripped_lines())
    buffer, offset, line, is_in_array = "", 0, 1, False
    while True:
        start = _SEPARATOR.match(buffer, offset).end()  # type: ignore[union-attr]
        line, offset = line + buffer.count("\n", offset, start), start
        if buffer.startswith("]", offset) if is_in_array else _ARRAY_START.match(buffer, offset):
            offset, is_in_array = offset + 1, not is_in_array
            continue
        try:
            value, end = _DECODER.raw_decode(buffer, offset)
        except (ValueError, RecursionError) as error:
            # The buffer may end inside the value. Doubling it keeps the retries linear.
            if more := "".join(islice(lines, max(1000, buffer.count("\n", offset)))):
                buffer, offset = buffer[offset:] + more, 0
                continue
            if offset == len(buffer) and not is_in_array:
                return
            source.line = line + buffer.count("\n", offset, getattr(error, "pos", offset))
            raise _create_syntax_error(error) from None
        source.line = line
        yield value
        line, offset = line + buffer.count("\n", offset, end), end


def _create_syntax_error(error: Exception) -> DataError:
    is_located = isinstance(error, json.JSONDecodeError)
    cause = f"{error.msg}: column {error.colno}" if is_located else error  # type: ignore[attr-defined]
    return DataError(f"This is not valid JSON ({cause}).")
