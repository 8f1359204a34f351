"""Boundaries that no entity crosses: line breaks and emoji, unless labelled mentions hold them."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import regex

from tpner.text.tokens import Tokens

_LINE_BREAK = regex.compile(r"[\n\r\v\f\x85\u2028\u2029]")
_EMOJI = regex.compile(r"[[\p{Extended_Pictographic}\p{Regional_Indicator}]--[©®™]]", regex.V1)


@dataclass(frozen=True, kw_only=True)
class Segmenter:
    """Gives a model each line by itself, without its emoji."""

    keeps_emoji: bool = False
    joins_lines: bool = False

    @classmethod
    def from_mentions(cls, mentions: Iterable[str]) -> Self:
        text = " ".join(mention.strip() for mention in mentions)
        return cls(
            keeps_emoji=bool(_EMOJI.search(text)), joins_lines=bool(_LINE_BREAK.search(text))
        )

    def split_text(self, text: str, tokens: Tokens) -> list[Tokens]:
        """Return the non-empty segments of `tokens`, the tokens of `text`."""
        if not self.keeps_emoji and _EMOJI.search(text):
            tokens = [token for token in tokens if not _EMOJI.match(text, token.start)]
        if self.joins_lines or not _LINE_BREAK.search(text):
            return [tokens] if tokens else []
        starts = [token.start for token in tokens]
        cuts = (bisect_left(starts, match.start()) for match in _LINE_BREAK.finditer(text))
        return [tokens[a:b] for a, b in pairwise([0, *cuts, len(tokens)]) if a < b]


def split_at_gaps(text: str, tokens: Tokens) -> list[tuple[int, int]]:
    """Return the character ranges of a span's `tokens`, cut where an emoji was removed."""
    start, end = tokens[0].start, tokens[-1].end
    if not _EMOJI.search(text, start, end):
        return [(start, end)]
    ranges = [(start, tokens[0].end)]
    for previous, token in pairwise(tokens):
        is_cut = _EMOJI.search(text, previous.end, token.start)
        ranges.append((token.start if is_cut else ranges.pop()[0], token.end))
    return ranges
