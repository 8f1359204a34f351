"""Cells aggregated into means and spreads: one row for each method and k."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any

from tpner.experiments.cell import Cell
from tpner.experiments.recipe import Shots, get_sort_key
from tpner.experiments.store import FORMAT_VERSION, Entry


@dataclass(frozen=True)
class Spread:
    """Over seeds and folds. `std` is the sample standard deviation, so one value has none."""

    mean: float
    std: float | None
    values: tuple[float, ...]

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Spread:
        sample = tuple(values)
        return cls(fmean(sample), stdev(sample) if len(sample) > 1 else None, sample)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One method at one k. Scores are between 0 and 1."""

    name: str
    k: Shots
    cells: list[dict[str, Any]]
    """Each cell's seed, fold and directory (key `folder`), in the order of `Spread.values`."""
    precision: Spread
    recall: Spread
    f1: Spread
    boundary_f1: Spread
    type_accuracy: Spread | None
    """Over the cells that found any boundary."""
    per_type: dict[str, Spread]
    """F1, over the cells whose test texts mention the type."""
    training_seconds: Spread
    training_cpu_seconds: Spread
    prediction_seconds: Spread
    prediction_cpu_seconds: Spread
    curves: list[list[tuple[float, float]]]


@dataclass(frozen=True)
class Results:
    rows: list[Row]
    notes: list[str]
    """Caveats on the data and on missing rows."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(row.name for row in self.rows))

    @property
    def ks(self) -> list[Shots]:
        return sorted({row.k for row in self.rows}, key=get_sort_key)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def summarize_cells(finished: Sequence[tuple[Entry, Cell]]) -> Results:
    groups = defaultdict(list)
    for entry, cell in finished:
        groups[entry.name, entry.k].append((entry, cell))
    names = [entry.name for entry, _ in finished]
    order = sorted(groups, key=lambda key: (get_sort_key(key[1]), names.index(key[0])))
    rows = [
        _summarize_row(sorted(groups[key], key=lambda x: (x[0].seed, x[0].fold or 0)))
        for key in order
    ]
    return Results(rows, list(dict.fromkeys(n for entry, _ in finished for n in entry.notes)))


def _summarize_row(group: Sequence[tuple[Entry, Cell]]) -> Row:
    cells = [cell for _, cell in group]
    scores = [cell.scores for cell in cells]
    per_type = defaultdict(list)
    for score in scores:
        for label, counts in score["per_type"].items():
            if counts["gold"]:
                per_type[label].append(counts["f1"])
    accuracies = [score["type_accuracy"] for score in scores if score["type_accuracy"] is not None]
    return Row(
        name=group[0][0].name,
        k=group[0][0].k,
        cells=[{"seed": e.seed, "fold": e.fold, "folder": f"cells/{e.cell}"} for e, _ in group],
        precision=Spread.from_values(score["precision"] for score in scores),
        recall=Spread.from_values(score["recall"] for score in scores),
        f1=Spread.from_values(score["f1"] for score in scores),
        boundary_f1=Spread.from_values(score["boundary"]["f1"] for score in scores),
        type_accuracy=Spread.from_values(accuracies) if accuracies else None,
        per_type={label: Spread.from_values(per_type[label]) for label in sorted(per_type)},
        training_seconds=Spread.from_values(cell.training.wall for cell in cells),
        training_cpu_seconds=Spread.from_values(cell.training.cpu for cell in cells),
        prediction_seconds=Spread.from_values(cell.prediction.wall for cell in cells),
        prediction_cpu_seconds=Spread.from_values(cell.prediction.cpu for cell in cells),
        curves=[cell.curve for cell in cells if cell.curve],
    )
