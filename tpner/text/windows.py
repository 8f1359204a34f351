"""Overlapping windows, so that a text of any length is read whole."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from tpner.text.spans import Span

_CONTEXT = 16
_DEFAULT_SIZE = 128
_MAX_SIZE = 480
MAX_ENTITY_TOKENS = _MAX_SIZE // 2 - 2 * _CONTEXT
"""Tokens in the longest entity that some window is sure to hold whole."""


class Window(NamedTuple):
    """The tokens `start:end` of a text. It owns the spans centred in `own_start:own_end`."""

    start: int
    end: int
    own_start: int
    own_end: int

    def owns(self, span: Span) -> bool:
        """`span` counts from the window's start."""
        return self.own_start <= self.start + (span.start + span.end - 1) // 2 < self.own_end


@dataclass(frozen=True, kw_only=True)
class Windowing:
    """Neighbours share `overlap` tokens, and each owns the half nearer its own middle.

    The overlap exceeds the longest entity, so the window that owns an entity holds all of it,
    and an entity that is cut at a window's edge belongs to the neighbour.
    """

    size: int
    overlap: int

    @classmethod
    def for_entities(cls, max_width: int) -> Self:
        overlap = min(max(max_width, _CONTEXT), MAX_ENTITY_TOKENS) + 2 * _CONTEXT
        return cls(size=max(_DEFAULT_SIZE, 2 * overlap), overlap=overlap)

    def list_windows(self, token_count: int) -> list[Window]:
        windows = []
        start = own_start = 0
        while start + self.size < token_count:
            end = start + self.size
            own_end = end - self.overlap // 2
            windows.append(Window(start, end, own_start, own_end))
            start, own_start = end - self.overlap, own_end
        if token_count:
            windows.append(Window(start, token_count, own_start, token_count))
        return windows
