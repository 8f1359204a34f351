"""Span probabilities under a semi-Markov CRF, by an explicit forward-backward pass.

A segmentation is a set of typed spans that do not overlap. Its score is the sum of theirs, and
tokens outside spans score 0. Index `[text, start, w, type]` is the span `start : start + w + 1`.
The axis of types stays on its device; only the recurrence over tokens runs on the host.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tpner.inference.arrays import Array, Floats, Ints, convert_like, get_namespace, to_numpy

MIN_SCORE, _MAX_SCORE = -60.0, 80.0
"""Scores are clipped so that their exponentials, and sums of those, fit float32."""


class Marginals(NamedTuple):
    """A typed span's probability is its weight times its span's scale."""

    weights: Array
    """(texts, tokens, widths, types), the exponentials of the scores."""
    scale: Floats
    """(texts, tokens, widths), 0 for spans that pass their text's end."""
    span_probabilities: Floats
    """(texts, tokens, widths), summed over types."""
    log_partition: Floats
    """(texts,)"""

    def compute_probabilities(self) -> Array:
        """Return (texts, tokens, widths, types)."""
        return self.weights * convert_like(self.scale[..., None], self.weights)

    def select_spans(self, min_probability: float) -> tuple[Ints, Floats]:
        """Return (spans, 4) text, start, end and type, and (spans,) their probabilities."""
        indices = np.nonzero(self.span_probabilities >= min_probability)
        weights = to_numpy(self.weights[tuple(convert_like(i, self.weights) for i in indices)])
        probabilities = weights * self.scale[indices][:, None]
        span, type_id = np.nonzero(probabilities >= min_probability)
        text, start, extent = (index[span] for index in indices)
        spans = np.stack([text, start, start + extent + 1, type_id], axis=1)
        return spans, probabilities[span, type_id]


def compute_marginals(scores: Array, lengths: Sequence[int] | Ints) -> Marginals:
    """Sum over all segmentations.

    Args:
        scores: (texts, tokens, widths, types)
        lengths: (texts,) tokens before the padding.
    """
    text_count, token_count, width_count, _ = scores.shape
    xp = get_namespace(scores)
    weights = xp.exp(scores.clip(MIN_SCORE, _MAX_SCORE))
    starts, extents = np.arange(token_count)[:, None], np.arange(width_count)
    fits = starts + extents < np.asarray(lengths)[:, None, None]
    # NumPy's einsum sums over a short axis several times as fast as its sum.
    span_weights = to_numpy(xp.einsum("...t->...", weights)).astype(np.float64) * fits

    by_start = span_weights.transpose(1, 2, 0)
    by_end = by_start[starts - extents, extents] * (starts >= extents)[..., None]
    # The backward pass is the forward pass of the reversed text, so both share one loop.
    totals = _accumulate_paths(np.concatenate([by_end, by_start[::-1]], axis=2))
    forward, backward = totals[:, :text_count].T, totals[::-1, text_count:].T
    log_partition = forward[:, -1]
    after = np.concatenate([backward[:, 1:], np.zeros((text_count, width_count - 1))], axis=1)
    before = forward[:, :-1] - log_partition[:, None]
    scale = np.exp(before[..., None] + sliding_window_view(after, width_count, axis=1)) * fits
    return Marginals(weights, scale, span_weights * scale, log_partition)


def _accumulate_paths(weights: Floats) -> Floats:
    """Return (tokens + 1, texts): the log of the total weight of each prefix's segmentations.

    Totals are kept relative to the latest, which is the largest, so no step needs a logarithm.

    Args:
        weights: (tokens, widths, texts), of the spans that end at each token. It is overwritten.
    """
    weights[:, 0] += 1.0  # A token may also be outside every span.
    ratios = np.ones((len(weights) + 1, weights.shape[2]))
    recent = np.ones(weights.shape[1:])
    for ratio, step in zip(ratios[1:], weights, strict=True):
        np.add.reduce(step * recent, axis=0, out=ratio)
        recent[1:] = recent[:-1] / ratio
    return np.log(ratios).cumsum(axis=0)
