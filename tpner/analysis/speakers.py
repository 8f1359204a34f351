"""The turns of a transcript, from markers such as `坐席：`, `[客户]` and `客户 09:30:15`."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tpner.errors import ConfigError

_TIMESTAMP = r"(?:\d{4}[-/]\d\d?[-/]\d\d?[ T])?\d\d?:\d\d(?::\d\d)?+"
_DETAIL = rf"[ \t]*(?:[(（\[][^()（）\[\]\n]{{1,30}}[)）\]]|{_TIMESTAMP}|[A-Z]?\d{{1,8}}+号?)"


class Turn(NamedTuple):
    """The utterance `text[start:end]`, without its marker."""

    start: int
    end: int
    speaker: str | None


def find_turn(turns: Sequence[Turn], position: int) -> Turn:
    """The turn whose marker or utterance contains the character at `position`."""
    return turns[bisect_right(turns, position, key=lambda turn: turn.end)]


class TurnSplitter:
    """Splits texts at the markers of the given speakers."""

    def __init__(self, speakers: Iterable[str]) -> None:
        self._speakers = sorted({name.strip() for name in speakers}, key=lambda n: (-len(n), n))
        if not self._speakers or not all(self._speakers):
            raise ConfigError("speakers must be non-empty names, as in --speakers 坐席,客户.")
        names = "|".join(
            f"(?P<speaker{index}>{'(?<![a-z])' * name.isascii()}{re.escape(name)})"
            for index, name in enumerate(self._speakers)
        )
        self._marker = re.compile(
            rf"(?P<bracket>[\[【(（<])?(?:{names})"
            rf"(?(bracket)(?:{_DETAIL})?[\]】)）>](?:[ \t]*[:：])?"
            rf"|(?:(?:{_DETAIL}){{0,2}}说?[ \t]*(?!(?<=\d):\d\d(?!\d))[:：]"
            rf"|[ \t]+{_TIMESTAMP}(?=\s)))",
            re.IGNORECASE,
        )

    def split_turns(self, text: str) -> list[Turn]:
        """The turns in order. The first is the text before any marker, and has no speaker."""
        turns, start, speaker = [], 0, None
        for marker in self._marker.finditer(text):
            turns.append(Turn(start, marker.start(), speaker))
            start, speaker = marker.end(), self._speakers[int(str(marker.lastgroup)[7:])]
        return [*turns, Turn(start, len(text), speaker)]
