"""From tokens to spans, on NumPy arrays or torch tensors."""

import numpy as np

from tpner.inference.arrays import Array, Ints, convert_like, get_namespace

PARTS = 3
"""A token is scored as the start of a span, as its end, and as lying inside it."""


def sum_parts(token_scores: Array, width_bias: Array) -> Array:
    """Score every span as start + end + sum(inside) / sqrt(width) + a width bias.

    Spans that pass the end of their text get arbitrary values.

    Args:
        token_scores: (texts, tokens, types, PARTS)
        width_bias: (widths,)

    Returns:
        (texts, tokens, widths, types), with no more widths than tokens.
    """
    start, end, inside = (token_scores[..., part] * 1 for part in range(PARTS))  # Contiguous.
    token_count = token_scores.shape[1]
    # Widths come before tokens in memory, which gives each operation a long inner loop.
    extents = np.arange(min(len(width_bias), token_count))[:, None]
    last = convert_like(np.minimum(extents + np.arange(token_count), token_count - 1), end)
    cumulative = inside.cumsum(1)
    scores = _take_tokens(cumulative, last)
    scores -= (cumulative - inside)[:, None]
    scores *= convert_like((extents[..., None] + 1) ** -0.5, scores)
    scores += _take_tokens(end, last)
    scores += start[:, None]
    scores += width_bias[:token_count, None, None]
    return scores.swapaxes(1, 2)


def pool_spans(states: Array, first_subword_indices: Ints, spans: Ints) -> Array:
    """Return (spans, PARTS, hidden): the first, last and mean token state of each span.

    Args:
        states: (subwords, hidden)
        first_subword_indices: (texts, tokens)
        spans: (spans, 3) text, start and end.
    """
    text, start, end = spans.T
    widths = end - start
    tokens = np.minimum(start[:, None] + np.arange(widths.max()), end[:, None] - 1)
    # (spans, widths, hidden), in which a narrower span repeats its last token.
    gathered = states[convert_like(first_subword_indices[text[:, None], tokens], states)]
    weights = (np.arange(tokens.shape[1]) < widths[:, None]) / widths[:, None]
    mean = (gathered * convert_like(weights[..., None], states)).sum(1)
    return get_namespace(states).stack([gathered[:, 0], gathered[:, -1], mean], 1)


def _take_tokens(values: Array, indices: Array) -> Array:
    """Return `values[:, indices]`, whose result NumPy would not lay out in row-major order."""
    return values.take(indices, axis=1) if isinstance(values, np.ndarray) else values[:, indices]
