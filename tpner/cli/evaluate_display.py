"""Scores and comparisons on a terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tpner.cli.display import escape_control_characters, show_record
from tpner.evaluation.comparison import Comparison
from tpner.evaluation.metrics import Counts, Scores

_MAX_CHANGES_SHOWN = 10


def show_scores(console: Console, scores: Scores) -> None:
    table = Table("Type", box=None)
    for heading in "Precision", "Recall", "F1", "Entities":
        table.add_column(heading, justify="right")

    def add_row(name: str, counts: Counts, style: str = "") -> None:
        cells = (f"{100 * ratio:.1f}" for ratio in (counts.precision, counts.recall, counts.f1))
        table.add_row(Text(escape_control_characters(name)), *cells, str(counts.gold), style=style)

    for label, counts in scores.per_type.items():
        add_row(label, counts)
    add_row("All types", scores.overall, "bold")
    add_row("Boundaries only", scores.boundary)
    console.print(table)
    if scores.type_accuracy is not None:
        console.print(f"Type accuracy where boundaries are right: {scores.type_accuracy:.1%}")
    if scores.false_hit_rate is not None:
        console.print(
            f"False hits in texts with no entity: {scores.false_hit_texts} of "
            f"{scores.entity_free_texts} ({scores.false_hit_rate:.1%})"
        )
    if scores.nested_pairs:
        console.print(
            f"Nested pairs with both entities found: {scores.nested_pairs_found} of "
            f"{scores.nested_pairs} ({scores.nested_pairs_found / scores.nested_pairs:.1%})"
        )
    if scores.calibration_error is not None:
        console.print(f"Calibration error of the scores: {scores.calibration_error:.3f}")
    if scores.unreachable:
        console.print(
            f"Entities wider than the model's span limit, counted as misses: {scores.unreachable}"
        )


def show_comparison(console: Console, comparison: Comparison) -> None:
    low, high = (100 * bound for bound in comparison.interval)
    console.print(
        f"\nF1 against the other model's {100 * comparison.theirs.overall.f1:.1f}: "
        f"{100 * comparison.difference:+.1f}, with a 95% interval of {low:+.1f} to {high:+.1f}."
        + (" The difference is not significant." if low <= 0 <= high else "")
    )
    for name, changes in ("Fixed", comparison.fixed), ("Newly broken", comparison.broken):
        is_truncated = len(changes) > _MAX_CHANGES_SHOWN
        note = f" (the first {_MAX_CHANGES_SHOWN}; --json has all)" if is_truncated else ""
        console.print(f"\n{name} texts: {len(changes)}{note}", style="bold")
        for change in changes[:_MAX_CHANGES_SHOWN]:
            show_record(console, change.theirs, f"{change.row:>5} other  ")
            show_record(console, change.ours, "      model  ")
