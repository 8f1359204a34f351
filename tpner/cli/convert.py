"""`tpner convert`"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tpner.atomic import check_not_input
from tpner.cli import file_options, options
from tpner.errors import ConfigError, DataError
from tpner.formats import Reader, write, writer
from tpner.formats.reader import detect_format, locate_errors, read_records
from tpner.formats.source import Source
from tpner.records import Record

log = logging.getLogger(__name__)

_LOSSLESS_FORMATS = ({"json", "jsonl"}, {"csv", "tsv"}, {"inline"})
"""Within each set, the output holds everything that was read."""


@file_options.add_reader_options
def convert(
    reader: Reader,
    input_path: Annotated[Path, typer.Argument(metavar="IN", help="File or directory; - to pipe.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="File to write; - to pipe.")],
    to: file_options.To = None,
    per_entity: file_options.PerEntity = False,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename a type. Types with one new name merge."),
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="TYPE", help="Remove a type.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Convert between file formats, and rename, merge or drop types."""
    new_labels = _parse_label_changes(rename or [], drop or [])
    name = writer.resolve_output_format(output_path, to, per_entity=per_entity)
    with reader.open(input_path, "optional") as source:
        records = _relabel_records(read_records(source), new_labels)
        try:
            check_not_input(output_path, file_options.list_input_files(input_path))
        except DataError:
            with locate_errors(source):
                names = {name, detect_format(source)}
            if per_entity or not any(names <= each for each in _LOSSLESS_FORMATS):
                raise
            records = _require_all_rows(records, source)
        write(records, output_path, format=name, per_entity=per_entity, overwrite=overwrite)


def _require_all_rows(records: Iterable[Record], source: Source) -> Iterator[Record]:
    """Raise after the last record, before the input is replaced, if any part of it was skipped."""
    yield from records
    diagnostics = source.diagnostics
    if diagnostics.error_count or diagnostics.has_omissions:
        raise DataError(f"Replacing {source.name} would lose what was skipped. Choose another OUT.")


def _parse_label_changes(renames: list[str], drops: list[str]) -> dict[str, str | None]:
    """Return each type's new name, or None to drop it."""
    new_labels: dict[str, str | None] = dict.fromkeys(map(options.decode_argument, drops))
    for pair in map(options.decode_argument, renames):
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new):
            raise ConfigError(f"--rename must be OLD=NEW, as in ns=LOC, got {pair!r}.")
        if new_labels.setdefault(old, new) != new:
            raise ConfigError(f"The type {old!r} is renamed or dropped twice. Name it once.")
    return new_labels


def _relabel_records(
    records: Iterable[Record], new_labels: Mapping[str, str | None]
) -> Iterator[Record]:
    """An unknown type is refused after the last record, which is before the output appears."""
    text_count, type_counts = 0, Counter[str]()
    for record in records:
        text_count += 1
        for entity in record.entities:
            type_counts[entity.label] += 1
        if new_labels:
            entities = {
                (entity.start, entity.end, label): replace(entity, label=label)
                for entity in record.entities
                if (label := new_labels.get(entity.label, entity.label))
            }
            labels = record.annotated_labels
            labels = labels and frozenset(filter(None, (new_labels.get(x, x) for x in labels)))
            record = replace(record, entities=tuple(entities.values()), annotated_labels=labels)
        yield record
    if unknown := sorted(new_labels.keys() - type_counts.keys()):
        from tpner.config import format_unknown_name

        raise ConfigError(format_unknown_name("type", unknown[0], type_counts))
    counts = text_count, type_counts.total(), len(type_counts)
    log.info("Read %d texts with %d entities of %d types.", *counts)
