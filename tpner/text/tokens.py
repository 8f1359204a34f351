"""Tokens: the units at whose borders an entity may start and end.

A token is a run of letters of a spaced script, or any other single visible character: a Chinese
character, a digit, a mark, an emoji. It keeps its offsets into the user's text and carries a
normalised form, so models see 電錶 as 电表 and ＡＰＰ as APP with no offset map in between.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, repeat
from typing import Literal, NamedTuple

import opencc
import regex

Language = Literal["zh", "en"]
MASK = "\0"
"""The form of a token that training masks. No text has it, as control characters give no token."""

_INVISIBLE = r"\p{Default_Ignorable_Code_Point}\p{Cf}"
_LETTER = r"[[\p{Latin}\p{Greek}\p{Cyrillic}]&&\p{L}]"
_TOKEN = regex.compile(
    rf"({_LETTER}(?:[{_INVISIBLE}]{{0,4}}[{_LETTER}\p{{M}}]){{0,39}}"
    rf"|(?=\p{{Extended_Pictographic}}|\p{{Regional_Indicator}})\X"
    rf"|[^\s\p{{Cc}}{_INVISIBLE}][\p{{M}}]{{0,8}})",
    regex.V1,
)
_TRAILING_SPACE = regex.compile(rf"(?r)\s[{_INVISIBLE}]*")
_UNSEEN = regex.compile(rf"[\s{_INVISIBLE}]")
_SURROGATE = regex.compile(r"\p{Cs}")
_HAN = regex.compile(r"\p{Han}")
# NFKC leaves these alone, and bert-base-chinese has no subword for them.
_MARKS = dict(zip("“”‘’—–", "\"\"''--", strict=True))


class Token(NamedTuple):
    form: str
    start: int
    end: int
    spaced: bool
    """Whether white space comes before it."""


Tokens = Sequence[Token]


def tokenize(text: str) -> list[Token]:
    # Every loop here runs in C: this function is a large part of a small model's time.
    parts = _TOKEN.split(text)  # Gaps and tokens in turn, with a gap at each end.
    ends = list(accumulate(map(len, parts)))
    forms, spaced = map(_normalize_token, parts[1::2]), map(_ends_with_space, parts[::2])
    fields = zip(forms, ends[::2], ends[1::2], spaced, strict=False)
    return list(map(tuple.__new__, repeat(Token), fields))


def detokenize_text(tokens: Tokens) -> str:
    """Return the normalised text of `tokens`."""
    return "".join(f" {t.form}" if t.spaced else t.form for t in tokens).lstrip()


def compute_fingerprint(text: str) -> str:
    """Return a hash that is equal for texts that a model cannot tell apart."""
    forms = " ".join(token.form for token in tokenize(text))
    return hashlib.blake2b(forms.encode(), digest_size=8).hexdigest()


def detect_language(texts: Iterable[str]) -> Language:
    """Chinese when its characters are at least a fifth of all characters and words."""
    forms = [token.form for text in texts for token in tokenize(text) if token.form.isalpha()]
    return "zh" if 5 * sum(map(is_han, forms)) >= len(forms) else "en"


def is_han(form: str) -> bool:
    return _HAN.match(form) is not None


@lru_cache(maxsize=1 << 16)
def _normalize_token(token: str) -> str:
    form = _UNSEEN.sub("", unicodedata.normalize("NFKC", _SURROGATE.sub("\ufffd", token)))
    return _load_simplifier().convert(form) if is_han(form) else _MARKS.get(form, form) or token


@lru_cache(maxsize=64)
def _ends_with_space(gap: str) -> bool:
    return _TRAILING_SPACE.match(gap) is not None


@cache
def _load_simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
