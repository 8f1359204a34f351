"""Content digests, the cache keys of finished cells."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from tpner.records import Record


def compute_digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def digest_records(records: Iterable[Record]) -> str:
    """Hash texts, entities and annotated labels. No method sees a row's other fields."""
    rows: list[list[object]] = []
    for record in records:
        rows.append([record.text, [entity.key for entity in record.entities]])
        if record.annotated_labels is not None:
            rows[-1].append(sorted(record.annotated_labels))
    return compute_digest(rows)


def digest_directory(directory: Path) -> str:
    contents = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            name = path.relative_to(directory).as_posix()
            contents[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return compute_digest(contents)
