"""Pre-training `tpner`: the encoder, the type encoder and the decoder learn to serve any types."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from tpner.inference.arrays import Ints, convert_like, to_numpy
from tpner.inference.backend import Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.prompts import Prompts
from tpner.inference.span_arithmetic import PARTS, pool_spans, sum_parts
from tpner.inference.weights import TrainingRecord
from tpner.methods.span import type_encoder
from tpner.methods.span.loading import read_type_encoder
from tpner.methods.span.objective import (
    compute_prompt_loss,
    compute_span_loss,
    detach_encoding,
    select_candidates,
)
from tpner.methods.span.quantization import add_graphs
from tpner.methods.span.recognizer import SpanRecognizer
from tpner.methods.span.scorer import (
    CONTENT_FREE_TEXT,
    PromptScorer,
    build_trie,
    list_content_free_candidates,
)
from tpner.methods.span.train import (
    build_backbone_groups,
    list_layers,
    load_backend,
    measure_states,
)
from tpner.methods.span.type_encoder import MENTIONS, SOURCES, TypeFeatures
from tpner.nn.lora import attach_adapters
from tpner.nn.torch_backend import TorchBackend
from tpner.settings import SpanSettings
from tpner.text.examples import Example
from tpner.training.episodes import Episode
from tpner.training.inputs import TrainingInputs
from tpner.training.pretraining import PretrainingLoop
from tpner.training.trainer import Trainer

_POINTER_LR_MULTIPLIER = 0.1
_WIDTH_LR_MULTIPLIER = 10.0


def pretrain_recognizer(
    inputs: TrainingInputs, settings: SpanSettings, run_episodes: PretrainingLoop
) -> SpanRecognizer:
    assert inputs.backbone is not None
    torch.manual_seed(inputs.seed)
    backend = load_backend(inputs.backbone, settings, inputs.device)
    arrays = None if inputs.backbone_schema is None else read_type_encoder(inputs.backbone)
    if arrays is None:
        center, _ = measure_states(backend, inputs.unlabelled)
        backend.decoder.get_buffer("pointer.center").copy_(center)
        rng = np.random.default_rng(inputs.seed)
        arrays = type_encoder.initialize_parameters(to_numpy(center), rng)
    parameters = nn.ParameterDict({k: torch.tensor(v).float() for k, v in arrays.items()})
    parameters.to(backend.device)["center"].requires_grad_(False)

    with attach_adapters(list_layers(backend), settings):
        rate, pointer = settings.head_learning_rate, backend.decoder.get_submodule("pointer")
        groups = [
            *build_backbone_groups(backend, settings),
            ([value for name, value in parameters.items() if name != "width_bias"], rate),
            ([parameters["width_bias"]], rate * _WIDTH_LR_MULTIPLIER),
            (pointer.parameters(), rate * _POINTER_LR_MULTIPLIER),
        ]
        run_episodes(
            Trainer(
                EpisodeObjective(backend, parameters, settings),
                groups,
                settings,
                progress=inputs.progress,
                clipped_separately=[*backend.decoder.parameters(), parameters["context"]],
            )
        )
    trained = {name: to_numpy(value) for name, value in parameters.items()}
    recognizer = SpanRecognizer(
        backend=backend,
        weights=backend,
        heads=HeadWeights.create_empty(len(trained["center"]), trained["width_bias"]),
        type_encoder=trained,
        schema=inputs.schema,
        topics={},
        settings=settings,
        record=TrainingRecord(max_width=type_encoder.MAX_WIDTH, prompts=[]),
    )
    return add_graphs(recognizer.with_schema(inputs.schema), inputs)


class EpisodeObjective(nn.Module):
    """Each text is scored with types made from its episode's prompts and other texts' mentions."""

    def __init__(
        self, backend: TorchBackend, parameters: nn.ParameterDict, settings: SpanSettings
    ) -> None:
        super().__init__()
        self.backend, self.type_encoder, self.settings = backend, parameters, settings

    def forward(self, episodes: Sequence[Episode]) -> Tensor:
        examples = [example for episode in episodes for example in episode.examples]
        prompts = [
            type_encoder.build_type_prompt(entity_type, (t.word for t in e.topics.get(label, ())))
            for e in episodes
            for label, entity_type in e.schema.types.items()
        ]
        texts = [*(e.tokens for e in [*examples, *prompts]), CONTENT_FREE_TEXT]
        encoding = self.backend.encode_texts(texts)
        prompt_features = _pool_prompts(encoding, prompts, first_text=len(examples))
        type_ids = _index_types(episodes)

        # (texts * types, ...), since each text has mentions of its own to learn a type from.
        rows = convert_like(type_ids.flatten(), encoding.states)
        sums, counts = prompt_features.sums[rows], prompt_features.counts[rows]
        sums[:, MENTIONS], counts[:, MENTIONS] = _pool_support(
            encoding, episodes, type_ids.shape[1]
        )
        parameters = dict(self.type_encoder)
        weight, bias = type_encoder.encode_types(parameters, TypeFeatures(sums, counts))
        token_count = max(len(example.tokens) for example in examples)
        indices = encoding.batch.first_subword_indices[: len(examples), :token_count]
        states = encoding.states.index_select(0, convert_like(indices.flatten(), weight))
        states = states.view(*indices.shape, -1)
        token_scores = states @ weight.view(len(examples), -1, states.shape[2]).transpose(1, 2)
        token_scores = token_scores + bias.view(len(examples), 1, -1)
        scores = sum_parts(token_scores.unflatten(2, (-1, PARTS)), parameters["width_bias"])
        labels = [episode.schema.labels for episode in episodes for _ in episode.examples]
        result = compute_span_loss(scores, examples, labels, self.settings.margin)

        loss = result.loss
        if self.settings.template_loss_weight:
            candidates, is_gold = select_candidates(result, self.settings.hard_negatives)
            candidates[:, 3] = type_ids[candidates[:, 0], candidates[:, 3]]
            references = list_content_free_candidates(len(texts) - 1, len(prompts))
            scorer = self._build_scorer(episodes, prompt_features)
            values = scorer.score_candidates(
                detach_encoding(encoding), np.concatenate([candidates, references])
            )
            log_likelihoods, offsets = values.split([len(candidates), len(references)])
            offsets = offsets[convert_like(candidates[:, 3].copy(), offsets)]
            prompt_loss = compute_prompt_loss(log_likelihoods, offsets, is_gold)
            loss = loss + self.settings.template_loss_weight * prompt_loss
        return loss / len(examples)

    def _build_scorer(self, episodes: Sequence[Episode], features: TypeFeatures) -> PromptScorer:
        subwords = self.backend.subwords
        prompt_sets = [Prompts.build(e.schema, e.topics, self.settings, subwords) for e in episodes]
        heads = HeadWeights.create_empty(features.sums.shape[-1], np.zeros(0, np.float32))
        heads = heads.extend_vocabulary([i for prompts in prompt_sets for i in prompts.list_ids()])
        detached = features._replace(sums=features.sums.detach())
        context = type_encoder.encode_context(dict(self.type_encoder), detached)
        return PromptScorer(
            self.backend,
            build_trie(prompt_sets, start_id=subwords.special_ids.start),
            self.backend.convert_heads(heads)._replace(context=context),
        )


def _index_types(episodes: Sequence[Episode]) -> Ints:
    """Return (texts, types): each text's types among those of all episodes, padded by repeats."""
    counts = [len(episode.schema.types) for episode in episodes]
    rows = [
        first + np.arange(max(counts)) % count
        for first, count in zip(accumulate(counts, initial=0), counts, strict=False)
    ]
    return np.repeat(rows, [len(episode.examples) for episode in episodes], axis=0)


def _pool_prompts(encoding: Encoding, prompts: Sequence[Example], first_text: int) -> TypeFeatures:
    spans = [(row, span) for row, prompt in enumerate(prompts) for span in prompt.spans]
    membership = np.zeros((len(prompts), len(SOURCES), len(spans)), np.bool_)
    for column, (row, span) in enumerate(spans):
        membership[row, SOURCES.index(span.label), column] = True
    return _sum_groups(encoding, [(first_text + i, s.start, s.end) for i, s in spans], membership)


def _pool_support(encoding: Encoding, episodes: Sequence[Episode], type_count: int) -> TypeFeatures:
    """Return the features (texts * types, ...) of the mentions that each text may learn from."""
    examples = [example for episode in episodes for example in episode.examples]
    spans = [(i, span.start, span.end) for i, e in enumerate(examples) for span in e.spans]
    membership = np.zeros((len(examples), type_count, len(spans) + 1), np.bool_)
    row = column = 0
    for episode in episodes:
        text_count, own_type_count, span_count = episode.support.shape
        block = membership[row : row + text_count, :own_type_count, column : column + span_count]
        block[:] = episode.support
        row, column = row + text_count, column + span_count
    # The last span belongs to no group. It keeps a batch with no entity from being empty.
    return _sum_groups(encoding, [*spans, (0, 0, 1)], membership.reshape(-1, len(spans) + 1))


def _sum_groups(
    encoding: Encoding, spans: list[tuple[int, int, int]], membership: np.ndarray
) -> TypeFeatures:
    """Sum pooled `spans` over groups. `membership` (..., spans) is true where one holds a span."""
    pooled = pool_spans(encoding.states, encoding.batch.first_subword_indices, np.array(spans))
    members = convert_like(membership, pooled)
    sums = members.to(pooled.dtype) @ pooled.flatten(1)
    return TypeFeatures(sums.unflatten(-1, (PARTS, -1)), members.sum(dim=-1))
