"""The entry point for writing: the name selects the format, and a file appears when complete."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from tpner.atomic import check_output_file, stage_file
from tpner.errors import ConfigError
from tpner.formats import registry
from tpner.formats.layouts.tables import write_marked_table as write_marked_table
from tpner.formats.layouts.tables import write_tables as write_tables
from tpner.formats.output import WriteOptions, write_lines
from tpner.formats.reader import STANDARD_STREAM
from tpner.records import Record

TABLES = ("csv", "tsv", "xlsx")
FORMATS = tuple(name for name, entry in registry.FORMATS.items() if entry.writer)
# spaCy's own .spacy files are binary, so that suffix selects nothing.
_SUFFIX_FORMATS = {"": "jsonl", ".txt": "inline", ".md": "inline", ".spacy": None}


def _find_suffix_format(path: Path) -> str | None:
    return _SUFFIX_FORMATS.get(path.suffix.lower(), registry.find_format(path.suffix))


def resolve_output_format(
    path: Path, requested: str | None = None, *, per_entity: bool = False
) -> str:
    name = requested.lower() if requested else _find_suffix_format(path)
    if name not in FORMATS:
        cause = f"Unknown format {requested!r}" if requested else f"{path} has no known suffix"
        raise ConfigError(f"{cause}. Give --to, one of: {', '.join(FORMATS)}.")
    if per_entity and name not in ("jsonl", *TABLES):
        raise ConfigError(f"--per-entity needs CSV, TSV, xlsx or JSON Lines, got {name}.")
    return str(name)


def is_structured(path: Path) -> bool:
    """Whether the suffix selects a format other than lines of text."""
    return bool(path.suffix) and _find_suffix_format(path) in set(FORMATS) - {"inline"}


def is_stream(path: Path) -> bool:
    """Whether `path` is standard output, a pipe or a device, which is never replaced."""
    return str(path) == STANDARD_STREAM or path.is_fifo() or path.is_char_device()


def write(
    records: Iterable[Record],
    path: str | PathLike[str],
    *,
    format: str | None = None,
    per_entity: bool = False,
    overwrite: bool = False,
) -> None:
    """Write `records` one by one. The path `-` is standard output."""
    name = resolve_output_format(Path(path), format, per_entity=per_entity)
    with open_output(Path(path), overwrite=overwrite) as file:
        write_records(file, records, name, per_entity=per_entity)


@contextmanager
def open_output(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    if str(path) == STANDARD_STREAM:
        yield sys.stdout.buffer
        return
    check_output_file(path, overwrite=overwrite)
    if is_stream(path):
        with path.open("wb") as file:
            yield file
    else:
        with stage_file(path, overwrite=overwrite) as draft, draft.open("wb") as file:
            yield file


def write_verbatim(file: BinaryIO, records: Iterable[Record]) -> None:
    write_lines(file, (record.text for record in records))


def write_records(
    file: BinaryIO,
    records: Iterable[Record],
    name: str,
    *,
    per_entity: bool = False,
    predicted: bool = False,
) -> None:
    """Write in the format `name`. `predicted` marks a model's output, which is not gold."""
    write_format = registry.load_function(str(registry.FORMATS[name].writer))
    write_format(file, records, WriteOptions(name, per_entity, predicted))
