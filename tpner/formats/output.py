"""What the writers share: text streams, a disk buffer, and reports of what a format cannot hold."""

import io
import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple, Self, TextIO

from tpner.errors import DataError
from tpner.formats.diagnostics import Diagnostics
from tpner.formats.fields import ANNOTATED_LABELS, format_keys, to_json
from tpner.records import Entity, Record

log = logging.getLogger(__name__)

_BATCH_SIZE = 1000


class WriteOptions(NamedTuple):
    format: str
    per_entity: bool = False
    predicted: bool = False
    """Whether the records are a model's output, even those without entities."""


class Spool[T]:
    """An append-only sequence in an anonymous file, for output that depends on every row."""

    def __enter__(self) -> Self:
        self._file, self._batch = tempfile.TemporaryFile(), list[T]()
        self._batch_count = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, item: T) -> None:
        self._batch.append(item)
        if len(self._batch) == _BATCH_SIZE:
            pickle.dump(self._batch, self._file)
            self._batch, self._batch_count = [], self._batch_count + 1

    def __len__(self) -> int:
        return self._batch_count * _BATCH_SIZE + len(self._batch)

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._batch_count):
            yield from pickle.load(self._file)
        yield from self._batch


@contextmanager
def open_text(file: BinaryIO) -> Iterator[TextIO]:
    """A lone surrogate, which UTF-8 cannot encode, is written as its JSON escape."""
    text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
    try:
        yield text
    finally:
        text.detach()


def write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    with open_text(file) as out:
        out.writelines(lines)


def write_json_lines(file: BinaryIO, values: Iterable[Any]) -> None:
    write_lines(file, (f"{to_json(value)}\n" for value in values))


def write_json_array(file: BinaryIO, values: Iterable[Any]) -> None:
    with open_text(file) as out:
        out.write("[")
        out.writelines(f"{',' * (i > 0)}\n{to_json(value)}" for i, value in enumerate(values))
        out.write("\n]\n")


def report_dropped_fields(records: Iterable[Record], name: str) -> Iterator[Record]:
    """Pass `records` on, and then warn about the fields that the format `name` cannot hold."""
    dropped: set[str] = set()
    for record in records:
        dropped.update(key for key, value in record.fields.items() if value != record.text)
        if record.annotated_labels is not None:
            dropped.add(ANNOTATED_LABELS)
        yield record
    if dropped:
        log.warning("%s cannot hold the fields %s.", name, format_keys(sorted(dropped)))


def select_compatible(
    entities: Iterable[Entity], conflicts: Callable[[Entity, Entity], bool]
) -> tuple[list[Entity], list[Entity]]:
    """Split entities in reading order into those kept, and those that conflict with a kept one."""
    kept: list[Entity] = []
    dropped: list[Entity] = []
    enclosing: list[Entity] = []
    for entity in entities:
        enclosing = [other for other in enclosing if other.end > entity.start]
        if any(conflicts(other, entity) for other in enclosing):
            dropped.append(entity)
        else:
            kept.append(entity)
            enclosing.append(entity)
    return kept, dropped


def resolve_overlaps(
    records: Iterable[Record], name: str, conflicts: Callable[[Entity, Entity], bool]
) -> Iterator[Record]:
    """Drop overlapping predictions that the format `name` cannot hold. Refuse to drop labels."""
    errors, dropped_count = Diagnostics(), 0
    for number, record in enumerate(records, start=1):
        if len(record.entities) > 1:
            kept, dropped = select_compatible(record.entities, conflicts)
            dropped_count += len(dropped)
            for entity in dropped:
                if entity.score is None:
                    errors.add_error(("", number), f"Text {number}: {entity.text!r} overlaps.")
            record = replace(record, entities=tuple(kept)) if dropped else record
        if not errors.error_count:
            yield record
    if errors.error_count:
        summary = f"Overlapping entities, which {name} cannot hold: {errors.error_count}."
        raise DataError(errors.format_errors(f"{summary} Write JSON Lines, or --drop a type."))
    if dropped_count:
        log.warning("Overlapping entities, which %s cannot hold, omitted: %d.", name, dropped_count)
