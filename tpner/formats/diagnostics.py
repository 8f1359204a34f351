"""Warnings and invalid rows, collected over one pass through a file and reported together."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from tpner.errors import DataError

log = logging.getLogger(__name__)

_MAX_REPORTED = 20
_MAX_STORED = 1000


class AmbiguityError(DataError):
    """Two readings fit the file. It stops the reader, even with --skip-invalid."""


@dataclass
class Diagnostics:
    is_silent: bool = False
    error_count: int = 0
    warning_counts: Counter[str] = field(default_factory=Counter)
    first_locations: dict[str, str] = field(default_factory=dict)
    _errors: list[tuple[tuple[str, int], str]] = field(default_factory=list)

    @property
    def has_omissions(self) -> bool:
        """Whether a warning reports a part of the file that no record holds."""
        return any(message.endswith("skipped") for message in self.warning_counts)

    def add_error(self, order: tuple[str, int], message: str) -> None:
        self.error_count += 1
        if self.error_count <= _MAX_STORED:
            self._errors.append((order, message))

    def format_errors(self, summary: str) -> str:
        """List the first errors in file order, below `summary`."""
        lines = [message for _, message in sorted(self._errors)[:_MAX_REPORTED]]
        if self.error_count > _MAX_REPORTED:
            lines.append(f"... and {self.error_count - _MAX_REPORTED} more.")
        return "\n".join([summary, *lines])

    def report(self, *, skip_invalid: bool) -> None:
        """Log the warnings. Raise for invalid rows, unless `skip_invalid` is true."""
        invalid = f"{self.error_count} invalid row{'s' * (self.error_count > 1)}"
        if self.error_count and not skip_invalid:
            raise DataError(self.format_errors(f"Found {invalid}, which --skip-invalid skips:"))
        if not self.is_silent:
            for message, count in self.warning_counts.items():
                log.warning("%s: %d, first in %s.", message, count, self.first_locations[message])
            if self.error_count:
                log.warning("%s", self.format_errors(f"Skipped {invalid}:"))
        self.is_silent = True
