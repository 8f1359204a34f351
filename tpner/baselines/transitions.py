"""A CRF's transition matrix, with one step of the forward, backward and Viterbi recursions.

Any entity may follow any other, so the matrix grows with the square of the number of types. Most
of those scores are equal, unless a neural CRF has learnt them all. So the rows of entity-final
tags are stored as one shared row, and each entry above that row as an edge. A step then costs
O(tags + edges), and its result is exact.
"""

from functools import cached_property
from typing import Any

import numpy as np

from tpner.baselines.tags import OUTSIDE, TagSet
from tpner.inference.arrays import Floats

_MIN_SPARSE_STATES = 150
_MAX_SPARSE_DENSITY = 0.15
"""With fewer states, or a higher ratio of edges to entries, a dense matrix product is faster."""
_MAX_VITERBI_CANDIDATES = 1 << 20
"""Bounds the temporary (texts, edges) array."""


class Transitions:
    """`scores` is (states, states), from the row's tag to the column's. States are tags + 1."""

    def __init__(self, scores: Floats, tags: TagSet) -> None:
        self.scores = np.where(tags.allowed, scores, -np.inf).astype(np.float64)
        self.scores[tags.border, tags.border] = 0.0
        self.weights = np.exp(self.scores)
        self._is_final = tags.ends_entity
        self._shared_scores = self.scores[self._is_final].min(axis=0)
        self._shared_weights = np.exp(self._shared_scores)

        is_edge = self.scores > np.where(self._is_final[:, None], self._shared_scores, -np.inf)
        is_edge[OUTSIDE] = True  # `reduceat` needs an edge in every column.
        self._targets, self._sources = np.nonzero(is_edge.T)
        self._first_edges = np.searchsorted(self._targets, np.arange(len(is_edge)))
        self._edge_scores = self.scores[self._sources, self._targets]
        self._is_sparse = (
            len(is_edge) >= _MIN_SPARSE_STATES and is_edge.mean() < _MAX_SPARSE_DENSITY
        )

    def sum_predecessors(self, messages: Floats) -> Floats:
        """Return `messages @ weights`, for (texts, states) non-negative messages."""
        if not self._is_sparse:
            return np.asarray(messages @ self.weights)
        sums: Floats = np.outer(messages @ self._is_final, self._shared_weights)
        sums += (self._edge_weights[1] @ messages.T).T
        return sums

    def sum_successors(self, messages: Floats) -> Floats:
        """Return `messages @ weights.T`."""
        if not self._is_sparse:
            return np.asarray(messages @ self.weights.T)
        sums: Floats = np.outer(messages @ self._shared_weights, self._is_final)
        sums += (self._edge_weights[0] @ messages.T).T
        return sums

    def maximize_predecessors(self, path_scores: Floats) -> Floats:
        """Return each state's best `path_scores` plus transition score, (texts, states)."""
        best: Floats = path_scores[:, self._is_final].max(axis=1)[:, None] + self._shared_scores
        chunk_size = max(1, _MAX_VITERBI_CANDIDATES // len(self._sources))
        for start in range(0, len(best), chunk_size):
            chunk = slice(start, start + chunk_size)
            candidates = path_scores[chunk].take(self._sources, axis=1) + self._edge_scores
            best_edges = np.maximum.reduceat(candidates, self._first_edges, axis=1)
            np.maximum(best[chunk], best_edges, out=best[chunk])
        return best

    @cached_property
    def _edge_weights(self) -> tuple[Any, Any]:
        """What the edges add to the shared row, as a sparse matrix and its transpose."""
        from scipy.sparse import csr_array

        shared = self._is_final[self._sources] * self._shared_weights[self._targets]
        values = np.exp(self._edge_scores) - shared
        matrix = csr_array((values, (self._sources, self._targets)), shape=self.scores.shape)
        return matrix, matrix.T.tocsr()
