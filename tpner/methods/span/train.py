"""Training `tpner`: mine topic words, encode the types, and fine-tune both networks."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tpner.errors import ModelError
from tpner.inference.arrays import Array, to_numpy
from tpner.inference.heads import HEADS_FILE, HeadWeights
from tpner.inference.weights import TOPICS_FILE, TrainingRecord
from tpner.lda.topics import read_topics
from tpner.methods.span.loading import read_type_encoder
from tpner.methods.span.objective import SpanObjective, TrainableHeads
from tpner.methods.span.quantization import add_graphs
from tpner.methods.span.recognizer import RELIABLE_MENTION_COUNT, SpanRecognizer
from tpner.methods.span.scorer import CONTENT_FREE_TEXT
from tpner.methods.span.type_encoder import MENTIONS
from tpner.nn.backbone import freeze_lower_layers, keep_layers, load_backbone, prune_feed_forward
from tpner.nn.device import select_device
from tpner.nn.lora import attach_adapters
from tpner.nn.prompt_decoder import SpanDecoder
from tpner.nn.torch_backend import TorchBackend
from tpner.settings import NetworkSettings, SpanSettings
from tpner.text.examples import Example
from tpner.text.tokens import Tokens
from tpner.training.batching import plan_steps
from tpner.training.inputs import TrainingInputs
from tpner.training.prompt_inputs import choose_max_width, choose_topics
from tpner.training.self_training import SpanPredictor, label_confidently, run_training
from tpner.training.trainer import ParameterGroup, Trainer

_ENUMERATOR_LR_MULTIPLIER = 0.2
"""For states of unit variance. With more, the enumerator forgets its starting weights."""
_POINTER_LR_MULTIPLIER = 0.02
"""The pointer is added to small token embeddings, and outweighs them if it grows fast."""
_DECODER_LR_MULTIPLIER = 2.0
_MIN_CONTINUED_STEPS = 30
_TEXTS_PER_TYPE = 20
_PRIOR_EVIDENCE = 1.7
"""The update scale is about 0.45 at one text a type, and 0.7 at ten."""
_INITIAL_LOGIT = 2.0
"""With no type encoder, what a type's mean mention scores as a start, as an end and inside."""
_INITIAL_WIDTH_BIAS = -6.0
_UNSCORED_PROMPT_OFFSET = -1000.0
"""Below any log-likelihood, so that the enumerator decides alone."""

type Schedule = Callable[[Trainer, TrainingInputs, NetworkSettings, SpanPredictor], None]
"""Decides what the networks are trained on."""


def train_recognizer(
    inputs: TrainingInputs, settings: SpanSettings, schedule: Schedule = run_training
) -> SpanRecognizer:
    torch.manual_seed(inputs.seed)
    assert inputs.backbone is not None
    backend = load_backend(inputs.backbone, settings, inputs.device)
    is_pretrained = inputs.backbone_schema is not None
    center, deviation = measure_states(
        backend, [e.tokens for e in inputs.examples] or inputs.unlabelled
    )
    start = _build_recognizer(backend, inputs, settings)
    adds_types = _adds_types_only(inputs)
    if not start.can_encode_types:
        is_new = ~start.heads.weight.any(axis=(1, 2, 3))
        _initialize_from_mentions(start, center, is_new)
        if adds_types:  # The decoder stays frozen, and would reject prompts that it never saw.
            start.heads.prompt_offset[is_new] = _UNSCORED_PROMPT_OFFSET
    if not is_pretrained:
        backend.decoder.get_buffer("pointer.center").copy_(center)
    if not (inputs.examples or (inputs.unlabelled and settings.self_training_texts)):
        return add_graphs(start, inputs)
    # A new type that no type encoder has made starts from little, and needs the whole schedule.
    is_continued = is_pretrained and (start.can_encode_types or not adds_types)
    scale = _choose_update_scale(inputs, settings) if is_continued else 1.0
    tuning = _shorten_schedule(settings, len(inputs.examples)) if is_continued else settings
    heads = TrainableHeads(start.scorer.heads, center, scale)

    if adds_types:
        backend.requires_grad_(False)
        heads.freeze_shared()

    def build_current(settings: SpanSettings = settings) -> SpanRecognizer:
        return replace(start, heads=heads().map_arrays(to_numpy), settings=settings)

    with attach_adapters(list_layers(backend), settings, scale):
        head_rate = settings.head_learning_rate
        enumerator = [p for p in heads.parameters() if p is not heads.output_delta]
        groups: list[ParameterGroup] = [
            *build_backbone_groups(backend, tuning),
            (enumerator, head_rate * _ENUMERATOR_LR_MULTIPLIER / deviation),
            ([heads.output_delta], head_rate),
        ]
        pointer = backend.decoder.get_submodule("pointer").requires_grad_(not is_pretrained)
        groups.append((pointer.parameters(), head_rate * _POINTER_LR_MULTIPLIER))
        labels = list(inputs.schema.model_types)
        trainer = Trainer(
            SpanObjective(backend, heads, start.scorer.trie, labels, settings),
            groups,
            settings,
            progress=inputs.progress,
            on_epoch_end=lambda: inputs.on_epoch_end(build_current()),
            clipped_separately=[*backend.decoder.parameters(), heads.output_delta],
        )
        # Pseudo-labels come from the enumerator: at their low threshold, decoding would cost most.
        enumerating = settings.model_copy(update={"template_weight": 0.0})
        schedule(trainer, inputs, tuning, lambda *a: build_current(enumerating).predict_spans(*a))
    return add_graphs(build_current(), inputs)


def load_backend(directory: Path, settings: SpanSettings, device: str) -> TorchBackend:
    """Load a backbone, cut it to the size that `settings` give, and freeze its lower layers."""
    selected = select_device(device)
    bart, subwords, _ = load_backbone(directory, decoder_layers=settings.decoder_layers)
    if settings.uses_decoder and not bart.model.decoder.layers:
        raise ModelError(f"{directory} has no decoder. Start from the model that it came from.")
    decoder_layers = settings.decoder_layers if settings.uses_decoder else 0
    keep_layers(bart, encoder=settings.encoder_layers, decoder=decoder_layers)
    if settings.feed_forward_size:
        prune_feed_forward(bart, settings.feed_forward_size)
    freeze_lower_layers(bart, settings.frozen_layers)
    decoder = SpanDecoder(bart)
    if (directory / HEADS_FILE).is_file():
        decoder.load_pointer(directory)
    full_precision = settings.precision == "full"
    return TorchBackend(bart, decoder, subwords, selected, full_precision=full_precision)


def list_layers(backend: TorchBackend) -> list[torch.nn.Module]:
    return [*backend.bart.model.encoder.layers, *backend.bart.model.decoder.layers]


def build_backbone_groups(backend: TorchBackend, settings: SpanSettings) -> list[ParameterGroup]:
    model, rate = backend.bart.model, settings.backbone_learning_rate
    return [
        (model.encoder.layers.parameters(), rate),
        (model.decoder.layers.parameters(), rate * _DECODER_LR_MULTIPLIER),
    ]


@torch.no_grad()
def measure_states(backend: TorchBackend, texts: Sequence[Tokens]) -> tuple[Tensor, float]:
    """Return the mean token state of some of `texts`, and the standard deviation about it."""
    sample = [text[:64] for text in texts[:: len(texts) // 24 + 1]] or [CONTENT_FREE_TEXT]
    encoding = backend.encode_texts(sample)
    indices = encoding.batch.first_subword_indices
    tokens = np.concatenate([row[: len(text)] for row, text in zip(indices, sample, strict=True)])
    states = encoding.states[tokens]
    return states.mean(dim=0), max(float((states - states.mean(dim=0)).std()), 0.1)


def _build_recognizer(
    backend: TorchBackend, inputs: TrainingInputs, settings: SpanSettings
) -> SpanRecognizer:
    """Start from the backbone's own types, and encode the others from what `inputs` know."""
    directory, old_schema = inputs.backbone, inputs.backbone_schema
    assert directory is not None
    width_bias = np.full(1, _INITIAL_WIDTH_BIAS, np.float32)
    heads = HeadWeights.create_empty(backend.bart.model.shared.embedding_dim, width_bias)
    old_topics = {}
    if old_schema is not None:
        heads, old_topics = HeadWeights.load(directory), dict(read_topics(directory / TOPICS_FILE))
    max_width = choose_max_width(inputs.examples, settings, minimum=len(heads.width_bias))
    widths = np.minimum(np.arange(max_width), len(heads.width_bias) - 1)
    empty = SpanRecognizer(
        backend=backend,
        weights=backend,
        heads=heads._replace(width_bias=heads.width_bias[widths]),
        type_encoder=None if old_schema is None else read_type_encoder(directory),
        schema=old_schema or inputs.schema.model_copy(update={"types": {}, "hidden_types": {}}),
        topics=old_topics if settings.topic_words else {},
        settings=settings,
        record=TrainingRecord(prompts=[], max_width=max_width),
    )
    examples = inputs.examples
    if not examples and inputs.unlabelled and settings.topic_words:
        predict = replace(empty, topics=inputs.topics).with_schema(inputs.schema).predict_spans
        examples = label_confidently(inputs, predict)
    topics = choose_topics(inputs, examples, settings, known=empty.topics)
    min_count = RELIABLE_MENTION_COUNT if empty.can_encode_types else 1
    return replace(empty, topics=topics).with_schema(
        inputs.schema, _sample_examples(inputs, min_count)
    )


def _sample_examples(inputs: TrainingInputs, min_count: int) -> list[Example]:
    """Return some texts of each type, with the spans of types that have `min_count` mentions."""
    counts = Counter(span.label for example in inputs.examples for span in example.spans)
    by_type = (
        [e for e in inputs.examples if any(span.label == label for span in e.spans)]
        for label in inputs.schema.labels
    )
    sample = dict.fromkeys(example for own in by_type for example in own[:_TEXTS_PER_TYPE])
    return [
        replace(e, spans=tuple(s for s in e.spans if counts[s.label] >= min_count)) for e in sample
    ]


def _adds_types_only(inputs: TrainingInputs) -> bool:
    """Whether the data labels a new type but lacks an old one, which training could erase."""
    old_types = inputs.backbone_schema.model_types if inputs.backbone_schema else {}
    trained = {label for label, entity_type in old_types.items() if entity_type.trained}
    labelled = {span.label for example in inputs.examples for span in example.spans}
    return bool(labelled - trained and trained - labelled)


def _shorten_schedule(settings: SpanSettings, example_count: int) -> SpanSettings:
    """Return the steps and adapter learning rate for a model that already finds entities."""
    factor = settings.continuation_factor
    min_steps = min(settings.min_steps, round((_MIN_CONTINUED_STEPS + example_count) / factor))
    unbounded = settings.model_copy(update={"min_steps": min_steps, "max_steps": math.inf})
    step_count = min(
        math.ceil(factor * plan_steps(example_count, unbounded)[1]), settings.max_steps
    )
    rate = factor * settings.adapter_learning_rate
    return settings.model_copy(
        update={"min_steps": step_count, "max_steps": step_count, "adapter_learning_rate": rate}
    )


def _choose_update_scale(inputs: TrainingInputs, settings: SpanSettings) -> float:
    """With few mentions a type, a model between its start and its end of training beats both.

    See Wortsman et al. 2022, "Robust fine-tuning of zero-shot models".
    """
    if not settings.adapter_rank:
        return 1.0
    counts = Counter(span.label for example in inputs.examples for span in example.spans)
    evidence = (counts.total() / len(counts)) ** 0.5 if counts else 0.0
    return settings.update_scale or (evidence / (evidence + _PRIOR_EVIDENCE) if counts else 1.0)


def _initialize_from_mentions(recognizer: SpanRecognizer, center: Tensor, is_new: Array) -> None:
    """Point each new type's vectors from the mean token towards the mean of its mentions."""
    features = recognizer.collect_features(list(recognizer.schema.model_types))
    deviations = features.compute_deviations(to_numpy(center))[:, MENTIONS]
    weight = _INITIAL_LOGIT * deviations / (deviations**2).sum(axis=-1, keepdims=True).clip(min=1)
    heads = recognizer.heads
    heads.weight[is_new] = weight[is_new, None]
    heads.bias[is_new] = -(weight @ to_numpy(center))[is_new, None]
