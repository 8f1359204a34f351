"""`tpner.train`: one entry point for every method."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from tpner import __version__
from tpner.errors import DataError
from tpner.evaluation.metrics import list_outcomes, score
from tpner.inference.recognizer import Recognizer
from tpner.lda.topics import Topics, read_topics
from tpner.model import Model
from tpner.records import Record
from tpner.registry import DEFAULT_METHOD, FAMILIES, get_family, resolve_settings
from tpner.settings import NetworkSettings
from tpner.storage import Manifest
from tpner.templates.schema import PartialSchema, Schema, TypesSource, complete_schema, read_types
from tpner.text.examples import Example, build_examples, split_example
from tpner.text.segments import Segmenter
from tpner.text.tokens import (
    Tokens,
    compute_fingerprint,
    detect_language,
    detokenize_text,
    tokenize,
)
from tpner.text.windows import Windowing
from tpner.training.inputs import TrainingInputs
from tpner.training.starting_point import resolve_starting_point

log = logging.getLogger(__name__)

_SANITY_TEXT_COUNT = 16


def train(
    records: Iterable[Record] = (),
    *,
    method: str = DEFAULT_METHOD,
    backbone: str | PathLike[str] | None = None,
    schema: TypesSource | None = None,
    topics: Topics | str | PathLike[str] | None = None,
    dev: Sequence[Record] = (),
    unlabelled: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
    on_epoch: Callable[[Model, float], None] | None = None,
) -> Model:
    """Train a model on labelled records. From pre-trained weights, there need be none.

    Args:
        backbone: A hub name, its directory, or a tpner model's. By default it follows the method
            and the data's language.
        schema: Types, rules and templates, a TOML file of them, or a list of type names.
        topics: Topic words to use instead of mined ones, or a JSON file of them.
        dev: Labelled records that choose the best epoch and calibrate the scores.
        unlabelled: Raw texts, for self-training, topic words and character vectors.
        settings: Changes to the method's settings, such as `{"epochs": 5}`.
        on_epoch: Called after each epoch with the model as it stands and the seconds of training
            so far, which leave out the time spent in these calls and on the dev set.
    """
    start_time = time.perf_counter()
    changes = dict(settings or {}) | ({} if backbone is None else {"backbone": fspath(backbone)})
    chosen, spec = resolve_settings(method, changes), FAMILIES[family := get_family(method)]
    given = PartialSchema() if schema is None else read_types(schema)
    if isinstance(topics, str | PathLike):
        topics = read_topics(Path(topics))
    records, unlabelled = list(records), list(unlabelled)
    segmenter = Segmenter.from_mentions(e.text for record in records for e in record.entities)
    nested = spec.has_type_inputs and (
        _has_nesting(records) if given.nested is None else given.nested
    )
    examples = build_examples(records, segmenter, nested=nested) if records else []
    labels = {span.label for example in examples for span in example.spans}
    names = [t.wording or label for label, t in given.list_types().items()]
    sample = [record.text for record in records] or unlabelled[:1000] or names
    language = given.language or detect_language(sample)
    train_recognizer = spec.import_function("train")

    start = resolve_starting_point(chosen, family, language)
    old = start.metadata if start.keeps_heads and spec.has_type_inputs else None
    can_encode_types = old is not None and start.can_encode_types
    task = complete_schema(
        given,
        labels,
        language,
        nested=nested or bool(old and old.schema.nested),
        inherited=old.schema if old else None,
        can_encode_types=can_encode_types,
    )
    if unlabelled and isinstance(chosen, NetworkSettings) and chosen.self_training_texts:
        task = task.mark_trained()
    if not task.types:
        raise DataError(
            "There is no labelled text to learn from. Label some, or name the types with --types: "
            "that needs the method tpner and pre-trained weights, which are shipped for Chinese."
        )
    if start.metadata and not old:
        _warn_of_lost_types(start.metadata.schema, task)
    examples = _limit_annotations(examples, task, labels, is_supported=spec.has_type_inputs)
    max_width = max((s.end - s.start for e in examples for s in e.spans), default=0)
    windowings = [Windowing.for_entities(max_width), *([old.manifest.windowing] if old else [])]
    windowing = max(windowings, key=lambda windowing: windowing.overlap)
    manifest = Manifest(
        tpner_version=__version__,
        weights_id=uuid.uuid4().hex,
        method=method,
        family=family,
        settings=start.settings.model_dump(mode="json"),
        seed=seed,
        windowing=windowing,
        segmenter=segmenter,
        calibration=old.manifest.calibration
        if old and not labels
        else chosen.get_default_calibration(),
    )
    fingerprints = frozenset(compute_fingerprint(record.text) for record in records)
    fingerprints |= start.metadata.fingerprints if start.metadata else frozenset()

    def build_model(recognizer: Recognizer) -> Model:
        return Model(
            recognizer=recognizer, manifest=manifest, schema=task, fingerprints=fingerprints
        )

    def on_epoch_end(recognizer: Recognizer) -> float | None:
        nonlocal start_time
        pause_time, model = time.perf_counter(), build_model(recognizer)
        if on_epoch:
            on_epoch(model, pause_time - start_time)
        f1 = score(model.predict(dev), dev).overall.f1 if dev else None
        start_time += time.perf_counter() - pause_time
        return f1

    raw_texts = _segment_texts(unlabelled, segmenter)
    inputs = TrainingInputs(
        examples=[part for example in examples for part in split_example(example, windowing)],
        unlabelled=raw_texts,
        held_out=[*_segment_texts((record.text for record in dev), segmenter), *raw_texts],
        window_size=windowing.size,
        schema=task,
        topics=topics or {},
        backbone=start.directory,
        backbone_schema=old.schema if old else None,
        seed=seed,
        device=device,
        progress=progress,
        on_epoch_end=on_epoch_end,
    )
    model = build_model(train_recognizer(inputs, start.settings))
    model = _calibrate_model(model, dev) if dev else model
    texts = [detokenize_text(e.tokens) for e in inputs.examples if e.spans][:_SANITY_TEXT_COUNT]
    if texts and not any(record.entities for record in model.without_rules().stream(texts)):
        log.warning(
            "This model predicts nothing, even on its own training texts. "
            "Train for more steps, or label more texts."
        )
    return model


def _segment_texts(texts: Iterable[str], segmenter: Segmenter) -> list[Tokens]:
    return [part for text in texts for part in segmenter.split_text(text, tokenize(text))]


def _has_nesting(records: Sequence[Record]) -> bool:
    return any(
        inner.end <= outer.end and inner.key != outer.key
        for record in records
        for outer, inner in pairwise(record.entities)
    )


def _limit_annotations(
    examples: list[Example], task: Schema, labels: set[str], *, is_supported: bool
) -> list[Example]:
    """A type with no mention in any text was not labelled, so no text is evidence against it."""
    if not is_supported:
        if any(e.annotated_labels is not None and labels - e.annotated_labels for e in examples):
            log.warning(
                "Some texts were labelled for only some types. This method takes their other "
                "mentions for no entity, which lowers recall. The method tpner does not."
            )
        return examples
    return [
        replace(
            example,
            annotated_labels=frozenset(
                labels & (labels if example.annotated_labels is None else example.annotated_labels)
                | {span.label for span in example.spans}
            ),
        )
        for example in examples
    ]


def _calibrate_model(model: Model, dev: Sequence[Record]) -> Model:
    """Fit the scores to how often entities are right in `dev`."""
    before = model.manifest.calibration
    lenient = model.with_threshold(min(model.threshold, 0.1)) if model.threshold else model
    outcomes = list_outcomes(lenient.without_rules().predict(dev), dev)
    after = before.refit([before.to_score(p) for p, _ in outcomes], [ok for _, ok in outcomes])
    return replace(model, manifest=model.manifest.model_copy(update={"calibration": after}))


def _warn_of_lost_types(old: Schema, new: Schema) -> None:
    if lost := sorted({*old.labels, *old.rules.labels} - {*new.labels, *new.rules.labels}):
        log.warning(
            "The new model will not find %s, which its backbone does. Only the method tpner keeps "
            "a backbone's types, and only with its encoder whole.",
            ", ".join(lost),
        )
