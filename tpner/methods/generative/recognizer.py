"""Prediction with `tpner-paper`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from tpner.inference.arrays import Floats, to_numpy
from tpner.inference.backend import Encoding
from tpner.inference.prefix_tree import Query, pack_queries
from tpner.inference.prompts import Prompts, rank_prompts
from tpner.inference.recognizer import LoadRequest
from tpner.inference.subwords import SubwordTokenizer
from tpner.inference.weights import TOPICS_FILE, StoredWeights, TrainingRecord, Weights
from tpner.lda.topics import Topics, read_topics, serialize_topics
from tpner.methods.generative.decoding import build_query, decode_spans
from tpner.nn.backbone import load_trained_bart
from tpner.nn.device import select_device
from tpner.nn.prompt_decoder import GenerativeDecoder
from tpner.nn.torch_backend import TorchBackend
from tpner.records import Explanation
from tpner.settings import GenerativeSettings
from tpner.text.spans import Span
from tpner.text.tokens import Tokens, detokenize_text

_MAX_NODES = 4096
"""Attention within a tree is quadratic, and all spans of a text share one tree."""


@dataclass(frozen=True, kw_only=True)
class GenerativeRecognizer:
    backend: TorchBackend
    weights: Weights
    prompts: Prompts
    topics: Topics
    record: TrainingRecord

    @property
    def max_width(self) -> int:
        return self.record.max_width

    def predict_spans(self, texts: Sequence[Tokens], min_score: float) -> list[list[Span]]:
        def predict_batch(batch: Sequence[Tokens]) -> list[list[Span]]:
            score = partial(self._score_queries, self.backend.encode_texts(batch))
            token_ids = list(map(self.backend.subwords.encode_tokens, batch))
            return decode_spans(token_ids, score, self.prompts, max_width=self.max_width)

        return self.backend.map_batches(texts, predict_batch)

    def explain_spans(
        self, tokens: Tokens, spans: Sequence[Span], min_score: float
    ) -> list[Explanation]:
        """Score every prompt of each of `spans`, with nothing pruned."""
        prompts, token_ids = (
            self.prompts.list_prompts(),
            self.backend.subwords.encode_tokens(tokens),
        )

        def explain_span(encoding: Encoding, span: Span) -> Explanation:
            queries = [build_query(0, token_ids[span.start : span.end], p.ids) for p in prompts]
            values = self._score_queries(encoding, queries).tolist()
            mention = detokenize_text(tokens[span.start : span.end])
            ranked = rank_prompts(prompts, values, mention=mention, label=span.label)
            best = next(prompt.log_likelihood for prompt in ranked if prompt.label == span.label)
            return Explanation(0.0, best, 1.0, values[-1], ranked)

        def explain_text(texts: Sequence[Tokens]) -> list[list[Explanation]]:
            return [list(map(partial(explain_span, self.backend.encode_texts(texts)), spans))]

        return self.backend.map_batches([tokens], explain_text)[0]

    def save(self, directory: Path) -> None:
        self.weights.save(directory)
        self.backend.subwords.save(directory)
        self.record.save(directory)
        (directory / TOPICS_FILE).write_text(serialize_topics(self.topics), encoding="utf-8")

    def _score_queries(self, encoding: Encoding, queries: Iterable[Query]) -> Floats:
        return to_numpy(score_queries(self.backend, encoding, queries).double())


def score_queries(backend: TorchBackend, encoding: Encoding, queries: Iterable[Query]) -> Tensor:
    """Return (queries,) log-likelihoods. Queries of one text should be consecutive."""
    start_id, budget = backend.subwords.special_ids.start, min(backend.node_budget, _MAX_NODES)
    batches = pack_queries(queries, start_id=start_id, budget=budget)
    results = [backend.score_prompts(encoding, trees) for trees in batches]
    return torch.cat(results) if results else torch.zeros(0, device=backend.device)


def load_recognizer(request: LoadRequest, settings: GenerativeSettings) -> GenerativeRecognizer:
    directory, device = request.directory, select_device(request.device)
    bart, subwords = load_trained_bart(directory), SubwordTokenizer.load(directory)
    topics = read_topics(directory / TOPICS_FILE)
    prompts = Prompts.build(request.schema, topics, settings, subwords)
    full_precision = request.full_precision or settings.precision == "full"
    decoder = GenerativeDecoder(bart)
    return GenerativeRecognizer(
        backend=TorchBackend(bart, decoder, subwords, device, full_precision=full_precision),
        weights=StoredWeights(directory),
        prompts=prompts,
        topics=topics,
        record=TrainingRecord.load(directory, prompts.list_texts()),
    )
