"""Prediction with `tpner`: enumerate spans, score the prompts of the best, and explain them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import save_file

from tpner.inference.arrays import Array, Floats, Ints, to_numpy
from tpner.inference.backend import Backend, Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.prompts import Prompts, rank_prompts
from tpner.inference.semi_crf import compute_marginals
from tpner.inference.span_arithmetic import PARTS
from tpner.inference.weights import TOPICS_FILE, TYPE_ENCODER_FILE, TrainingRecord, Weights
from tpner.lda.topics import Topics, serialize_topics
from tpner.methods.span import type_encoder
from tpner.methods.span.enumerator import score_spans
from tpner.methods.span.scorer import (
    CONTENT_FREE_TEXT,
    PromptScorer,
    build_trie,
    list_content_free_candidates,
)
from tpner.methods.span.type_encoder import MENTIONS, SOURCES, Parameters, TypeFeatures
from tpner.records import Explanation
from tpner.settings import SpanSettings
from tpner.templates.schema import Schema
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import Tokens, detokenize_text

RELIABLE_MENTION_COUNT = 8
"""Fewer mentions of a type are discounted, or one odd mention would outweigh its name."""
_INNERMOST_BIAS = (2.0, 0.0, -1.5)
"""Added to an untrained type's parts at depth 1, where it favours shorter spans."""


@dataclass(frozen=True, kw_only=True)
class SpanRecognizer:
    backend: Backend
    weights: Weights
    heads: HeadWeights
    """In NumPy, with one row for each of `schema.model_types`."""
    type_encoder: Parameters | None
    """Only pre-trained weights have one."""
    schema: Schema
    topics: Topics
    settings: SpanSettings
    record: TrainingRecord
    mentions: Mapping[str, tuple[Array, int]] = field(default_factory=dict)
    """By label, the sum and count of the pooled mentions that `with_schema` has been given."""

    @property
    def max_width(self) -> int:
        return len(self.heads.width_bias)

    @property
    def can_encode_types(self) -> bool:
        return self.type_encoder is not None

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts.build(self.schema, self.topics, self.settings, self.backend.subwords)

    @cached_property
    def scorer(self) -> PromptScorer:
        trie = build_trie([self.prompts], start_id=self.backend.subwords.special_ids.start)
        heads = self.heads.extend_vocabulary(self.prompts.list_ids())
        return PromptScorer(self.backend, trie, self.backend.convert_heads(heads))

    def predict_spans(self, texts: Sequence[Tokens], min_score: float) -> list[list[Span]]:
        return self.backend.map_batches(texts, partial(self._predict_batch, min_score=min_score))

    def explain_spans(
        self, tokens: Tokens, spans: Sequence[Span], min_score: float
    ) -> list[Explanation]:
        """Score every type's prompts for each of `spans`, with nothing pruned."""
        explain = partial(self._explain_text, spans=spans, min_score=min_score)
        return self.backend.map_batches([tokens], explain)[0]

    def with_schema(self, schema: Schema, examples: Sequence[Example] = ()) -> Self:
        """Keep the trained types' weights, and encode all others from `schema` and `examples`."""
        mentions = dict(self.mentions)
        for span, pooled in type_encoder.pool_examples(self.backend, examples):
            total, count = mentions.get(span.label, (0.0, 0))
            mentions[span.label] = total + pooled, count + 1
        old_types, new_types = self.schema.model_types, schema.model_types
        changed = {span.label for example in examples for span in example.spans}
        kept = [
            label
            for label, entity_type in new_types.items()
            if label in old_types
            and (
                old_types[label].trained
                or (old_types[label] == entity_type and label not in changed)
            )
        ]
        old_rows = [list(old_types).index(label) if label in kept else -1 for label in new_types]
        result = replace(self, schema=schema, mentions=mentions)
        heads = self.heads.extend_vocabulary(result.prompts.list_ids())
        heads = heads.select_types(old_rows, depth_count=1 + schema.nested)
        if rows := [row for row, label in enumerate(new_types) if label not in kept]:
            result._encode_types(heads, rows)
        record = self.record.model_copy(update={"prompts": result.prompts.list_texts()})
        topics = {label: words for label, words in self.topics.items() if label in new_types}
        return replace(result, heads=heads, record=record, topics=topics)

    def collect_features(self, labels: Sequence[str]) -> TypeFeatures:
        """Encode the prompts of `labels`, and add their `mentions`."""
        hidden_size, types = self.heads.weight.shape[-1], self.schema.model_types
        sums = np.zeros((len(labels), len(SOURCES), PARTS, hidden_size), np.float32)
        counts = np.zeros(sums.shape[:2], np.int64)
        prompts = []
        for row, label in enumerate(labels):
            words = [topic.word for topic in self.topics.get(label, ())]
            prompts.append(
                type_encoder.build_type_prompt(types[label], words[: self.settings.topic_words])
            )
            sums[row, MENTIONS], counts[row, MENTIONS] = self.mentions.get(label, (0.0, 0))
        rows = [row for row, prompt in enumerate(prompts) for _ in prompt.spans]
        pooled_spans = type_encoder.pool_examples(self.backend, prompts)
        for row, (span, pooled) in zip(rows, pooled_spans, strict=True):
            sums[row, SOURCES.index(span.label)] += pooled
            counts[row, SOURCES.index(span.label)] += 1
        return TypeFeatures(sums, counts)

    def save(self, directory: Path) -> None:
        self.weights.save(directory)
        self.backend.subwords.save(directory)
        self.heads.save(directory)
        self.record.save(directory)
        (directory / TOPICS_FILE).write_text(serialize_topics(self.topics), encoding="utf-8")
        if self.type_encoder is not None:
            save_file(dict(self.type_encoder), directory / TYPE_ENCODER_FILE)

    def _encode_types(self, heads: HeadWeights, rows: list[int]) -> None:
        """Fill these `rows` of `heads`. With no type encoder they are left at zero."""
        if self.type_encoder is None:
            return
        labels = list(self.schema.model_types)
        features = self.collect_features([labels[row] for row in rows])
        parameters = {name: array.astype(np.float32) for name, array in self.type_encoder.items()}
        weight, bias = type_encoder.encode_types(parameters, features)
        if (counts := features.counts[:, MENTIONS]).any():
            is_prompt = np.arange(len(SOURCES)) != MENTIONS
            prompt_only = TypeFeatures(
                features.sums * is_prompt[:, None, None], features.counts * is_prompt
            )
            prompt_weight, prompt_bias = type_encoder.encode_types(parameters, prompt_only)
            discount = (1 - counts / RELIABLE_MENTION_COUNT).clip(min=0)[:, None]
            weight += discount[..., None] * (prompt_weight - weight)
            bias += discount * (prompt_bias - bias)
        heads.weight[rows], heads.bias[rows] = weight[:, None], bias[:, None]
        heads.bias[rows, 1:] += _INNERMOST_BIAS
        heads.context[rows] = type_encoder.encode_context(parameters, features)
        if self.settings.uses_decoder:
            scorer = replace(self, heads=heads).scorer
            candidates = list_content_free_candidates(0, len(labels))[rows]

            def score_batch(texts: Sequence[Tokens]) -> list[Array]:
                encoding = self.backend.encode_texts(texts)
                return [to_numpy(scorer.score_candidates(encoding, candidates))]

            (heads.prompt_offset[rows],) = self.backend.map_batches(
                [CONTENT_FREE_TEXT], score_batch
            )

    def _enumerate_spans(
        self, texts: Sequence[Tokens], min_probability: float
    ) -> tuple[Encoding, Ints, Ints, Floats]:
        """Return candidates (candidates, 4), and their depths and log-probabilities."""
        heads, depth_count = self.scorer.heads, self.heads.weight.shape[1]
        encoding = self.backend.encode_texts(texts, heads)
        lengths = np.repeat(list(map(len, texts)), depth_count)
        marginals = compute_marginals(score_spans(texts, encoding, heads), lengths)
        candidates, probabilities = marginals.select_spans(min_probability)
        candidates[:, 0], depths = np.divmod(candidates[:, 0], depth_count)
        return encoding, candidates, depths, np.log(probabilities)

    def _score_templates(self, encoding: Encoding, candidates: Ints) -> Floats:
        """Return each candidate's template term, before its weight."""
        if not (len(candidates) and self.settings.template_weight):
            return np.zeros(len(candidates))
        log_likelihoods = to_numpy(self.scorer.score_candidates(encoding, candidates))
        terms: Floats = (log_likelihoods - self.heads.prompt_offset[candidates[:, 3]]).clip(max=0)
        return terms

    def _predict_batch(self, texts: Sequence[Tokens], min_score: float) -> list[list[Span]]:
        encoding, candidates, depths, totals = self._enumerate_spans(texts, min_score)
        totals += self.settings.template_weight * self._score_templates(encoding, candidates)
        labels = list(self.prompts.positive)
        spans: list[list[Span]] = [[] for _ in texts]
        for (text, start, end, type_id), depth, score in zip(
            candidates.tolist(), depths.tolist(), np.exp(totals).clip(max=1).tolist(), strict=True
        ):
            if score >= min_score:
                spans[text].append(Span(start, end, labels[type_id], score, depth))
        return spans

    def _explain_text(
        self, texts: Sequence[Tokens], spans: Sequence[Span], min_score: float
    ) -> list[list[Explanation]]:
        encoding, candidates, depths, log_probabilities = self._enumerate_spans(
            texts, min_score / 2
        )
        keys = [(*row[1:], depth) for row, depth in zip(candidates.tolist(), depths, strict=True)]
        labels, weight = list(self.prompts.positive), self.settings.template_weight
        prompts = list(chain.from_iterable(self.prompts.positive.values()))
        offsets = self.heads.prompt_offset.repeat(self.scorer.trie.prompt_counts)
        explanations = []
        for start, end, label, _, depth in spans:
            index = keys.index((start, end, labels.index(label), depth))
            template_term = self._score_templates(encoding, candidates[[index]]).item()
            ranked = []
            if weight:
                every_type = np.array([(0, start, end, i) for i in range(len(labels))])
                values = (
                    to_numpy(self.scorer.score_prompts(encoding, every_type)) - offsets
                ).tolist()
                mention = detokenize_text(texts[0][start:end])
                ranked = list(rank_prompts(prompts, values, mention=mention, label=label))
                ranked.sort(key=lambda prompt: prompt.label != label)
            explanations.append(
                Explanation(
                    float(log_probabilities[index]),
                    template_term,
                    weight,
                    math.log(min_score),
                    tuple(ranked),
                )
            )
        return [explanations]
