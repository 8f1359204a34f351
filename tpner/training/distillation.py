"""`tpner.distill`: a small encoder learns the span probabilities of a whole model."""

import logging
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from tpner import __version__
from tpner.config import merge_tables
from tpner.errors import ConfigError, DataError
from tpner.evaluation.metrics import score
from tpner.model import Model, load
from tpner.records import Record
from tpner.registry import FAMILIES
from tpner.settings import SpanSettings
from tpner.storage import DistillationReport
from tpner.text.examples import Example
from tpner.text.tokens import Tokens, compute_fingerprint, tokenize
from tpner.training.augmentation import collect_mentions, swap_mentions
from tpner.training.batching import Step, plan_steps
from tpner.training.inputs import TrainingInputs
from tpner.training.self_training import (
    PSEUDO_BATCH_SIZE,
    SpanPredictor,
    build_pseudo_steps,
    generate_pseudo_labels,
    harden_labels,
    split_distinct,
)
from tpner.training.starting_point import resolve_starting_point
from tpner.training.trainer import Trainer

log = logging.getLogger(__name__)

METHOD = "tpner-student"
_STUDENT_SETTINGS = {
    "encoder_layers": 3,
    "adapter_rank": 0,
    "frozen_layers": 0,
    "learning_rate": 2e-4,
    "batch_size": PSEUDO_BATCH_SIZE,
    "epochs": 6,
    "max_steps": 20_000,
    "self_training_texts": 50_000,
    "swap_rate": 0.7,
    "mask_rate": 0.05,
    "guess_margin": 0.0,
    "topic_words": 0,
    "template_weight": 0.0,
    "template_loss_weight": 0.0,
}
"""What differs from `tpner`'s settings."""
_MIN_TEXTS, _RECOMMENDED_TEXTS = 10, 2000
_HELD_OUT_TEXTS = 300
"""Or a tenth of the texts, if that is fewer."""


def distill(
    teacher: Model | str | PathLike[str],
    texts: Iterable[str],
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
) -> Model:
    """Train a student on raw texts. `student.manifest.distillation` reports agreement and speed.

    The student has no decoder. It keeps the teacher's rules, threshold and calibration.

    Args:
        teacher: A `tpner` model, trained or made from type names, or its directory.
        settings: Changes to the student's, such as `{"encoder_layers": 4}`.
    """
    teacher = teacher if isinstance(teacher, Model) else load(teacher, device=device)
    spec = FAMILIES[family := teacher.manifest.family]
    if not spec.has_type_inputs:
        raise ConfigError(
            f"{teacher.manifest.method} gives no span probabilities to learn from. "
            "Distil a model that was trained with --method tpner."
        )
    inherited = {"threshold": teacher.threshold, "max_width": teacher.max_width}
    values = merge_tables(_STUDENT_SETTINGS | inherited, settings or {})
    if values["adapter_rank"] and "learning_rate" not in (settings or {}):
        del values["learning_rate"]
    chosen = SpanSettings.parse(values, source="Settings of the student")
    if chosen.uses_decoder:
        raise ConfigError("A student has no decoder. Leave out the template's weights.")

    rng, predict = Random(seed), teacher.recognizer.predict_spans
    held_out, others = _hold_out_texts(texts, rng)
    windows = _split_windows(others, teacher)[: chosen.self_training_texts]
    pseudo_labelled = generate_pseudo_labels(windows, predict, progress=progress)
    examples = list(map(harden_labels, pseudo_labelled))
    if not any(example.spans for example in examples):
        raise DataError("The teacher finds no entity in these texts. Give texts like its own.")
    schema = teacher.schema.mark_trained()

    def run_distillation(trainer: Trainer, inputs: TrainingInputs, *_: object) -> None:
        step_count = plan_steps(len(examples), chosen)[1]
        with trainer.open_session():
            epochs = _generate_epochs(pseudo_labelled, inputs, chosen, predict, rng)
            trainer.run_steps(epochs, step_count, "Distilling")

    with TemporaryDirectory() as directory:
        teacher.save(directory)
        start = resolve_starting_point(chosen, family, schema.language) if chosen.backbone else None
        inputs = TrainingInputs(
            examples=examples,
            held_out=_split_windows(held_out, teacher),
            window_size=teacher.manifest.windowing.size,
            schema=schema,
            backbone=start.directory if start else Path(directory),
            seed=seed,
            device=device,
            progress=progress,
        )
        recognizer = spec.import_function("train")(inputs, chosen, run_distillation)
    changes: dict[str, Any] = {
        "method": METHOD,
        "settings": chosen.model_dump(mode="json"),
        "seed": seed,
    }
    changes |= {"tpner_version": __version__, "weights_id": uuid.uuid4().hex}
    manifest = teacher.manifest.model_copy(update=changes)
    student = replace(teacher, recognizer=recognizer, manifest=manifest, schema=schema)
    report = _compare_models(student, teacher, held_out, learned_count=len(windows))
    return replace(student, manifest=manifest.model_copy(update={"distillation": report}))


def _hold_out_texts(texts: Iterable[str], rng: Random) -> tuple[list[str], list[str]]:
    """Return distinct texts to check on, and to learn from."""
    if isinstance(texts, str):
        raise DataError("Give a list of texts, not one string.")
    distinct = list({compute_fingerprint(text): text for text in texts if tokenize(text)}.values())
    if len(distinct) < _MIN_TEXTS:
        raise DataError(f"There are only {len(distinct)} distinct texts. Give thousands.")
    if len(distinct) < _RECOMMENDED_TEXTS:
        log.warning("%d distinct texts are few: a student needs thousands.", len(distinct))
    rng.shuffle(distinct)
    count = min(_HELD_OUT_TEXTS, len(distinct) // 10)
    return distinct[:count], distinct[count:]


def _split_windows(texts: Iterable[str], teacher: Model) -> list[Tokens]:
    split_text = teacher.manifest.segmenter.split_text
    segments = (segment for text in texts for segment in split_text(text, tokenize(text)))
    return list(split_distinct(segments, teacher.manifest.windowing.size))


def _generate_epochs(
    pseudo_labelled: Sequence[Example],
    inputs: TrainingInputs,
    settings: SpanSettings,
    predict: SpanPredictor,
    rng: Random,
) -> Iterator[list[Step]]:
    """Alternate the user's texts with new ones, made by swapping and labelled by the teacher."""
    mentions = collect_mentions(inputs.examples, inputs.schema)
    while True:
        yield build_pseudo_steps(pseudo_labelled, settings, rng)
        texts = [
            swap_mentions(example, mentions, settings.swap_rate, inputs.window_size, rng).tokens
            for example in inputs.examples
        ]
        yield build_pseudo_steps(
            generate_pseudo_labels(texts, predict, progress=False), settings, rng
        )


def _compare_models(
    student: Model, teacher: Model, texts: list[str], *, learned_count: int
) -> DistillationReport:
    actual, student_speed = _time_prediction(student, texts)
    expected, teacher_speed = _time_prediction(teacher, texts)
    return DistillationReport(
        learned_texts=learned_count,
        held_out_texts=len(texts),
        agreement=score(actual, expected).overall.f1,
        texts_a_second=student_speed,
        teacher_texts_a_second=teacher_speed,
    )


def _time_prediction(model: Model, texts: list[str]) -> tuple[list[Record], float]:
    """Predict with no rules, on which any two models would agree."""
    model = model.without_rules()
    model.predict(texts[:32])
    start_time = time.perf_counter()
    return model.predict(texts), len(texts) / (time.perf_counter() - start_time)
