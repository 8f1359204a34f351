"""Counters by (period, group, label, value), in constant memory.

They accumulate in a dictionary, which is flushed to a temporary SQLite database when it is full.
"""

import sqlite3
import weakref
from collections.abc import Iterator
from typing import Any

CountKey = tuple[str, str, str, str]
"""(period, group, label, value), with the empty string for None."""

_MAX_BUFFERED_KEYS = 50_000


class CountStore:
    def __init__(self) -> None:
        self._buffer: dict[CountKey, list[int]] = {}
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute(
            """CREATE TABLE counts (
                label TEXT, value TEXT, "group" TEXT, period TEXT, texts INTEGER, mentions INTEGER,
                PRIMARY KEY (label, value, "group", period)
            ) WITHOUT ROWID"""
        )

    def add_text(self, key: CountKey, mention_count: int) -> None:
        """Count one text that has `mention_count` mentions of `key`."""
        if counters := self._buffer.get(key):
            counters[0] += 1
            counters[1] += mention_count
        else:
            self._buffer[key] = [1, mention_count]
            if len(self._buffer) == _MAX_BUFFERED_KEYS:
                self._flush_buffer()

    def query_rows(self, sql: str, *parameters: object) -> Iterator[Any]:
        """Run `sql` on the table `counts`."""
        self._flush_buffer()
        return self._database.execute(sql, parameters)

    def _flush_buffer(self) -> None:
        with self._database:
            self._database.executemany(
                """INSERT INTO counts (period, "group", label, value, texts, mentions)
                VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET texts = texts + excluded.texts, mentions = mentions + excluded.mentions""",
                ((*key, *counters) for key, counters in self._buffer.items()),
            )
        self._buffer.clear()
