"""The entry point for reading: it detects the format, and reports errors with their location."""

import codecs
import logging
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tpner.errors import DataError
from tpner.formats.detection import detect_format as detect_format
from tpner.formats.diagnostics import Diagnostics
from tpner.formats.fields import normalize_key
from tpner.formats.registry import FORMATS, load_function
from tpner.formats.source import HUB_PREFIX, Labels, ReadOptions, Source
from tpner.records import Record, check_length

log = logging.getLogger(__name__)

STANDARD_STREAM = "-"


@dataclass(frozen=True, kw_only=True)
class Reader(ReadOptions):
    """Reads any input with one set of options. The path `-` is standard input."""

    def read(self, path: str | PathLike[str], labels: Labels = "required") -> list[Record]:
        return list(self.stream(path, labels))

    def stream(self, path: str | PathLike[str], labels: Labels = "required") -> Iterator[Record]:
        with self.open(path, labels) as source:
            yield from read_records(source)

    def texts(self, path: str | PathLike[str]) -> list[str]:
        """Read raw texts that accompany labelled data. `format` applies only to that data."""
        records = replace(self, format=None).stream(path, "ignored")
        return [record.text for record in records if record.text.strip()]

    @contextmanager
    def open(self, path: str | PathLike[str], labels: Labels) -> Iterator[Source]:
        """Open a source that can be read repeatedly. A pipe is copied to a temporary file."""
        file, is_stdin = Path(path), str(path) == STANDARD_STREAM
        name = "standard input" if is_stdin else str(path)
        if not is_stdin and (file.is_file() or file.is_dir() or name.startswith(HUB_PREFIX)):
            yield Source(path=file, name=name, options=self, labels=labels)
            return
        if not is_stdin and not file.exists():
            raise DataError(f"{file} does not exist. Check the path.")
        with tempfile.TemporaryDirectory() as directory:
            copy = Path(directory, "input")
            with copy.open("wb") as out, sys.stdin.buffer if is_stdin else file.open("rb") as pipe:
                shutil.copyfileobj(pipe, out)
            yield Source(path=copy, name=name, options=self, labels=labels)


def read(path: str | PathLike[str], *, labelled: bool = True, **options: Any) -> list[Record]:
    """Read all records of a file. `options` are those of the commands, such as `text_column`."""
    return list(stream(path, labelled=labelled, **options))


def stream(path: str | PathLike[str], *, labelled: bool = True, **options: Any) -> Iterator[Record]:
    """Like `read`, one record at a time."""
    return Reader(**options).stream(path, "required" if labelled else "ignored")


def read_records(source: Source) -> Iterator[Record]:
    """Yield records up to the first invalid row, and validate the rest before raising."""
    diagnostics = source.diagnostics = Diagnostics(is_silent=source.diagnostics.is_silent)
    skip_invalid, is_ignored = source.options.skip_invalid, source.labels == "ignored"
    record_count, type_counts, type_locations = 0, Counter[str](), dict[str, str]()
    with locate_errors(source):
        name = detect_format(source)
        if is_ignored and name in ("conll", "inline", "boson", "peoples-daily"):
            source.log_info(f"Reading it as {name}; --format text reads each line unchanged.")
        for record in load_function(FORMATS[name].reader)(source):
            try:
                check_length(record.text)
            except DataError as error:
                source.reject_row(error)
                continue
            record_count += 1
            for entity in record.entities:
                if entity.label not in type_locations:
                    type_locations[entity.label] = source.location
                type_counts[entity.label] += 1
            if is_ignored and record.entities:
                labels = {"input_entities": record.to_dict()["entities"]}
                record = Record(record.text, (), {**record.fields, **labels})
            if skip_invalid or not diagnostics.error_count:
                yield record
    diagnostics.report(skip_invalid=skip_invalid)
    if source.needs_labels and not record_count:
        raise DataError(f"{source.name}: There is no labelled text in it.")
    if source.labels == "required" and not type_counts:
        log.warning("%s holds no entity at all.", source.name)
    if source.labels != "predicted" and not is_ignored:
        _warn_misspelt_types(type_counts, type_locations)


def _warn_misspelt_types(counts: Counter[str], locations: dict[str, str]) -> None:
    """Name each type that is a variant of a more frequent one, or is rare and resembles one."""
    from difflib import get_close_matches

    frequent: dict[str, str] = {}
    for label, count in counts.most_common():
        key = normalize_key(label).strip(".。")
        candidates = [other for other in frequent if counts[frequent[other]] >= 2 * count]
        one_edit = max(len(key) - 1.01, 1.99) / max(len(key), 2)
        similar = get_close_matches(key, candidates, n=1, cutoff=one_edit) if count <= 2 else []
        if nearest := frequent.get(key) or (similar and frequent[similar[0]]):
            log.warning(
                "%s: Is the type %r a misspelling of %r? If so, correct it, or merge the two with "
                "`tpner convert --rename`.",
                *(locations[label], label, nearest),
            )
        frequent.setdefault(key, label)


def read_document_lines(source: Source) -> Iterator[Record]:
    """Yield a record for each line with its terminator, so that the texts form the document."""
    with locate_errors(source):
        with source.path.open("rb") as file:
            prefix = "\ufeff" if file.read(3) == codecs.BOM_UTF8 else ""
        for line in source.read_lines():
            check_length(line)
            yield Record(prefix + line)
            prefix = ""


@contextmanager
def locate_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{source.location}: {error}") from error.__cause__
