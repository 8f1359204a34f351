"""Excel workbooks."""

import math
import re
import unicodedata
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO
from zipfile import BadZipFile

from tpner.errors import DataError
from tpner.formats.containers import table
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    MARKED_TEXT,
    Row,
    create_key_error,
    find_key,
    format_keys,
    is_filled,
    is_text_key,
    to_json,
)
from tpner.formats.layouts.rows import read_rows
from tpner.formats.layouts.tables import Table
from tpner.formats.source import SAMPLE_SIZE, Source
from tpner.records import Record

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
_MIN_WIDTH, _MAX_WIDTH = 8, 60
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_FORMULA = re.compile(rb"</(\w+:)?f>")
_LEGEND_TITLE = re.compile("说明|說明|图例|目录|字典|legend|readme|notes?$|instructions", re.I)


def read_records(source: Source) -> Iterator[Record]:
    source.unit, source.is_table = "row", True
    return read_rows(source, _read_rows)


def _read_rows(source: Source) -> Iterator[Row]:
    try:
        with ExitStack() as stack:
            yield from table.create_rows(*table.read_header(source, _read_cells(source, stack)))
    except (
        *(BadZipFile, EOFError, LookupError, OSError, RuntimeError, SyntaxError),
        *(TypeError, ValueError, zlib.error),
    ) as error:
        raise DataError(
            "This is neither text nor a complete workbook. Save it as .xlsx, CSV or plain text."
        ) from error


def _read_cells(source: Source, stack: ExitStack) -> Iterator[list[Any]]:
    sheet = _select_sheet(source, _open_workbook(source, stack, data_only=False))
    merged_ranges, has_formulas = _scan_sheet(sheet)
    rows = _iterate_rows(sheet)
    if has_formulas:
        results = _iterate_rows(_open_workbook(source, stack, data_only=True)[sheet.title])
        rows = (map(_select_result, *pair, strict=True) for pair in zip(rows, results, strict=True))
    merged_values: dict[int, tuple[int, Any]] = {}
    for source.line, row in enumerate(rows, start=1):
        values = [_read_value(source, cell) for cell in row]
        for index, last_line in merged_ranges.get(source.line, ()):
            merged_values[index] = last_line, values[index] if index < len(values) else None
        for index, (last_line, value) in merged_values.items():
            if source.line <= last_line and any(map(is_filled, values)):
                values += [None] * (index + 1 - len(values))
                values[index] = value
        yield values


def _select_result(cell: Any, result: Any) -> Any:
    """A formula with no stored result is a text that a script wrote without its type."""
    return cell if result.value is None and result.data_type != "str" else result


def _open_workbook(source: Source, stack: ExitStack, *, data_only: bool) -> Any:
    from openpyxl import load_workbook

    file = stack.enter_context(source.path.open("rb"))  # Given a path, it checks the suffix.
    with warnings.catch_warnings(action="ignore"):  # They concern styles.
        return stack.enter_context(
            closing(load_workbook(file, read_only=True, data_only=data_only))
        )


def _iterate_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Exporters often state a wrong size.
    yield from sheet.iter_rows()


def _scan_sheet(sheet: Any) -> tuple[dict[int, list[tuple[int, int]]], bool]:
    """Return the merged ranges, as {first row: [(column, last row)]}, and if there are formulas."""
    from openpyxl.utils import column_index_from_string

    ranges: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as xml:  # openpyxl's streaming mode does not expose merged ranges.
        tail, has_formulas = b"", False
        for chunk in iter(partial(xml.read, 1 << 20), b""):
            complete, _, tail = (tail + chunk).rpartition(b">")
            has_formulas = has_formulas or _FORMULA.search(complete) is not None
            for column, first, last in _MERGED_RANGE.findall(complete):
                index = column_index_from_string(column.decode()) - 1
                ranges.setdefault(int(first), []).append((index, int(last)))
    return ranges, has_formulas


def _select_sheet(source: Source, book: Any) -> Any:
    """Return the only sheet with data, or the only one with texts if the others are minor."""
    titles = [sheet.title for sheet in book.worksheets]
    if requested := source.options.sheet:
        if title := find_key(requested, titles):
            return book[title]
        raise create_key_error("--sheet", requested, titles)
    heads = {}
    for sheet in book.worksheets if len(titles) > 1 else ():
        rows = ([str(c.value) for c in row if c.value] for row in _iterate_rows(sheet))
        if sheet.sheet_state == "visible" and (head := list(islice(filter(None, rows), 100))):
            heads[sheet.title] = head
    if len(heads) < 2:
        return book[next(iter(heads), titles[0])]
    text_column = source.options.text_column
    data = {t: head for t, head in heads.items() if not _LEGEND_TITLE.search(t)} or heads
    cells = {title: list(chain(*head[:20])) for title, head in data.items()}
    candidates = [title for title in data if find_key(text_column, cells[title])]
    if not candidates:
        named = [title for title in data if any(map(is_text_key, cells[title]))]
        others = [head for title, head in data.items() if title not in named[:1]]
        size = len(data[named[0]]) if len(named) == 1 else 0
        is_main = all(len(h) * (1 if max(map(len, h)) == 1 else 5) < size for h in others)
        candidates = named if is_main and named else list(data)
    if len(candidates) > 1:
        raise AmbiguityError(
            f"Several sheets hold data. Give --sheet, one of: {format_keys(heads)}."
        )
    source.log_info(f"Reading the sheet {candidates[0]!r}; --sheet names another.")
    return book[candidates[0]]


def _read_value(source: Source, cell: Any) -> Any:
    """Return the value as Excel displays it: 00123, not 123.0."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPES.sub(_decode_escapes, value) if "_x" in value else value
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if isinstance(value, float | int) and abs(value) >= 1e15:
        source.count_warning(
            "Number cells of over 15 digits, which Excel rounds unless they are text"
        )
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return value


def _decode_escapes(match: re.Match[str]) -> str:
    """The escapes are UTF-16 units, so that two may form one emoji."""
    units = bytes.fromhex(match[0].replace("_x", "").replace("_", ""))
    return units.decode("utf-16-be", errors="surrogatepass")


def write_sheets(
    tables: Mapping[str, Table], file: BinaryIO, number_formats: Mapping[str, str]
) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    for title, content in tables.items():
        with closing(book.create_sheet(title)) as sheet:
            _write_sheet(sheet, content, number_formats)
    book.save(file)


def _write_sheet(sheet: Any, content: Table, number_formats: Mapping[str, str]) -> None:
    from openpyxl.cell import Cell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    header, rows = content.header, content.iterate_cells()
    if content.row_count >= _MAX_ROWS:
        raise _create_limit_error(f"{_MAX_ROWS:,} rows")
    if len(header) > _MAX_COLUMNS:
        raise _create_limit_error(f"{_MAX_COLUMNS:,} columns, and there are {len(header):,}")
    head = [header, *islice(rows, SAMPLE_SIZE)]
    sheet.freeze_panes = "A2"
    # Without a stated size, a reader parses the whole sheet once more to find it.
    last_cell = f"{get_column_letter(max(len(header), 1))}{content.row_count + 1}"
    sheet.calculate_dimension = lambda: f"A1:{last_cell}"
    styles = []
    for index, key in enumerate(header):
        width = max(_measure_width(row[index]) for row in head) + 2
        is_edited = key == MARKED_TEXT
        column = sheet.column_dimensions[get_column_letter(index + 1)]
        column.width = _MAX_WIDTH if is_edited else min(max(width, _MIN_WIDTH), _MAX_WIDTH)
        template = Cell(sheet)
        if key != "entities" and (is_edited or is_text_key(key) or width > _MAX_WIDTH):
            template.alignment = Alignment(wrap_text=True, vertical="top")
        if key in number_formats:
            template.number_format = number_formats[key]
        styles.append(template._style if template.has_style else None)
    for number, row in enumerate(chain(head, rows)):
        cells = list(map(_convert_value, row))
        for index, (value, style) in enumerate(zip(cells, styles, strict=True)):
            is_text = isinstance(value, str)
            if is_text and len(value) > _MAX_CELL_LENGTH:
                raise _create_limit_error(f"{_MAX_CELL_LENGTH:,} characters a cell (row {number})")
            if style or (is_text and value.startswith(("=", "#"))):
                cells[index] = Cell(sheet, row=1, column=1, value=value, style_array=style)
                if is_text:
                    cells[index].data_type = "s"  # Neither a formula nor an error code.
        sheet.append(cells)


def _create_limit_error(limit: str) -> DataError:
    return DataError(f"Excel holds only {limit}. Write CSV or JSON Lines instead.")


def _measure_width(value: Any) -> int:
    text = f"{value:.4f}" if isinstance(value, float) else str(value)[: _MAX_WIDTH + 1]
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _convert_value(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # Excel displays a longer integer as 1.2E+11, and rounds it after 15 digits.
    if value is None or (isinstance(value, int) and abs(value) < 1e11):
        return value
    # Excel has no time zones and no dates before 1900, and miscounts that year.
    is_supported = getattr(value, "year", 1901) > 1900 and not getattr(value, "tzinfo", None)
    if isinstance(value, date | time | timedelta) and is_supported:
        return value
    text = to_json(value) if isinstance(value, list | dict) else str(value)
    return _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
