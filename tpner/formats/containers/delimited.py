"""CSV and TSV."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from tpner.errors import DataError
from tpner.formats.containers import table
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    MARKED_TEXT,
    MENTIONS,
    PER_ENTITY_KEYS,
    SINGLE_TOKEN_KEYS,
    Row,
    find_key,
    is_filled,
    is_text_key,
    to_json,
)
from tpner.formats.layouts.classification import classify_column
from tpner.formats.layouts.rows import read_rows
from tpner.formats.output import open_text
from tpner.formats.source import Source
from tpner.records import Record
from tpner.text.decoding import MAX_LINE

_DELIMITERS = ",\t;|"
_FORMULA = re.compile(r"(?![+-]?[\d.,]*\Z)'*[=+\-@\t\r]")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class _Dialect(NamedTuple):
    """A way to split the first lines. The greatest is the most likely."""

    has_header: bool
    """Whether a row of several columns names the text."""
    share: float
    """Of the rows that have `width` cells."""
    width: int
    delimiter: str


def _split_head(source: Source, delimiter: str) -> list[list[str]]:
    return list(csv.reader(source.head, delimiter=delimiter, skipinitialspace=True))


def _names_text(source: Source, row: list[str]) -> bool:
    return any(
        is_text_key(cell, source.options.text_column) or cell in SINGLE_TOKEN_KEYS for cell in row
    )


def _detect_dialect(source: Source) -> _Dialect:
    dialects = []
    for delimiter in _DELIMITERS:
        rows = _split_head(source, delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = [len(row) for row in rows[:10] if _names_text(source, row)]
        if (width := max(named, default=0)) > 1:
            dialects.append(_Dialect(True, widths[width] / len(rows), width, delimiter))
        elif widths and not named and delimiter != "|":  # Bars may be inline markup.
            width, count = widths.most_common(1)[0]
            if 2 * count > len(rows):
                dialects.append(_Dialect(False, count / len(rows), width, delimiter))
    return max(dialects, default=_Dialect(False, 0, 1, ","))


def detect_format(source: Source) -> bool:
    """Excel saves "Unicode text" as .txt, and a pipe has no suffix, but prose has commas too."""
    requested = source.options.text_column
    if source.path.suffix.lower() in (".csv", ".tsv") or source.options.header_row is not None:
        return True
    has_header, share, width, delimiter = _detect_dialect(source)
    rows = _split_head(source, delimiter)
    if width == 1:
        return bool(requested and find_key(requested, source.head[:1]))
    if delimiter == "\t" and classify_column("", [row[-1] for row in rows if row]) == "tags":
        return True
    if not has_header or share <= 0.5 or len(rows) < 2:
        return False
    index = next(i for i, row in enumerate(rows) if len(row) == width and _names_text(source, row))
    names = [cell for cell in rows[index] if _names_text(source, [cell])]
    # Short Chinese names, such as 问题, are also words of ordinary sentences.
    is_certain = delimiter == "\t" or find_key(requested, names) or max(map(len, names)) > 2
    if is_certain or table.find_identifier_columns(rows[index + 1 :]):
        return True
    if share < 0.9:
        return False
    raise AmbiguityError(
        f"{source.head[index][:60]!r} may be a text or the header of a table. Give --format text "
        "or --format csv."
    )


def read_records(source: Source) -> Iterator[Record]:
    source.is_table = True
    return read_rows(source, _read_rows)


def _read_rows(source: Source) -> Iterator[Row]:
    header, rows = table.read_header(source, _read_cells(source))
    keys, width = set(header), len(header)
    is_guarded = MARKED_TEXT in keys or {MENTIONS, "entities"} <= keys or keys >= PER_ENTITY_KEYS

    def validate_rows() -> Iterator[list[str]]:
        for row in rows:
            if len(row) > width and any(map(is_filled, row[width:])):
                source.reject_row(
                    f"The row has {len(row)} cells, and the header {width}. Put quotes around a "
                    "text that holds the delimiter, or save the table as .xlsx."
                )
            else:
                yield list(map(_remove_guard, row)) if is_guarded and "'" in "".join(row) else row

    header = list(map(_remove_guard, header)) if is_guarded else header
    return table.create_rows(header, validate_rows())


def _read_cells(source: Source) -> Iterator[list[str]]:
    _, _, width, delimiter = _detect_dialect(source)
    first = next((r for r in csv.reader(source.head, delimiter=delimiter) if len(r) == width), [])
    is_padded = len(first) > 1 and all(cell[:1] == " " for cell in first[1:])
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": is_padded}
    if delimiter == "\t" or width == 1:  # These are often written with no quoting at all.
        try:
            deque(csv.reader(source.read_lines(), strict=True, **dialect), maxlen=0)
        except csv.Error:
            dialect["quoting"] = csv.QUOTE_NONE
    reader = csv.reader(source.read_lines(), strict=True, **dialect)
    line_count = 0
    try:
        for row in reader:
            source.line, line_count = line_count + 1, reader.line_num
            yield [delimiter.join(row)] if width == 1 and any(row) else row
    except csv.Error as error:
        source.line = line_count + 1
        raise DataError(
            f"A quote is not closed, or is followed by more text ({error}). Put the whole cell in "
            "quotes and double those inside it, or save the table as .xlsx."
        ) from None


def write_rows(
    header: list[str], rows: Iterable[list[Any]], file: BinaryIO, delimiter: str
) -> None:
    with open_text(file) as out:
        out.write("\ufeff")  # Without it Excel assumes the local code page.
        writer = csv.writer(out, delimiter=delimiter)
        writer.writerow(map(_format_cell, header))
        writer.writerows(map(_format_cell, row) for row in rows)


def _format_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from evaluating a text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value[:1] in "'=+-@\t\r" and _FORMULA.match(value) else value
    return to_json(value) if isinstance(value, list | dict) else value


def _remove_guard(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell
