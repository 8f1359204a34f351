"""A tagger's input. Each part maps texts to (texts, tokens, its own `size`)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import BartConfig

from tpner.baselines.features import SHAPES, classify_shape
from tpner.inference.subwords import SubwordTokenizer, pad_rows
from tpner.nn.backbone import Bart, set_layer_norm_eps
from tpner.nn.device import to_device
from tpner.nn.text_encoder import TextEncoder
from tpner.text.tokens import Tokens
from tpner.text.word_features import FEATURE_COUNT, compute_word_features

_UNKNOWN = 0
_FEATURE_SIZE = 16


def list_unigrams(tokens: Tokens) -> list[str]:
    return [token.form.lower() for token in tokens]


def list_bigrams(tokens: Tokens) -> list[str]:
    """Each token with the next, or with the end of the text."""
    return [f"{first} {second}" for first, second in pairwise([*list_unigrams(tokens), ""])]


KEYS: dict[str, Callable[[Tokens], list[str]]] = {"tokens": list_unigrams, "bigrams": list_bigrams}


class Lookup(nn.Module):
    """A vector for each key of `KEYS[kind]` in the vocabulary, and one for all the others."""

    def __init__(
        self, kind: str, vocabulary: Sequence[str], *, size: int, unknown_rate: float
    ) -> None:
        super().__init__()
        self.kind, self.size, self.unknown_rate = kind, size, unknown_rate
        self.ids = {key: index for index, key in enumerate(vocabulary, start=_UNKNOWN + 1)}
        self.table = nn.Embedding(len(vocabulary) + 1, size)

    def forward(self, texts: Sequence[Tokens]) -> Tensor:
        rows = [
            [self.ids.get(key, _UNKNOWN) for key in KEYS[self.kind](tokens)] for tokens in texts
        ]
        ids = torch.from_numpy(pad_rows(rows))
        if self.training:
            # Else the unknown vector, which most tokens get after few-shot training, is not learnt.
            ids = ids.masked_fill(torch.rand(ids.shape) < self.unknown_rate, _UNKNOWN)
        vectors: Tensor = self.table(ids.to(self.table.weight.device))
        return vectors


class WordFeatures(nn.Module):
    """A token's position in its word, the part of speech, and its shape."""

    size = 3 * _FEATURE_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(FEATURE_COUNT + len(SHAPES), _FEATURE_SIZE)

    def forward(self, texts: Sequence[Tokens]) -> Tensor:
        shapes = pad_rows([[classify_shape(token.form) for token in tokens] for tokens in texts])
        ids = np.dstack([compute_word_features(texts), FEATURE_COUNT + shapes])
        vectors: Tensor = self.table(torch.from_numpy(ids).to(self.table.weight.device))
        return vectors.flatten(2)


class Contextual(nn.Module):
    """A backbone's state at each token's first subword. Only its encoder is kept."""

    def __init__(self, bart: Bart, subwords: SubwordTokenizer) -> None:
        super().__init__()
        assert bart.config.d_model is not None
        self.config, self.subwords = bart.config, subwords
        self.size: int = bart.config.d_model
        self.encoder = TextEncoder(bart)

    def forward(self, texts: Sequence[Tokens]) -> Tensor:
        batch = self.subwords.encode_batch(texts)
        states: Tensor = self.encoder(batch)
        return states[to_device(batch.first_subword_indices, states.device)]

    def save_layout(self, directory: Path) -> None:
        """All but the weights, which the tagger saves with its own."""
        self.config.to_json_file(directory / "backbone.json")
        self.subwords.save(directory)

    @classmethod
    def load_layout(cls, directory: Path) -> Self:
        """The weights have shapes but no memory, until they are assigned."""
        with torch.device("meta"):
            bart = Bart(BartConfig.from_json_file(directory / "backbone.json"))
        set_layer_norm_eps(bart)
        return cls(bart, SubwordTokenizer.load(directory))
