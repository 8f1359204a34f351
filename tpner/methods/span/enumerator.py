"""The span enumerator: a score for every span of every type, up to a cap on width."""

from collections.abc import Sequence

from tpner.inference.arrays import Array, convert_like
from tpner.inference.backend import Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.span_arithmetic import sum_parts
from tpner.text.tokens import Tokens


def score_spans(texts: Sequence[Tokens], encoding: Encoding, heads: HeadWeights) -> Array:
    """Return (texts * depths, tokens, widths, types). Each depth is a segmentation of its own."""
    indices = convert_like(encoding.batch.first_subword_indices, encoding.projections)
    # (texts, tokens, types, depths, PARTS)
    scores = encoding.projections[indices].reshape(*indices.shape, *heads.bias.shape) + heads.bias
    if heads.word_feature_bias is not None:
        from tpner.text.word_features import compute_word_features

        features = convert_like(compute_word_features(texts), scores)
        scores = scores + heads.word_feature_bias.swapaxes(0, 1)[features].sum(2)[:, :, :, None]
    by_depth = scores.swapaxes(2, 3).swapaxes(1, 2)
    return sum_parts(by_depth.reshape(-1, *by_depth.shape[2:]), heads.width_bias)
