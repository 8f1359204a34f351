"""The results directory. Commands only ever add cells and plans to it, so several can share one."""

import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import tpner
from tpner.atomic import stage_directory, stage_file
from tpner.config import Config, read_json, write_json
from tpner.errors import ConfigError, DataError
from tpner.experiments.cell import Cell
from tpner.experiments.digest import compute_digest
from tpner.experiments.recipe import Shots
from tpner.experiments.runners import OwnRunner
from tpner.formats import write
from tpner.records import Record

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_METADATA_FILE = "fewshot.json"


class Entry(Config):
    """A position in the tables, and the name of its cell."""

    name: str
    k: Shots
    seed: int
    fold: int | None
    cell: str
    method_key: str
    trial_key: str
    exam_key: str
    """`Study.test_key`, under its name in format 1."""
    pool_key: str | None
    """None for a ready-made sample."""
    notes: list[str]

    @property
    def title(self) -> str:
        fold = f", fold {self.fold}" if self.fold else ""
        return f"{self.name}, k = {self.k}, seed {self.seed}{fold}"

    def is_comparable(self, other: Entry) -> bool:
        """Whether one table may hold both: equal data, and equal settings under one name."""
        same_draw = (self.k, self.seed, self.fold) == (other.k, other.seed, other.fold)
        needs_one_pool = self.k == other.k or None not in (self.pool_key, other.pool_key)
        return (
            self.exam_key == other.exam_key
            and (self.pool_key == other.pool_key or not needs_one_pool)
            and (self.trial_key == other.trial_key or not same_draw)
            and (self.method_key == other.method_key or self.name != other.name)
        )


class Plan(Config):
    """The entries that one command requested."""

    started: float
    entries: list[Entry]


class Store:
    def __init__(self, directory: Path) -> None:
        """Reject a non-empty directory that holds no results. Nothing is written yet."""
        self.directory = directory
        if not directory.exists() or (directory.is_dir() and not any(directory.glob("[!.]*"))):
            return
        metadata = (
            read_json(directory / _METADATA_FILE)
            if (directory / _METADATA_FILE).is_file()
            else None
        )
        if not isinstance(metadata, dict) or "format_version" not in metadata:
            raise DataError(
                f"{directory} exists and is not a results directory. Choose a new --out."
            )
        if metadata["format_version"] != FORMAT_VERSION:
            raise DataError(
                f"{directory} is in format {metadata['format_version']}, and this tpner reads "
                f"format {FORMAT_VERSION}. Upgrade tpner, or choose a new --out."
            )

    def get_cell_name(self, method_key: str, trial_key: str, *, curve: bool) -> str:
        """A cell with a curve also serves a command that requests none."""
        plain = compute_digest(method_key, trial_key)
        return f"{plain}-curve" if curve or self.read_cell(f"{plain}-curve") else plain

    def read_cell(self, name: str) -> Cell | None:
        """Return None for a cell that is unfinished or damaged."""
        path = self.directory / "cells" / name / "cell.json"
        if not (path.is_file() and path.with_name("predictions.jsonl").is_file()):
            return None
        try:
            return Cell.parse(read_json(path), source=path)
        except ConfigError, DataError:
            return None

    def write_cell(
        self, name: str, cell: Cell, sample: Iterable[Record], predicted: Iterable[Record]
    ) -> None:
        cell_directory = self.directory / "cells" / name
        with stage_directory(cell_directory, cell_directory.iterdir) as staged_path:
            write_json(staged_path / "cell.json", cell.model_dump(mode="json"))
            write(sample, staged_path / "train.jsonl")
            write(predicted, staged_path / "predictions.jsonl")

    def write_plan(self, entries: list[Entry]) -> None:
        plan = Plan(started=time.time(), entries=entries).model_dump(mode="json")
        self.write_json(_METADATA_FILE, {"format_version": FORMAT_VERSION})
        self.write_json(f"plans/{compute_digest(plan['entries'])}.json", plan)

    def write_json(self, name: str, value: object) -> None:
        with stage_file(self.directory / name, overwrite=True) as staged_path:
            write_json(staged_path, value)

    def write_text(self, name: str, text: str) -> None:
        with stage_file(self.directory / name, overwrite=True) as staged_path:
            staged_path.write_text(text, encoding="utf-8")

    def collect_finished(self, requested: Sequence[Entry]) -> list[tuple[Entry, Cell]]:
        """Return the finished cells of `requested`, and comparable cells of other commands.

        Among the others the latest takes precedence. The order is that of the first request.
        """
        paths = self.directory.glob(f"plans/{'[0-9a-f]' * 16}.json")
        plans = [Plan.parse(read_json(path), source=path) for path in paths]
        history = [e for plan in sorted(plans, key=lambda p: p.started) for e in plan.entries]
        cells = {name: self.read_cell(name) for name in {e.cell for e in [*requested, *history]}}
        history = [_qualify_name(entry, cells[entry.cell]) for entry in history]
        kept: dict[str, tuple[Entry, Cell]] = {}
        excluded = set()
        for entry in [*requested, *reversed(history)]:
            if cell := cells[entry.cell]:
                if all(entry.is_comparable(other) for other, _ in kept.values()):
                    kept.setdefault(entry.title, (entry, cell))
                else:
                    excluded.add(entry.cell)
        if excluded := excluded - {entry.cell for entry, _ in kept.values()}:
            log.info(
                "The tables leave out %d earlier cells, whose data or settings differ. "
                "Their own command brings them back without training.",
                len(excluded),
            )
        titles = dict.fromkeys(entry.title for entry in history)
        return [kept[title] for title in titles if title in kept]


def _qualify_name(entry: Entry, cell: Cell | None) -> Entry:
    """Append the version to a built-in method of another release, which may be another model."""
    if cell is None or cell.method == OwnRunner.method:
        return entry
    if (version := cell.versions.get("tpner", "unknown")) == tpner.__version__:
        return entry
    return entry.model_copy(update={"name": f"{entry.name} (tpner {version})"})
