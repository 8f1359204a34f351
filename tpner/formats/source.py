"""An input being read: its options, its lines, and the location that messages refer to."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from tpner.errors import DataError
from tpner.formats.diagnostics import AmbiguityError, Diagnostics
from tpner.text.decoding import detect_encoding, read_lines

log = logging.getLogger(__name__)

Labels = Literal["required", "optional", "partial", "ignored", "predicted"]
"""Which labels to read.

- required: a person's labels. Texts that a labelling tool marks as unlabelled are skipped.
- optional: the same, but the file may have no labels.
- partial: like optional, but every text is kept.
- ignored: none. Labels pass through as fields.
- predicted: a system's output, in preference to a person's. Broken tag sequences are not repaired.
"""
OffsetUnit = Literal["code-points", "utf-16", "crlf-as-one", "tokens"]
SpanEnd = Literal["exclusive", "inclusive"]

SAMPLE_SIZE = 200
"""Number of lines or rows from which a layout is detected."""
HUB_PREFIX = "hf:"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What cannot always be detected. docs/formats.md describes each option."""

    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    tag_column: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    span_keys: str | None = None
    offsets: OffsetUnit | None = None
    span_end: SpanEnd | None = None
    tag_names: str | None = None
    skip_invalid: bool = False


@dataclass(kw_only=True)
class Source:
    """Parsers keep `line` current, so that errors and warnings need no location argument."""

    path: Path
    name: str
    options: ReadOptions
    labels: Labels
    line: int = 0
    unit: str = "line"
    is_table: bool = False
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def location(self) -> str:
        return f"{self.name}, {self.unit} {self.line}" if self.line else self.name

    @property
    def needs_labels(self) -> bool:
        return self.labels in ("required", "predicted")

    @cached_property
    def encoding(self) -> str:
        encoding = self.options.encoding or detect_encoding(self.path)
        if not self.options.encoding and not encoding.lower().startswith("utf"):
            self.log_info(f"Reading it as {encoding}; --encoding names another.")
        return encoding

    @cached_property
    def head(self) -> list[str]:
        """The first non-blank lines, without line terminators."""
        lines = list(islice(filter(str.strip, self.read_stripped_lines()), SAMPLE_SIZE))
        self.line = 0
        return lines

    def read_lines(self) -> Iterator[str]:
        self.line = number = 0
        try:
            for number, text in enumerate(read_lines(self.path, self.encoding), start=1):
                self.line = number
                yield text
        except DataError:
            self.line = number + 1
            raise

    def read_stripped_lines(self) -> Iterator[str]:
        return (line.rstrip("\r\n") for line in self.read_lines())

    def scan[T](self, read: Callable[[Source], Iterable[T]]) -> Iterator[T]:
        """Make a separate, silent pass for evidence. The main pass reports any error."""
        other = copy(self)
        other.diagnostics = Diagnostics(is_silent=True)
        with suppress(DataError):
            yield from read(other)

    def peek[T](self, items: Iterable[T]) -> tuple[list[T], Iterator[T]]:
        """Return the first items, and an iterator over all that keeps `line` current."""
        rest = iter(items)
        head = [(self.line, item) for item in islice(rest, SAMPLE_SIZE)]
        self.line = head[0][0] if head else 0

        def replay_head() -> Iterator[T]:
            for self.line, item in head:
                yield item

        return [item for _, item in head], chain(replay_head(), rest)

    def log_info(self, message: str) -> None:
        """Say how the file was interpreted, on the first pass only."""
        if not self.diagnostics.is_silent:
            log.info("%s: %s", self.name, message)

    def count_warning(self, message: str, count: int = 1) -> None:
        """Count something that was repaired or skipped."""
        if message not in self.diagnostics.first_locations:
            self.diagnostics.first_locations[message] = self.location
        self.diagnostics.warning_counts[message] += count

    def reject_row(self, error: DataError | str) -> None:
        """Record that the current row is invalid. The caller continues with the next one."""
        if isinstance(error, AmbiguityError):
            raise error
        self.diagnostics.add_error((self.name, self.line), f"{self.location}: {error}")
