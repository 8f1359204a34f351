"""The input of `tpner predict`, and the pass that validates it before a model is loaded."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tpner.analysis.dates import read_row_date
from tpner.analysis.speakers import TurnSplitter
from tpner.cli.options import decode_argument
from tpner.errors import ConfigError, DataError
from tpner.formats import Reader
from tpner.formats.reader import (
    STANDARD_STREAM,
    detect_format,
    locate_errors,
    read_document_lines,
    read_records,
)
from tpner.records import Record

log = logging.getLogger(__name__)

_BOM = "\ufeff"
_EXCEL_MAX_ROWS = 1_048_576
_EXCEL_MAX_CELL_LENGTH = 32_767


@dataclass(frozen=True)
class PredictInput:
    """An input that can be read several times."""

    read_rows: Callable[[], Iterable[Record]]
    is_document: bool
    """If true, each row is a line with its line end, and the output is the lines alone."""
    locate_errors: Callable[[], AbstractContextManager[None]] = nullcontext

    def read_records(self) -> Iterable[Record]:
        """The rows as models and patterns see them: lines have no line end and no BOM."""
        if not self.is_document:
            return self.read_rows()
        return (Record(_split_line(line.text)[1]) for line in self.read_rows())

    def restore_lines(self, results: Iterable[Record]) -> Iterator[Record]:
        """Put the BOM and the line ends of the document back around `results`."""
        for result, line in zip(results, self.read_rows(), strict=True):
            prefix, _, line_end = _split_line(line.text)
            yield Record(prefix + result.text + line_end)


@contextmanager
def open_input(
    reader: Reader, texts: list[str] | None, path: Path | None, *, may_be_document: bool
) -> Iterator[PredictInput]:
    """The arguments `texts`, the file `path`, or else standard input."""
    if texts and path:
        raise ConfigError("Give either TEXT or --input, not both.")
    if texts and texts != [STANDARD_STREAM]:
        if os.path.isfile(texts[0]):  # noqa: PTH113 (Path raises on a long text.)
            log.warning("%s is taken as a text. To read that file, put --input first.", texts[0])
        line_end = "\n" if may_be_document else ""
        records = [Record(decode_argument(text) + line_end) for text in texts]
        yield PredictInput(lambda: records, may_be_document)
        return
    if not texts and not path and sys.stdin.isatty():
        raise ConfigError("There is nothing to read. Give TEXT or --input FILE, or pipe texts in.")
    with reader.open(path or STANDARD_STREAM, "ignored") as source:
        with locate_errors(source):
            is_document = may_be_document and detect_format(source) in ("text", "inline")
        read_rows = partial(read_document_lines if is_document else read_records, source)
        yield PredictInput(read_rows, is_document, partial(locate_errors, source))


class InputScan:
    """What the validation pass learns about the rows."""

    def __init__(
        self, splitter: TurnSplitter | None, date_column: str | None, date_format: str | None
    ) -> None:
        self.row_count = 0
        self.columns: set[str] = set()
        self.has_turns = False
        self.digest = hashlib.sha256()
        self._splitter = splitter
        self._date_column = date_column
        self._date_format = date_format

    def scan_records(self, source: PredictInput, *, hash_fields: bool) -> Iterator[Record]:
        """Yield the records of `source`, checking each one's date."""
        for record in source.read_records():
            self.row_count += 1
            self.columns.update(record.fields)
            content = repr((record.text, record.fields)) if hash_fields else record.text
            self.digest.update(f"{len(content)}:{content}".encode(errors="surrogatepass"))
            if self._date_column:
                with source.locate_errors():
                    read_row_date(record.fields, self._date_column, self._date_format)
            if self._splitter and not self.has_turns:
                self.has_turns = len(self._splitter.split_turns(record.text)) > 1
            yield record


def check_excel_limits(
    source: PredictInput, records: Iterable[Record], kept_columns: Collection[str]
) -> Iterator[Record]:
    """Yield `records`, and raise at one that a sheet cannot hold.

    A trial write would be slow, and would put unmasked text in openpyxl's named temporary file.
    """
    for row_number, record in enumerate(records, start=2):
        cells = (v for k, v in record.fields.items() if not kept_columns or k in kept_columns)
        length = max(len(cell) for cell in (record.text, *cells) if isinstance(cell, str))
        if length > _EXCEL_MAX_CELL_LENGTH or row_number > _EXCEL_MAX_ROWS:
            with source.locate_errors():
                raise DataError(
                    f"Excel holds only {_EXCEL_MAX_ROWS:,} rows, and {_EXCEL_MAX_CELL_LENGTH:,} "
                    "characters in a cell. Write CSV or JSON Lines instead."
                )
        yield record


def _split_line(line: str) -> tuple[str, str, str]:
    """(BOM, content, line end)."""
    prefix = _BOM if line.startswith(_BOM) else ""
    content = line[len(prefix) :].rstrip("\r\n")
    return prefix, content, line[len(prefix) + len(content) :]
