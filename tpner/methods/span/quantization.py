"""Exporting trained networks as 8-bit graphs, and checking the graphs against them."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from tpner.export.onnx_export import ACTIVATIONS, export_graphs
from tpner.inference.weights import QuantizationCheck, StoredWeights
from tpner.methods.span.loading import has_onnx_runtime
from tpner.methods.span.recognizer import SpanRecognizer
from tpner.nn.torch_backend import TorchBackend
from tpner.text.tokens import Tokens
from tpner.training.augmentation import collect_mentions, swap_mentions
from tpner.training.inputs import TrainingInputs

log = logging.getLogger(__name__)

CHECK_TEXT_COUNT = 50
MIN_AGREEMENT = 0.93
_MIN_SCORE = 0.05
"""Far below a usual threshold, so that a small change of score is a small disagreement."""


def add_graphs(original: SpanRecognizer, inputs: TrainingInputs) -> SpanRecognizer:
    """Add graphs, in 8 bits if those agree with `original`. A CPU then runs them.

    So a model predicts the same before it is saved and after it is loaded.
    """
    source = original.backend
    assert isinstance(source, TorchBackend)
    if source.bart.config.activation_function not in ACTIVATIONS:
        log.warning("This backbone's activation has no ONNX form here, so it will run in torch.")
        return original
    weights = StoredWeights.create_temporary(source.save)
    if not has_onnx_runtime():  # Unchecked 8-bit graphs could be wrong on another machine.
        return replace(
            original, weights=weights.update(lambda d: export_graphs(d, quantized=False))
        )

    def build_copy(*, quantized: bool) -> SpanRecognizer:
        from tpner.inference.onnx_backend import OnnxBackend

        weights.update(lambda directory: export_graphs(directory, quantized=quantized))
        hidden_size = original.heads.weight.shape[-1]
        backend = OnnxBackend(weights.directory, source.subwords, hidden_size=hidden_size)
        return replace(original, backend=backend, weights=weights)

    copy = build_copy(quantized=True)
    if texts := _choose_texts(inputs):
        check = compare_recognizers(original, copy, texts)
        log.log(
            logging.INFO if check.passed else logging.WARNING,
            "8-bit weights agree to %.1f%% on %d texts, in %.2f s against %.2f s. %s",
            *(100 * check.agreement, check.texts, check.seconds, check.full_precision_seconds),
            "A CPU will use them." if check.passed else "That is too low: keeping full precision.",
        )
        copy = copy if check.passed else build_copy(quantized=False)
        copy = replace(copy, record=copy.record.model_copy(update={"quantization": check}))
    return copy if source.device.type == "cpu" else replace(copy, backend=source)


def compare_recognizers(
    original: SpanRecognizer, copy: SpanRecognizer, texts: Sequence[Tokens]
) -> QuantizationCheck:
    expected, original_seconds = _time_prediction(original, texts)
    actual, copy_seconds = _time_prediction(copy, texts)
    shared = sum(min(actual[key], expected[key]) for key in actual.keys() & expected.keys())
    total = sum(actual.values()) + sum(expected.values())
    agreement = 2 * shared / total if total else 1.0
    return QuantizationCheck(
        texts=len(texts),
        agreement=agreement,
        seconds=copy_seconds,
        full_precision_seconds=original_seconds,
        passed=agreement >= MIN_AGREEMENT,
    )


def _time_prediction(
    recognizer: SpanRecognizer, texts: Sequence[Tokens]
) -> tuple[dict[tuple[object, ...], float], float]:
    start_time = time.perf_counter()
    predicted = recognizer.predict_spans(texts, _MIN_SCORE)
    scores: dict[tuple[object, ...], float] = {
        (text, *span[:3], span.depth): span.score
        for text, spans in enumerate(predicted)
        for span in spans
    }
    return scores, time.perf_counter() - start_time


def _choose_texts(inputs: TrainingInputs) -> list[Tokens]:
    """A model is too sure of its training texts for them to show what quantization does."""
    texts = [tokens[: inputs.window_size] for tokens in inputs.held_out[:CHECK_TEXT_COUNT]]
    mentions, rng = collect_mentions(inputs.examples, inputs.schema), Random(inputs.seed)
    missing_count = CHECK_TEXT_COUNT - len(texts) if inputs.examples else 0
    for example in rng.choices(inputs.examples, k=missing_count):
        # Mentions of any type replace the example's own.
        mixed = dict(zip(mentions, rng.sample([*mentions.values()], len(mentions)), strict=True))
        texts.append(swap_mentions(example, mixed, 0.5, inputs.window_size, rng).tokens)
    return texts
