"""The linear-chain CRF over a batch: partition function, marginals and Viterbi.

Only paths that the tag scheme allows are counted. The sums run on probabilities, rescaled at each
token, so a step is one matrix product for the whole batch and takes no logarithm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tpner.baselines.tags import TagSet
from tpner.baselines.transitions import Transitions
from tpner.inference.arrays import Floats, Ints
from tpner.text.spans import Span

_MIN_EMISSION = -200.0
"""Relative to a token's best emission. It keeps some allowed path above float64's underflow."""


class Expectations(NamedTuple):
    """log Z, and its gradients."""

    log_partition: Floats
    """(texts,)"""
    tags: Floats
    """(texts, tokens, tags): each tag's marginal probability, 0 at padding."""
    transitions: Floats
    """Expected transition counts in the whole batch: (tags + 1, tags + 1), or (pairs,)."""


class _Messages(NamedTuple):
    """Arrays of (tokens + 2, texts, tags + 1), each step with its own scale, and log Z."""

    forward: Floats
    backward: Floats
    """Like `forward`, it includes the step's own emission."""
    marginals: Floats
    """`forward` times `backward` with the emission counted once. Not normalised."""
    log_partition: Floats


class Lattice:
    """A path's score is the sum of its emissions and transitions, from border to border.

    Args:
        emissions: (texts, tokens, tags), with anything at padding.
        transitions: (tags + 1, tags + 1) scores, or a `Transitions` that batches share.
    """

    def __init__(
        self,
        emissions: Floats,
        lengths: Sequence[int],
        transitions: Floats | Transitions,
        tags: TagSet,
    ) -> None:
        text_count, token_count, border = emissions.shape
        self._tags = tags
        self._transitions = (
            transitions if isinstance(transitions, Transitions) else Transitions(transitions, tags)
        )
        # (tokens + 2, texts, tags + 1): a border on either side, and wherever there is padding.
        self._emissions = np.empty((token_count + 2, text_count, border + 1))
        positions = np.arange(-1, token_count + 1)[:, None]
        is_border = (positions < 0) | (positions >= np.asarray(lengths))
        scores = self._emissions[..., :border]
        scores[1:-1] = emissions.swapaxes(0, 1)
        scores[is_border] = 0.0
        best_scores = scores.max(axis=-1, keepdims=True)
        self._log_scale = best_scores.sum(axis=(0, 2))
        scores -= best_scores
        scores.clip(_MIN_EMISSION, out=scores)
        scores[is_border] = -np.inf
        self._emissions[..., border] = np.where(is_border, 0.0, -np.inf)

    def compute_expectations(self, pairs: tuple[Ints, Ints] | None = None) -> Expectations:
        """`pairs` limits the transition counts to these source and target tags."""
        forward, backward, marginals, log_partition = self._compute_messages()
        totals = marginals[1:].sum(axis=-1, keepdims=True)
        marginals[1:] /= totals
        forward[:-1] /= totals
        sources, targets = (m.reshape(-1, m.shape[-1]) for m in (forward[:-1], backward[1:]))
        if pairs is None:
            counts = (sources.T @ targets) * self._transitions.weights
            counts[-1, -1] = 0.0
        else:
            columns = sources.take(pairs[0], axis=1), targets.take(pairs[1], axis=1)
            counts = np.einsum("ij,ij->j", *columns) * self._transitions.weights[pairs]
        return Expectations(log_partition, marginals[1:-1, :, :-1].swapaxes(0, 1), counts)

    def decode_paths(self) -> Ints:
        """Return Viterbi paths (texts, tokens + 1), padded with the border."""
        step_count, text_count, _ = self._emissions.shape
        scores = self._emissions.copy()
        for step in range(1, step_count - 1):
            scores[step] += self._transitions.maximize_predecessors(scores[step - 1])
        # Recomputing one predecessor is cheaper than keeping a backpointer for every tag.
        paths = np.full((step_count, text_count), self._tags.border)
        for step in range(step_count - 2, 0, -1):
            incoming = self._transitions.scores.T[paths[step + 1]]
            paths[step] = (scores[step] + incoming).argmax(axis=1)
        return paths[1:].T

    def decode_spans(self) -> list[list[Span]]:
        """Return the best path's entities, each scored by the probability of all paths with it."""
        paths = self.decode_paths()
        _, backward, marginals, _ = self._compute_messages()
        current, following = paths[:, :-1].T, paths[:, 1:].T
        # Given the text, tags are a Markov chain: an entity is its first tag, then each of its
        # other tags given the one before, then any tag that does not continue it.
        successors = self._transitions.weights[current] * backward[2:]
        start_probabilities = _gather_probabilities(marginals[1:-1], current)
        step_probabilities = _gather_probabilities(successors, following)
        stop_probabilities = ((successors @ ~self._tags.continues) / successors.sum(axis=-1)).T

        def compute_probability(text: int, start: int, end: int) -> float:
            inside = step_probabilities[text, start : end - 1].prod()
            total = start_probabilities[text, start] * inside * stop_probabilities[text, end - 1]
            return min(float(total), 1.0)

        return [
            [
                Span(start, end, label, compute_probability(text, start, end))
                for start, end, label in self._tags.decode_entities(path)
            ]
            for text, path in enumerate(paths.tolist())
        ]

    def _compute_messages(self) -> _Messages:
        forward = np.exp(self._emissions)
        backward, marginals = forward.copy(), np.empty_like(forward)
        scales = np.ones((*forward.shape[:-1], 1))
        marginals[0] = 1.0
        for step in range(1, len(forward)):
            marginals[step] = self._transitions.sum_predecessors(forward[step - 1])
            forward[step] *= marginals[step]
            forward[step] /= forward[step].sum(axis=-1, keepdims=True, out=scales[step])
        for step in reversed(range(len(forward) - 1)):
            backward[step] *= self._transitions.sum_successors(backward[step + 1])
            backward[step] /= backward[step].sum(axis=-1, keepdims=True)
        marginals *= backward
        log_partition = np.log(scales[..., 0]).sum(axis=0) + self._log_scale
        return _Messages(forward, backward, marginals, log_partition)


def _gather_probabilities(weights: Floats, tag_ids: Ints) -> Floats:
    """Return (texts, tokens) shares of `tag_ids` (tokens, texts) in (tokens, texts, tags + 1)."""
    selected = np.take_along_axis(weights, tag_ids[..., None], axis=-1)[..., 0]
    probabilities: Floats = (selected / weights.sum(axis=-1)).T
    return probabilities
