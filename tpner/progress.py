"""Progress bars, on stderr."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_CONSOLE = Console(stderr=True)


def create_progress_bar(*, shown: bool = True) -> Progress:
    """Bars share one console, so one may run inside another. Only a terminal shows them."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=_CONSOLE,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and _CONSOLE.is_terminal),
    )
