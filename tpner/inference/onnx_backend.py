"""Runs TP-NER's networks in ONNX Runtime, on the graphs of `export.onnx_export`.

A text's numbers are the same to the last bit in any batch, because nothing is scaled by the batch
and attention runs on equal lengths only.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from tpner.cpu import count_usable_cores
from tpner.errors import ModelError
from tpner.inference.arrays import Array
from tpner.inference.backend import Encoding
from tpner.inference.batching import BatchFunction, batch_evenly, run_batches, run_in_batches
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PrefixTreeBatch
from tpner.inference.span_arithmetic import pool_spans
from tpner.inference.subwords import SubwordTokenizer
from tpner.inference.weights import DECODER_GRAPH, ENCODER_GRAPH, StoredWeights
from tpner.text.tokens import Tokens

_BATCH_VALUES, _MAX_BATCH_TOKENS = 256 * 768, 1024
"""A core is fastest when a batch's states, tokens times hidden size, stay in its caches."""
_MIN_TOKENS_PER_WORKER = 40
"""With fewer tokens than this for each core, the cores are faster on one shared batch."""
_MAX_THREADS_PER_BATCH = 8


class OnnxBackend:
    """A `Backend`. The sessions map the weights from disk."""

    def __init__(self, directory: Path, subwords: SubwordTokenizer, *, hidden_size: int) -> None:
        self.subwords = subwords
        self.node_budget = min(_BATCH_VALUES // hidden_size, _MAX_BATCH_TOKENS)
        self._no_heads = np.zeros((1, hidden_size), np.float32)
        self._core_count = count_usable_cores()
        self._threads_per_batch = min(self._core_count, _MAX_THREADS_PER_BATCH)
        self._sessions = {
            name: _create_session(directory / name, self._threads_per_batch)
            for name in (ENCODER_GRAPH, DECODER_GRAPH)
            if (directory / name).exists()
        }
        self._weights = StoredWeights(directory)
        self._worker_sessions: dict[str, Any] = {}
        self._lock, self._local = threading.Lock(), threading.local()

    def map_batches[Result](
        self, texts: Sequence[Tokens], function: BatchFunction[Result]
    ) -> list[Result]:
        """Cores share each batch of a small input. Of a large one, each takes whole batches."""
        token_count = sum(map(len, texts))
        worker_count = min(self._core_count, len(texts), token_count // _MIN_TOKENS_PER_WORKER)
        if worker_count < max(self._threads_per_batch, 2):
            return run_in_batches(texts, function, budget=self.node_budget)
        with ThreadPoolExecutor(worker_count, initializer=self._start_worker) as pool:
            if token_count < 2 * worker_count * self.node_budget:  # One batch each, so none idles.
                batches = batch_evenly(texts, count=worker_count)
                return run_batches(batches, texts, function, pool.map)
            return run_in_batches(texts, function, budget=self.node_budget, mapper=pool.map)

    def convert_heads(self, heads: HeadWeights) -> HeadWeights:
        return heads

    def encode_texts(self, texts: Sequence[Tokens], heads: HeadWeights | None = None) -> Encoding:
        batch = self.subwords.encode_batch(texts)
        changes = np.flatnonzero(np.diff(np.diff(batch.offsets), prepend=0, append=0))
        start, end = batch.offsets[changes[:-1]], batch.offsets[changes[1:]]
        weight = heads.weight if heads else self._no_heads
        states, projections = self._run_graph(
            ENCODER_GRAPH,
            ids=batch.ids,
            positions=batch.positions,
            groups=np.stack([start, end, start, end, np.diff(changes)], axis=1),
            head_weight=weight.reshape(-1, weight.shape[-1]),
        )
        return Encoding(batch, states, projections)

    def score_prompts(
        self, encoding: Encoding, trees: PrefixTreeBatch, heads: HeadWeights
    ) -> Array:
        batch, (text, _, _, type_ids) = encoding.batch, trees.roots.T
        nodes, ones = [trees.offsets[:-1], trees.offsets[1:]], np.ones_like(text)
        pooled = pool_spans(encoding.states, batch.first_subword_indices, trees.roots[:, :3])
        query, node, target_ids = trees.steps.T
        (log_probabilities,) = self._run_graph(
            DECODER_GRAPH,
            ids=trees.ids,
            positions=trees.depths,
            tree_indices=trees.tree_indices,
            spans=pooled.reshape(len(pooled), -1),
            context=heads.context[type_ids],
            ancestors=trees.ancestors,
            self_groups=np.stack([*nodes, *nodes, ones], axis=1),
            encoder_states=encoding.states,
            cross_groups=np.stack([*nodes, batch.offsets[text], batch.offsets[text + 1], ones], 1),
            output_ids=heads.output_ids,
            output_delta=heads.output_delta,
        )
        columns = np.searchsorted(heads.output_ids, target_ids)
        return np.bincount(query, log_probabilities[node, columns])

    def _start_worker(self) -> None:
        """Give this thread single-threaded sessions: workers that share a thread pool lose 30%.

        They hold a second copy of the packed weights, so they are created only for a large input.
        """
        with self._lock:
            if not self._worker_sessions and self._weights.is_unchanged():
                directory = self._weights.directory
                self._worker_sessions = {
                    x: _create_session(directory / x, 1) for x in self._sessions
                }
        self._local.sessions = self._worker_sessions or self._sessions

    def _run_graph(self, graph: str, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        sessions = getattr(self._local, "sessions", self._sessions)
        if graph not in sessions:
            raise ModelError(f"The model is damaged: it has no {graph}. Copy it again.")
        outputs: list[NDArray[Any]] = sessions[graph].run(None, inputs)
        return outputs


def _create_session(path: Path, thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Otherwise a memory layout is planned, and kept for good, for each new batch shape.
    options.enable_mem_pattern = False
    # Otherwise a graph's threads spin after its run, on cores that the next graph needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
