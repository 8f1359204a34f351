"""Token features: the feature CRF's templates, and shapes for every tagger."""

from collections.abc import Callable
from functools import lru_cache

from tpner.text.tokens import Tokens, is_han
from tpner.text.words import segment_words

SHAPES: tuple[Callable[[str], bool], ...] = (
    is_han,
    str.isdigit,
    str.islower,
    str.istitle,
    str.isupper,
    str.isalpha,
    bool,
)
_WINDOW_RADIUS = 2
_NGRAMS = [(-2, -1), (-1, 0), (0, 1), (1, 2), (2, 3), (-2, 0), (-1, 1), (0, 2), (1, 3), (-1, 2)]
"""Slices relative to the current token, which is at 0."""
_NEIGHBOURS = [(-1, 0), (0, 1), (1, 2), (-1, 2)]
_AFFIX_LENGTHS = (2, 3)


@lru_cache(maxsize=1 << 16)
def classify_shape(form: str) -> int:
    """Return the index of the first predicate in `SHAPES` that `form` satisfies."""
    return next(index for index, predicate in enumerate(SHAPES) if predicate(form))


def extract_features(tokens: Tokens, *, words: bool) -> list[list[str]]:
    """Return each token's feature names. Saved models store them, so they must not change."""
    forms = [token.form.lower() for token in tokens]
    columns = [
        ("form", forms, _NGRAMS),
        ("shape", [str(classify_shape(token.form)) for token in tokens], _NEIGHBOURS),
    ]
    features = [["bias"] for _ in tokens]
    if words:
        segments = segment_words(tokens)
        padded_words = ["", *(word.text for word in segments), ""]
        position_tags = []
        for before, word, after in zip(padded_words, segments, padded_words[2:], strict=False):
            for index in range(word.start, word.end):
                position = "^" * (index == word.start) + "$" * (index == word.end - 1)
                position_tags.append(f"{position}{word.tag}")
                features[index] += [
                    f"place={position}",
                    f"word={position}{word.text}",
                    f"before={before}",
                    f"after={after}",
                ]
        columns.append(("tag", position_tags, _NEIGHBOURS))
    for name, values, slices in columns:
        values = [""] * _WINDOW_RADIUS + values + [""] * _WINDOW_RADIUS
        for index, names in enumerate(features, start=_WINDOW_RADIUS):
            names += [
                f"{name}{start}:{end}={' '.join(values[index + start : index + end])}"
                for start, end in slices
            ]
    for names, form in zip(features, forms, strict=True):
        for length in _AFFIX_LENGTHS:
            if len(form) > length:
                names += [f"prefix={form[:length]}", f"suffix={form[-length:]}"]
    return features
