"""A comparison's progress and remaining time, as plain lines on stderr."""

import time
from collections.abc import Iterable
from statistics import fmean

from tpner.experiments.cell import Cell
from tpner.experiments.store import Entry
from tpner.progress import create_progress_bar

_STATUS_INTERVAL_SECONDS = 30


class ProgressReporter:
    def __init__(self, pending: Iterable[Entry], *, shown: bool) -> None:
        self._pending = list(pending)
        self._total = len(self._pending)
        self._completed: list[tuple[Entry, float]] = []
        self._shown = shown
        self._epoch = self._epochs = 0
        self._started = self._last_printed = 0.0

    def start_cell(self, epochs: int | None) -> None:
        """Report the start of the next pending cell."""
        self._epoch, self._epochs = 0, epochs or 0
        self._started = time.monotonic()
        self._print_status("training", estimate_remaining_seconds(self._pending, self._completed))

    def on_epoch_end(self) -> None:
        """Extrapolate the running cell's duration from its finished epochs."""
        self._epoch += 1
        now = time.monotonic()
        is_due = self._epoch == 1 or now - self._last_printed >= _STATUS_INTERVAL_SECONDS
        if is_due and self._epoch < self._epochs:
            elapsed = now - self._started
            cell_seconds = elapsed * self._epochs / self._epoch
            running, *later = self._pending
            later_seconds = (
                estimate_remaining_seconds(later, [*self._completed, (running, cell_seconds)]) or 0
            )
            self._print_status(
                f"epoch {self._epoch} of {self._epochs}", cell_seconds - elapsed + later_seconds
            )

    def finish_cell(self, cell: Cell | None) -> None:
        """`cell` is None if the method could not be trained."""
        seconds = time.monotonic() - self._started
        status = "skipped" if cell is None else f"F1 {100 * cell.scores['f1']:.1f}"
        self._print_status(f"{status} in {_format_duration(seconds)}", None)
        self._completed.append((self._pending.pop(0), seconds))

    def _print_status(self, status: str, remaining_seconds: float | None) -> None:
        self._last_printed = time.monotonic()
        line = f"[{len(self._completed) + 1}/{self._total}] {self._pending[0].title}: {status}"
        if remaining_seconds is not None:
            line += f", about {_format_duration(remaining_seconds)} left in all"
        if self._shown:  # The bars' console prints above a running bar, not through it.
            create_progress_bar().console.out(line, highlight=False)


def estimate_remaining_seconds(
    pending: Iterable[Entry], completed: list[tuple[Entry, float]]
) -> float | None:
    """Estimate each pending cell from the completed cells with its name and k, if any."""
    if not completed:
        return None
    total = 0.0
    for entry in pending:
        same_name = [(other, seconds) for other, seconds in completed if other.name == entry.name]
        same_k = [(other, seconds) for other, seconds in same_name if other.k == entry.k]
        total += fmean(seconds for _, seconds in same_k or same_name or completed)
    return total


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
