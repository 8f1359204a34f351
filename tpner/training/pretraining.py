"""`tpner.pretrain`: episodic training on many tasks, so that a model can serve unseen types."""

import hashlib
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from random import Random
from typing import Any

import torch

from tpner import __version__
from tpner.calibration import UNTRAINED_CALIBRATION
from tpner.config import merge_tables
from tpner.errors import ConfigError, DataError
from tpner.model import Model
from tpner.progress import create_progress_bar
from tpner.registry import DEFAULT_METHOD, FAMILIES, get_family, resolve_settings
from tpner.settings import PromptSettings
from tpner.storage import Manifest
from tpner.templates.schema import PartialSchema, complete_schema
from tpner.text.tokens import detect_language
from tpner.text.windows import Windowing
from tpner.training.checkpoint import Checkpoint
from tpner.training.corpus import Task, read_corpus
from tpner.training.episodes import EpisodeSampler, EpisodeSettings, prepare_task
from tpner.training.inputs import TrainingInputs
from tpner.training.starting_point import resolve_starting_point
from tpner.training.trainer import Step, Trainer

log = logging.getLogger(__name__)

type PretrainingLoop = Callable[[Trainer], None]
"""Runs a trainer whose objective takes a batch of episodes."""

CHECKPOINT_STEPS = 100


def pretrain(
    corpus: Iterable[str | PathLike[str] | Task],
    *,
    method: str = DEFAULT_METHOD,
    backbone: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
) -> Model:
    """Return a model with no types, for `with_types` or as a backbone for `train`.

    Args:
        corpus: TOML files of tasks, directories of those, or labelled files of one task each.
        settings: Changes to the settings, such as `{"max_steps": 500, "episodes": {...}}`.
        checkpoint: A file that is saved every 100 steps. If it exists, the run resumes from it.
    """
    spec = FAMILIES[family := get_family(method)]
    if spec.pretrain is None:
        raise ConfigError(f"{method} has no prompts to pre-train. Use tpner or tpner-paper.")
    changes: dict[str, Any] = dict(settings or {}) | (
        {} if backbone is None else {"backbone": fspath(backbone)}
    )
    episode_settings = EpisodeSettings.parse(changes.pop("episodes", {}), source="episodes")
    chosen = resolve_settings(method, merge_tables(spec.pretraining_settings, changes))
    tasks = [t for x in corpus for t in ([x] if isinstance(x, Task) else read_corpus([Path(x)]))]
    if not (tasks := [task for task in tasks if any(record.entities for record in task.records)]):
        raise DataError("The corpus has no task with a labelled entity.")
    language = detect_language(record.text for task in tasks for record in task.records[:5])
    start = resolve_starting_point(chosen, family, language)
    chosen, schema = start.settings, complete_schema(PartialSchema(), (), language)
    assert isinstance(chosen, PromptSettings)
    run_key = hashlib.sha256(ascii([tasks, chosen, episode_settings, seed]).encode()).hexdigest()
    saved = None if checkpoint is None else Checkpoint(Path(checkpoint), run_key)

    with create_progress_bar(shown=progress) as bar:
        tracked = bar.track(tasks, description="Mining topic words")
        prepared = [prepare_task(task, schema, chosen, seed) for task in tracked]
    sampler = EpisodeSampler(
        tasks=[task for task in prepared if task.types],
        schema=schema,
        settings=chosen,
        episode_settings=episode_settings,
    )
    text_count = sum(len(task.records) for task in tasks)
    log.info("Pre-training on %d tasks of %d texts in all.", len(tasks), text_count)

    def run_episodes(trainer: Trainer) -> None:
        steps = range(saved.step if saved else 0, sampler.settings.max_steps)
        starts = range(0, len(steps), CHECKPOINT_STEPS)
        epochs = (_generate_steps(sampler, steps[i : i + CHECKPOINT_STEPS], seed) for i in starts)
        with trainer.open_session():
            trainer.run_steps(epochs, steps.stop, "Pre-training", saved)

    windowing = Windowing.for_entities(0)
    inputs = TrainingInputs(
        examples=(),
        unlabelled=[task.examples[0].tokens for task in sampler.tasks],
        window_size=windowing.size,
        schema=schema,
        backbone=start.directory,
        backbone_schema=start.metadata.schema if start.metadata and start.keeps_heads else None,
        seed=seed,
        device=device,
        progress=progress,
    )
    manifest = Manifest(
        tpner_version=__version__,
        weights_id=uuid.uuid4().hex,
        method=method,
        family=family,
        settings=chosen.model_dump(mode="json"),
        seed=seed,
        windowing=windowing,
        calibration=UNTRAINED_CALIBRATION
        if spec.has_type_inputs
        else chosen.get_default_calibration(),
    )
    recognizer = spec.import_function("pretrain")(inputs, chosen, run_episodes)
    return Model(recognizer=recognizer, manifest=manifest, schema=schema, fingerprints=frozenset())


def _generate_steps(sampler: EpisodeSampler, steps: Sequence[int], seed: int) -> Iterator[Step]:
    """Each step has a seed of its own, so a resumed run equals an uninterrupted one."""
    for step in steps:
        rng = Random(f"{seed} {step}")
        torch.manual_seed(rng.getrandbits(32))
        yield [sampler.sample_episodes(sampler.settings.batch_size or 1, rng)]
