"""Folding of case, width and script, by translation tables that fill on demand."""

import unicodedata
from collections.abc import Callable

from tpner.text.tokens import detokenize_text, tokenize

IGNORED = "\0"
"""What `fold_characters` gives for an invisible character."""


class _TranslationTable(dict[int, str]):
    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code_point: int) -> str:
        self[code_point] = translated = self._translate(chr(code_point))
        return translated


def _fold_character(character: str) -> str:
    if character.isspace():
        return character if character in "\r\n" else " "
    return detokenize_text(tokenize(character)).casefold()


def _fold_to_one_character(character: str) -> str:
    folded = _fold_character(character) or IGNORED
    return folded if len(folded) == 1 else character


_FOLDED = _TranslationTable(_fold_character)
_FOLDED_TO_ONE = _TranslationTable(_fold_to_one_character)


def fold_mention(mention: str) -> str:
    """Fold `mention`, drop its invisible characters, and collapse its white space."""
    return " ".join(unicodedata.normalize("NFKC", mention).translate(_FOLDED).split())


def fold_characters(text: str) -> str:
    """Fold `text` one character at a time, which preserves offsets."""
    return text.translate(_FOLDED_TO_ONE)


def build_lookup_key(mention: str) -> str:
    """A key that is equal for mentions that differ only in case, width, script and spacing."""
    return fold_mention(mention).replace(" ", "")
