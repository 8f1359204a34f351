"""Durable storage of a labelling session.

The output file holds the accepted texts and nothing else. A session file beside it holds the
types, the skipped texts and the first suggestions. Each change rewrites them atomically.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from pydantic import Field

from tpner.atomic import check_output_file, stage_file
from tpner.config import Config, read_json
from tpner.errors import ConfigError, DataError
from tpner.formats import Reader, writer
from tpner.records import Record

SpanKey = tuple[int, int, str]


class SessionState(Config):
    types: dict[str, str] = Field(default_factory=dict)
    """Type ids by name, in the page's order. An id is the type's original name, unless taken."""
    removed_types: tuple[str, ...] = ()
    """Type ids, which a restart with the same options must not add again."""
    skipped: tuple[str, ...] = ()
    suggestions: dict[str, tuple[SpanKey, ...]] = Field(default_factory=dict)
    """By text id, what was suggested before the first correction."""


def compute_text_id(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


class LabelStore:
    """Holds an exclusive lock on `path` until `close`. It is not thread-safe.

    Attributes:
        records: The accepted texts by id, in the file's order. It is replaced, never mutated.
        version: Increases whenever `records` or the types change.
    """

    def __init__(self, path: Path, initial_types: Sequence[str] = ()) -> None:
        if path.suffix.lower() != ".jsonl" or writer.is_stream(path):
            raise ConfigError(
                f"--output must be a .jsonl file, got {path}. `tpner convert` turns it into "
                "other formats."
            )
        check_output_file(path, overwrite=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self._session_path = path, path.with_suffix(".session.json")
        target = path.resolve()
        self._lock = FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
        self.records: Mapping[str, Record] = {}
        self.state = SessionState()
        self.version = 0
        self._file_signature: tuple[int, int] | None = None
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise DataError(
                f"Another `tpner label` is writing {path}. Use its page, or another --output."
            ) from None
        try:
            if path.exists() and self._session_path.exists():
                values = read_json(self._session_path)
                self.state = SessionState.parse(values, source=self._session_path)
            known = {*self.state.types.values(), *self.state.removed_types}
            self.state = _include_types(self.state, [n for n in initial_types if n not in known])
            self.reload_if_modified()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    def reload_if_modified(self) -> None:
        """Take in changes that another program made to the output file."""
        signature = self._read_signature()
        if signature is None or signature == self._file_signature:
            return
        records = _read_labels(self.path)
        self.records, self._file_signature = records, signature
        labels = {label for record in records.values() for label in record.annotated_labels or ()}
        self.state = _include_types(self.state, sorted(labels))
        self.version += 1

    def put_text(
        self,
        text_id: str,
        record: Record | None,
        *,
        is_skipped: bool = False,
        suggestions: Sequence[SpanKey] | None = None,
    ) -> None:
        """Accept `record`, or with None remove the text from the output."""
        records = dict(self.records)
        if record is None:
            records.pop(text_id, None)
        else:
            records[text_id] = record
        skipped = [other for other in self.state.skipped if other != text_id]
        history = dict(self.state.suggestions)
        if suggestions is not None:
            history.setdefault(text_id, tuple(suggestions))
        changes = {"skipped": (*skipped, *[text_id] * is_skipped), "suggestions": history}
        is_changed = record is not None or text_id in self.records
        self._commit(records if is_changed else None, self.state.model_copy(update=changes))

    def add_type(self, name: str) -> None:
        self._commit(None, _include_types(self.state, [name]))
        self.version += 1

    def rename_type(self, name: str, new_name: str | None) -> None:
        """Rename a type everywhere, or with None remove a type that has no mention."""

        def rename(label: str) -> str:
            return new_name or "" if label == name else label

        records = {
            text_id: replace(
                record,
                entities=tuple(replace(e, label=rename(e.label)) for e in record.entities),
                annotated_labels=frozenset(map(rename, record.annotated_labels or ())) - {""},
            )
            for text_id, record in self.records.items()
        }
        state = self.state
        removed = () if new_name else (state.types[name],)
        changes = {
            "types": {rename(k): type_id for k, type_id in state.types.items() if rename(k)},
            "removed_types": (*state.removed_types, *removed),
            "suggestions": {
                text_id: tuple((start, end, rename(k)) for start, end, k in spans if rename(k))
                for text_id, spans in state.suggestions.items()
            },
        }
        self._commit(records, state.model_copy(update=changes))

    def _commit(self, records: Mapping[str, Record] | None, state: SessionState) -> None:
        """Memory changes only after the disk has. With `records` None, they are unchanged."""
        if records is not None or not self.path.exists():
            records = self.records if records is None else records
            with _open_durably(self.path) as file:
                writer.write_records(file, records.values(), "jsonl", per_entity=False)
            self.records, self._file_signature = records, self._read_signature()
            self.version += 1
        with _open_durably(self._session_path) as file:
            file.write(state.model_dump_json().encode())
        self.state = state

    def _read_signature(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _include_types(state: SessionState, names: Sequence[str]) -> SessionState:
    types = dict(state.types)
    for name in names:
        type_id = name
        while type_id in types.values():
            type_id += "'"
        types.setdefault(name, type_id)
    return state.model_copy(update={"types": types})


def _read_labels(path: Path) -> dict[str, Record]:
    """Read an output file, unless rewriting it would lose rows or make predictions gold."""
    row_count = sum(bool(line.strip()) for line in path.read_bytes().splitlines())
    rows = Reader(format="json").read(path) if row_count else []
    entities = [entity for row in rows for entity in row.entities]
    if len(rows) != row_count or any(entity.score is not None for entity in entities):
        raise DataError(
            f"{path} holds predictions or rows that are not accepted labels. Give it as TEXTS, "
            "with a new --output."
        )
    file_labels = frozenset(entity.label for entity in entities)
    records: dict[str, Record] = {}
    for index, row in enumerate(rows):
        labels = file_labels if row.annotated_labels is None else row.annotated_labels
        text_id = compute_text_id(row.text)
        records[f"{text_id}-{index}" if text_id in records else text_id] = replace(
            row, annotated_labels=labels | {entity.label for entity in row.entities}
        )
    return records


@contextmanager
def _open_durably(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` atomically, and flush the file and its directory entry to the disk."""
    with stage_file(path, overwrite=True) as draft, draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":
        descriptor = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
