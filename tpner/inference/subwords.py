"""From tokens to a backbone's subword ids.

Each token is encoded alone. So no subword crosses an index where an entity may end (20241月), and
a "[SEP]" in a user's text is three ordinary tokens.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from tokenizers import Tokenizer

from tpner.config import read_json, write_json
from tpner.inference.arrays import Ints, compute_offsets, index_groups
from tpner.text.tokens import MASK, Tokens

TOKENIZER_FILE, SPECIAL_IDS_FILE = "tokenizer.json", "pieces.json"


@dataclass(frozen=True, kw_only=True)
class SpecialTokenIds:
    """A backbone's control ids, and the most subwords that it reads at once."""

    bos: int
    eos: int
    start: int
    """The decoder's first input."""
    pad: int
    unknown: int
    mask: int
    max_length: int


class SubwordBatch(NamedTuple):
    """The subwords of several texts in one sequence, with no padding."""

    ids: Ints
    """(subwords,)"""
    positions: Ints
    """(subwords,) each one's index in its own text."""
    offsets: Ints
    """(texts + 1,) where each text starts."""
    first_subword_indices: Ints
    """(texts, tokens); arbitrary at padding."""


class SubwordTokenizer:
    def __init__(self, tokenizer: Tokenizer, special_ids: SpecialTokenIds) -> None:
        self.tokenizer = tokenizer
        self.special_ids = special_ids
        self._encode_cached = lru_cache(maxsize=1 << 16)(self._encode_form)

    def encode_tokens(self, tokens: Tokens, *, starts_text: bool = True) -> list[tuple[int, ...]]:
        """Return each token's ids. A text's first token counts as spaced, like any other word."""
        encode = self._encode_cached
        encoded = [encode(form, spaced) for form, _, _, spaced in tokens]
        if starts_text and tokens:
            encoded[0] = encode(tokens[0].form, True)
        return encoded

    def encode_batch(self, texts: Sequence[Tokens]) -> SubwordBatch:
        special, capacity = self.special_ids, self.special_ids.max_length - 2
        units: list[tuple[int, ...]] = []
        for tokens in texts:
            encoded = self.encode_tokens(tokens)
            if sum(map(len, encoded)) > capacity:
                # A window of rare words: each token keeps its leading subwords.
                encoded = [ids[: capacity // len(encoded)] for ids in encoded]
            units += [(special.bos,), *encoded, (special.eos,)]
        unit_offsets = compute_offsets(np.fromiter(map(len, units), np.int64))
        text_units = compute_offsets(np.fromiter(map(len, texts), np.int64) + 2)
        offsets = unit_offsets[text_units]
        token_units, _ = index_groups(text_units[:-1] + 1, text_units[1:] - 1)
        return SubwordBatch(
            ids=np.fromiter(chain.from_iterable(units), np.int64),
            positions=np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)),
            offsets=offsets,
            first_subword_indices=unit_offsets[token_units],
        )

    def _encode_form(self, form: str, spaced: bool) -> tuple[int, ...]:
        if form == MASK:
            return (self.special_ids.mask,)
        text = f" {form}" if spaced else form
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        if self.special_ids.unknown in ids:  # bert-base-chinese keeps case, but has no capitals.
            ids = self.tokenizer.encode(text.lower(), add_special_tokens=False).ids
        return tuple(ids) or (self.special_ids.unknown,)

    def save(self, directory: Path) -> None:
        self.tokenizer.save(str(directory / TOKENIZER_FILE), pretty=False)
        write_json(directory / SPECIAL_IDS_FILE, asdict(self.special_ids))

    @classmethod
    def load(cls, directory: Path) -> Self:
        special_ids = SpecialTokenIds(**read_json(directory / SPECIAL_IDS_FILE))
        return cls(Tokenizer.from_file(str(directory / TOKENIZER_FILE)), special_ids)


def pad_rows(rows: Sequence[Sequence[int]], fill: int = 0) -> Ints:
    """Return (rows, longest row)."""
    array = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(array, rows, strict=True):
        target[: len(row)] = row
    return array
