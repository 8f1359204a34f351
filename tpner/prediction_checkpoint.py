"""A checkpoint of a long prediction, from which an interrupted run resumes.

Each line is `[index of the first row, [one JSON value for each row]]` and is appended in one
write. The indexes keep rows aligned after a torn line, and when two runs share the file.
"""

import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tpner.records import Entity, Explanation, Record, ScoredPrompt

log = logging.getLogger(__name__)

_FLUSH_INTERVAL_SECONDS = 1.0
_MAX_PENDING_ROWS = 1024


def compute_with_checkpoint[T](
    records: Iterable[Record],
    compute: Callable[[Iterable[Record]], Iterable[T]],
    path: Path,
    *,
    encode: Callable[[T], Any],
    decode: Callable[[Record, Any], T],
) -> Iterator[T]:
    """Yield `compute(records)`: first the rows stored in `path`, then new ones, which it appends.

    The name of `path` must identify both the records and the computation.
    """
    records = iter(records)
    row_count = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(0)
        for stored, record in zip(_read_rows(file), records, strict=False):
            yield decode(record, stored)
            row_count += 1
        if row_count:
            log.info("Resuming after the %d texts in %s.", row_count, path)
        pending: list[Any] = []
        deadline = time.monotonic() + _FLUSH_INTERVAL_SECONDS

        def flush_pending() -> None:
            nonlocal row_count, deadline
            # The leading line end terminates a line that a killed process left torn.
            os.write(file.fileno(), f"\n{json.dumps([row_count, pending])}\n".encode())
            row_count += len(pending)
            pending.clear()
            deadline = time.monotonic() + _FLUSH_INTERVAL_SECONDS

        try:
            for result in compute(records):
                pending.append(encode(result))
                if len(pending) == _MAX_PENDING_ROWS or time.monotonic() > deadline:
                    flush_pending()
                yield result
        finally:
            flush_pending()


def _read_rows(lines: Iterable[bytes]) -> Iterator[Any]:
    next_index = 0
    for line in lines:
        try:
            first_index, rows = json.loads(line)
        except ValueError:
            continue
        if first_index <= next_index < first_index + len(rows):
            yield from rows[next_index - first_index :]
            next_index = first_index + len(rows)


def encode_entities(record: Record) -> list[Any]:
    """Offsets, labels, scores and any explanations. Mentions and values are not stored."""
    return [
        (e.start, e.end, e.label, e.score, e.explanation and asdict(e.explanation))
        for e in record.entities
    ]


def decode_entities(encoded: list[Any]) -> list[Entity]:
    return [
        Entity(start, end, label, "", score, explanation and _decode_explanation(explanation))
        for start, end, label, score, explanation in encoded
    ]


def _decode_explanation(values: dict[str, Any]) -> Explanation:
    prompts = tuple(ScoredPrompt(**prompt) for prompt in values.pop("prompts"))
    return Explanation(**values, prompts=prompts)
