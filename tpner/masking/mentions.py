"""An index of mentions that finds their other occurrences, whatever the spelling."""

import re
from collections.abc import Iterator

from tpner.analysis.folding import IGNORED, fold_characters
from tpner.text.spans import Span

_SEPARATORS = f"{IGNORED} \t\r\n-"
_SEPARATOR_TABLE = dict.fromkeys(map(ord, _SEPARATORS))
_SIGNIFICANT = re.compile(f"[^{_SEPARATORS}]")
_MIN_EMBEDDED_LENGTH = 6
"""A shorter key does not match inside a longer number or Latin word."""


def build_mention_key(mention: str) -> str:
    """`mention` folded, without white space and hyphens."""
    return fold_characters(mention).translate(_SEPARATOR_TABLE)


class MentionIndex:
    """Maps keys to labels. A search takes time linear in the text, however many keys there are."""

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._lengths_by_initial: dict[str, set[int]] = {}

    def add_key(self, key: str, label: str) -> None:
        if key and key not in self._labels:
            self._labels[key] = label
            self._lengths_by_initial.setdefault(key[0], set()).add(len(key))

    def find_spans(self, text: str) -> list[Span]:
        """Every occurrence of a key in `text`, overlapping ones included."""
        if not self._labels:
            return []
        folded = fold_characters(text)
        compact = folded.translate(_SEPARATOR_TABLE)
        if not (hits := list(self._scan_keys(compact))):
            return []
        offsets = [match.start() for match in _SIGNIFICANT.finditer(folded)]
        spans = []
        for index, key in hits:
            start, end = offsets[index], offsets[index + len(key) - 1] + 1
            is_embedded = _splits_word(folded, start) or _splits_word(folded, end)
            if len(key) >= _MIN_EMBEDDED_LENGTH or not is_embedded:
                spans.append(Span(start, end, self._labels[key]))
        return spans

    def _scan_keys(self, compact: str) -> Iterator[tuple[int, str]]:
        labels, lengths_by_initial = self._labels, self._lengths_by_initial
        for index, initial in enumerate(compact):
            for length in lengths_by_initial.get(initial, ()):
                if (key := compact[index : index + length]) in labels:
                    yield index, key


def _splits_word(folded: str, boundary: int) -> bool:
    pair = folded[boundary - 1 : boundary + 1] if boundary else ""
    return len(pair) == 2 and pair.isascii() and (pair.isdigit() or pair.isalpha())
