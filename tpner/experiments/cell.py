"""A cell: one method trained on one sample, timed and scored."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import tpner
from tpner.config import Config
from tpner.errors import DataError
from tpner.evaluation.metrics import score
from tpner.experiments.runners import BuiltInRunner, MethodRunner, Predictor
from tpner.experiments.trials import Trial
from tpner.records import Record
from tpner.settings import NetworkSettings

_LIBRARIES = "torch transformers accelerate onnxruntime scikit-learn jieba"


@dataclass
class Duration:
    wall: float = 0.0
    cpu: float = 0.0
    """Of all this process's threads."""

    @contextmanager
    def measure(self, sign: int = 1) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.wall += sign * (time.perf_counter() - wall)
        self.cpu += sign * (time.process_time() - cpu)


class Cell(Config):
    method: str
    settings: dict[str, Any]
    seed: int
    rows: list[int]
    """The training records' row numbers in their file, from 1."""
    counts: dict[str, dict[str, int]]
    dev_texts: int
    dev_entities: int
    shared_texts: dict[str, int]
    scores: dict[str, Any]
    curve: list[tuple[float, float]]
    """Seconds of training, and test F1."""
    training: Duration
    prediction: Duration
    device: str | None
    versions: dict[str, str]


class LabelsRequiredError(DataError):
    """A method cannot be trained at k = 0."""


def run_cell(
    runner: MethodRunner,
    trial: Trial,
    *,
    curve: bool,
    progress: bool,
    on_epoch_end: Callable[[], None],
) -> tuple[Cell, Sequence[Record]]:
    """Return the cell and its predictions. `on_epoch_end` is called after each epoch."""
    training, prediction = Duration(), Duration()
    points = []

    def predict_test_texts(predict: Predictor) -> list[Record]:
        records = list(predict([record.text for record in trial.test]))
        if not all(isinstance(record, Record) for record in records):
            raise DataError(f"Method {runner.name!r} must predict a tpner.Record for each text.")
        return records

    def on_epoch(predict: Predictor, seconds: float) -> None:
        with training.measure(-1):
            if curve:
                points.append((seconds, score(predict_test_texts(predict), trial.test).overall.f1))
            on_epoch_end()

    with training.measure():
        try:
            predict = runner.fit(trial, on_epoch, progress=progress)
        except DataError as error:
            if trial.train:
                raise
            raise LabelsRequiredError(str(error)) from error
    with prediction.measure():
        predicted = predict_test_texts(predict)
    scores = score(predicted, trial.test).to_dict()
    for key in "unreachable", "trained_on":  # Only `evaluate` computes them.
        del scores[key]
    if curve and not points:  # A method with no epochs has one point, at its end.
        points.append((training.wall, scores["f1"]))
    cell = Cell(
        method=runner.method,
        settings=runner.settings,
        seed=trial.seed,
        rows=trial.rows,
        counts=trial.counts,
        dev_texts=len(trial.dev),
        dev_entities=sum(len(record.entities) for record in trial.dev),
        shared_texts=trial.shared_texts,
        scores=scores,
        curve=points,
        training=training,
        prediction=prediction,
        device=_describe_device(runner),
        versions=_collect_versions(),
    )
    return cell, predicted


def _describe_device(runner: MethodRunner) -> str | None:
    if not isinstance(runner, BuiltInRunner):
        return None
    if not isinstance(runner.method_settings, NetworkSettings):
        return "cpu"
    from tpner.nn.device import select_device

    return str(select_device(runner.device))


def _collect_versions() -> dict[str, str]:
    versions = {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "tpner": tpner.__version__,
    }
    for library in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
