"""What jieba knows of each token, as ids for an embedding table."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tpner.text.tokens import Tokens
from tpner.text.words import segment_words

_SINGLE, _FIRST, _INNER, _LAST = range(1, 5)
_TAGS = ["", "nr", "ns", "nt", "nz", "vn", *"abcdefghijklmnopqrstuvxyz"]
_TAG_IDS = {tag: number for number, tag in enumerate(_TAGS, start=_LAST + 1)}
FEATURE_COUNT = _LAST + 1 + len(_TAGS)


def compute_word_features(texts: Sequence[Tokens]) -> NDArray[np.int64]:
    """(texts, tokens, 2): position in the word, and part of speech. 0 stands for no knowledge."""
    features = np.zeros((len(texts), max(map(len, texts)), 2), dtype=np.int64)
    for row, tokens in zip(features, texts, strict=True):
        pairs: list[tuple[int, int]] = []
        for word in segment_words(tokens):
            tag = _TAG_IDS.get(word.tag[:2]) or _TAG_IDS.get(word.tag[:1], 0)
            inner = word.end - word.start - 2
            positions = [_SINGLE] if inner < 0 else [_FIRST, *[_INNER] * inner, _LAST]
            pairs += [(position, tag) for position in positions]
        row[: len(pairs)] = pairs
    return features
