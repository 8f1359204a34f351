"""The methods of a comparison, built in or the user's own, behind one interface."""

import inspect
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tpner
from tpner.config import format_unknown_name, merge_tables
from tpner.errors import ConfigError, DataError
from tpner.experiments.digest import compute_digest, digest_directory
from tpner.experiments.recipe import Run
from tpner.experiments.trials import Trial
from tpner.records import Record
from tpner.registry import DEFAULT_METHOD, resolve_settings
from tpner.settings import NetworkSettings, Settings
from tpner.templates.schema import PartialSchema
from tpner.text.tokens import Language

STRONGEST_BASELINE = "bert-crf"
_WARM_UP_TEXT_COUNT = 2
_BACKBONE_SETTINGS = {"adapter_rank", "backbone", "encoder_layers", "frozen_layers", "pretrained"}

Predictor = Callable[[list[str]], Sequence[Record]]
OwnMethod = Callable[[list[Record], list[Record], int], Predictor]
"""Takes training records, dev records and a seed. Its predictor receives only texts."""
OnEpoch = Callable[[Predictor, float], None]


@dataclass(frozen=True)
class BuiltInRunner:
    name: str
    method: str
    method_settings: Settings
    schema: PartialSchema | None
    language: Language
    device: str

    @property
    def settings(self) -> dict[str, Any]:
        return self.method_settings.model_dump(mode="json")

    @cached_property
    def key(self) -> str:
        """Depends on tpner's version, and on the contents of a directory but not on its path."""
        settings = self.settings
        if settings.get("backbone") and (path := Path(settings["backbone"]).expanduser()).is_dir():
            settings["backbone"] = digest_directory(path)
        if self.schema:
            settings["schema"] = self.schema.model_dump(mode="json")
        return compute_digest(tpner.__version__, type(self.method_settings).__name__, settings)

    def fit(self, trial: Trial, on_epoch: OnEpoch, *, progress: bool) -> Predictor:
        model: tpner.Model = tpner.train(
            trial.train,
            method=self.method,
            settings=self.settings,
            schema=self._complete_schema(trial),
            dev=trial.dev,
            unlabelled=trial.unlabelled,
            seed=trial.seed,
            device=self.device,
            progress=progress,
            on_epoch=lambda model, seconds: on_epoch(model.predict, seconds),
        )
        return model.predict

    def warm_up(self, trial: Trial) -> None:
        """Train for one step, so that imports and downloads finish before any cell is timed.

        A missing backbone, library or device thus also stops a comparison before its first cell.
        """
        settings = self.method_settings
        if isinstance(settings, NetworkSettings):
            settings = settings.model_copy(update={"max_steps": 1})
        records = [record for record in trial.train if record.entities][:_WARM_UP_TEXT_COUNT]
        trial = replace(trial, train=records, dev=[], unlabelled=[])
        # Warnings about this model would mislead. `run_cell` reports a method that needs labels.
        with _log_only_downloads(), suppress(DataError):
            replace(self, method_settings=settings).fit(trial, lambda *_: None, progress=False)

    def estimate_epochs(self, trial: Trial) -> int | None:
        """Return about how often `on_epoch` will be called, if that is known."""
        if not (trial.train and isinstance(self.method_settings, NetworkSettings)):
            return None
        from tpner.training.batching import plan_steps

        batch_size, steps = plan_steps(len(trial.train), self.method_settings)
        return math.ceil(steps / math.ceil(len(trial.train) / batch_size))

    def _complete_schema(self, trial: Trial) -> PartialSchema | None:
        """At k = 0 no record names the types, so the schema must, and the language too."""
        if not trial.type_names:
            return self.schema
        values = (self.schema or PartialSchema()).model_dump()
        values["types"] = values["types"] or {name: {} for name in trial.type_names}
        return PartialSchema.parse(values | {"language": self.language}, source="Schema")


@dataclass(frozen=True)
class OwnRunner:
    name: str
    function: OwnMethod
    method = "own"

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    @cached_property
    def key(self) -> str:
        """Depends on the function's source, but not on what it calls or reads."""
        try:
            return compute_digest(self.name, inspect.getsource(self.function))
        except OSError, TypeError:
            return compute_digest(self.name)

    def fit(self, trial: Trial, on_epoch: OnEpoch, *, progress: bool) -> Predictor:
        predict = self.function(list(trial.train), list(trial.dev), trial.seed)
        if not callable(predict):
            raise ConfigError(
                f"Method {self.name!r} returned a {type(predict).__name__}. "
                "Return a function from a list of texts to records, such as model.predict."
            )
        return predict

    def warm_up(self, trial: Trial) -> None:
        """Do nothing: the user's function is called once for each cell."""

    def estimate_epochs(self, trial: Trial) -> int | None:
        return None


MethodRunner = BuiltInRunner | OwnRunner


def select_runs(recipe_runs: Sequence[Run], names: Sequence[str] | None) -> list[Run]:
    """Select a recipe's runs by name. With no recipe, `names` are methods."""
    if not recipe_runs:
        names = [DEFAULT_METHOD, STRONGEST_BASELINE] if names is None else names
        for name in names:
            resolve_settings(name, {})
        recipe_runs = [Run(name=name, method=name) for name in names]
    by_name = {run.name: run for run in recipe_runs}
    for name in names or ():
        if name not in by_name:
            raise ConfigError(format_unknown_name("run", name, by_name))
    return [by_name[name] for name in (by_name if names is None else dict.fromkeys(names))]


def create_runners(
    runs: Sequence[Run],
    changes: Mapping[str, Any],
    schema: PartialSchema | None,
    language: Language,
    device: str,
) -> list[BuiltInRunner]:
    """Resolve every run's settings. Each of `changes` applies to the runs that have that key."""
    runners, known = [], set[str]()
    for run in runs:
        preset = resolve_settings(run.method, run.settings)
        keys, values = set(type(preset).model_fields), run.settings
        if isinstance(preset, NetworkSettings) and (
            backbone := preset.backbone or preset.default_backbone(language)
        ):
            values = values | {"backbone": backbone}
        else:
            keys -= _BACKBONE_SETTINGS
        known |= keys
        values = merge_tables(values, {key: value for key, value in changes.items() if key in keys})
        method_settings = resolve_settings(run.method, values)
        runners.append(
            BuiltInRunner(run.name, run.method, method_settings, schema, language, device)
        )
    if unused := sorted(changes.keys() - known):
        remedy = format_unknown_name("setting", unused[0], known) if known else "Leave it out."
        raise ConfigError(f"None of the selected methods has {unused[0]!r}. {remedy}")
    return runners


@contextmanager
def _log_only_downloads() -> Iterator[None]:
    package, hub = logging.getLogger("tpner"), logging.getLogger("tpner.inference.hub")
    levels = {package: package.level, hub: hub.level}
    hub.setLevel(hub.getEffectiveLevel())
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
