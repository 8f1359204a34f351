"""From rows of cells to rows with keys: finding the header of a CSV file or a sheet."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any

from tpner.errors import DataError
from tpner.formats.fields import LABEL_KEYS, Row, find_key, is_filled, is_text_key, normalize_key
from tpner.formats.layouts.classification import classify_column
from tpner.formats.layouts.tags import is_tag
from tpner.formats.source import SAMPLE_SIZE, Source

_MAX_TITLE_ROWS = 20
_IDENTIFIER = re.compile(r"[A-Za-z]{0,6}[-_#]?\d[\dXx\-/:. 年月日]*")
"""An id, a number or a date: what data rows hold, and headers do not."""


def read_header(
    source: Source, cells: Iterable[list[Any]]
) -> tuple[list[str], Iterator[list[Any]]]:
    """Return the column names, of which some may be empty, and the non-blank rows of data."""
    lines: list[int] = []

    def skip_blank_rows() -> Iterator[list[Any]]:
        for row in cells:
            if any(map(is_filled, row)):
                if len(lines) < SAMPLE_SIZE:
                    lines.append(source.line)
                yield row

    head, rows = source.peek(skip_blank_rows())
    texts = [[str(cell).strip() if is_filled(cell) else "" for cell in row] for row in head]
    index = _find_header(source, texts, lines) if head else None
    if index is None:
        names, start = [f"column {n + 1}" for n in range(max(map(len, texts), default=0))], 0
        names = [name * any(row[n : n + 1] > [""] for row in texts) for n, name in enumerate(names)]
    else:
        names, start = texts[index], index + 1
        if index and _is_two_row_header(texts[index - 1], names):
            index -= 1
        elif len(texts) > start + 1 and _is_two_row_header(names, texts[start]):
            start += 1
        pairs = zip_longest(texts[index], texts[start - 1], fillvalue="")
        names = [lower or upper for upper, lower in pairs]
        if index:
            source.count_warning("Rows above the header, skipped", index)
    header: list[str] = []
    for name in names:
        name = "text" if normalize_key(name) == "text" and "text" not in names + header else name
        while name and name in header:
            name += "_"
        header.append(name)
    return header, islice(rows, start, None)


def _find_header(source: Source, rows: list[list[str]], lines: list[int]) -> int | None:
    """Return the index of the header in `rows`, or None if the first row is data."""
    if (line := source.options.header_row) is not None:
        if line and line not in lines:
            source.line = 0
            raise DataError(
                f"--header-row {line} is blank, or not in the first {SAMPLE_SIZE} rows."
            )
        return lines.index(line) if line else None
    requested = source.options.text_column
    widths = [sum(map(bool, row)) for row in rows]
    usual_width = sorted(widths)[len(widths) // 2]
    top = range(min(len(rows), _MAX_TITLE_ROWS if usual_width > 1 else 3))
    top_rows = [index for index in top if 2 * widths[index] > usual_width]
    for index in top_rows:
        if find_key(requested, rows[index]):
            return index
    for index in top_rows:
        if any(map(is_text_key, rows[index])) and not _is_data(rows, index):
            is_below_titles = max(widths[:index], default=0) < widths[index]
            follows_blank = index and lines[index] > lines[index - 1] + 1
            if is_below_titles or follows_blank or find_identifier_columns(rows[index + 1 :]):
                return index
    index = next(index for index, width in enumerate(widths) if width >= usual_width)
    if _is_data(rows, index) or (max(widths) == 1 and not requested):
        source.log_info("No header is recognised, so the first row is data; see --header-row.")
        return None
    return index


def find_identifier_columns(rows: list[list[str]]) -> list[int]:
    """Return the indices of the columns that hold ids, numbers or dates in nearly all `rows`."""
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return [i for i, c in columns if sum(bool(_IDENTIFIER.fullmatch(x)) for x in c) > 0.7 * len(c)]


def _is_data(rows: list[list[str]], index: int) -> bool:
    """Whether a row holds labels, or has identifiers in every column where the next rows do."""
    row, columns = rows[index], find_identifier_columns(rows[index + 1 :] or rows)
    if columns and all(i < len(row) and _IDENTIFIER.fullmatch(row[i]) for i in columns):
        # A first row that names the text may be a header with years, unless it resembles the next.
        shapes = [[re.sub(r"\d", "0", cell) for cell in each] for each in rows[index : index + 2]]
        is_similar = any(shapes[0][i] in shapes[-1][i : i + 1] for i in columns)
        return bool(index) or (is_similar and len(rows) > 1) or not any(map(is_text_key, row))
    has_tags = any(cell == "O" or (cell[1:2] == "-" and is_tag(cell)) for cell in row[1:])
    has_labels = any(classify_column(LABEL_KEYS[0], [cell]) for cell in row)
    return has_labels or (has_tags and any("O" in other for other in rows))


def _is_two_row_header(upper: list[str], lower: list[str]) -> bool:
    """Whether `upper` has cells that span both rows, and groups of columns named in `lower`."""
    cells = zip_longest(upper, lower, fillvalue="")
    # T is a cell over both rows, G the first column of a group, and g a further one.
    shape = "".join(
        ("T" if below in ("", above) else "G") if above else "g" if below else ""
        for above, below in cells
    )
    hides_text = any(
        is_text_key(a) and b not in ("", a) for a, b in zip(upper, lower, strict=False)
    )
    if (hides_text and not any(map(is_text_key, lower))) or any(map(_IDENTIFIER.fullmatch, lower)):
        return False
    return "T" in shape and "G" in shape and re.fullmatch("(T|Gg+)+", shape) is not None


def create_rows(header: list[str], rows: Iterable[list[Any]]) -> Iterator[Row]:
    """A column with no header is named by its number, in the rows where it holds a value."""
    width = len(header) if all(header) else None
    for cells in rows:
        if len(cells) == width:
            yield dict(zip(header, cells, strict=True))
        else:
            pairs = enumerate(zip_longest(header, cells), start=1)
            yield {k or f"column {n}": cell for n, (k, cell) in pairs if k or is_filled(cell)}
