"""People's Daily word/POS text: `[中央/n 电台/n]nt 记者/n 江/nrf 山/nrg`."""

import re
from collections.abc import Iterator

from tpner.errors import DataError
from tpner.formats.alignment import UNSPACED
from tpner.formats.source import Source
from tpner.records import Entity, Record

_TYPES = ("ns", "nr", "nt", "nz")
_LINE_ID = re.compile(r"\s*(\d{8}-\d\d-\d{3}-\d{3})/m")
_PINYIN = re.compile(r"\{ *[a-z]+\d(?:[a-z\d ]*)\}")
_WORD = re.compile(r"(\[*)(.+?)/([A-Za-z]{1,5}\d?)((?:\]/?[A-Za-z]+)*)")
# Matches one code a word: f is nrf, g is nrg, and s and n are nr of one character or of more.
# The first tag set has no nrf, and writes a surname as an nr of its own.
_NAME = re.compile(r"f+g|[fs][sn]?|[gn]")


def detect_format(source: Source) -> bool:
    text = " ".join(source.head)
    words = text.split(maxsplit=1000)[:1000]
    tagged_count = sum(_WORD.fullmatch(word) is not None for word in words)
    return tagged_count > max(0.9 * len(words), 2) and UNSPACED.search(text) is not None


def read_records(source: Source) -> Iterator[Record]:
    for line in source.read_stripped_lines():
        line_id = _LINE_ID.match(line)
        if words := _PINYIN.sub("", line[line_id.end() if line_id else 0 :]).split():
            try:
                yield Record(*_parse_words(words), {"id": line_id[1]} if line_id else {})
            except DataError as error:
                source.reject_row(error)


def _parse_words(words: list[str]) -> tuple[str, tuple[Entity, ...]]:
    """The outermost bracket wins over the names inside it."""
    text, name_codes = "", ""
    offsets = [0]
    opened: list[int] = []
    spans: list[tuple[int, int, str]] = []
    for word in words:
        if not (match := _WORD.fullmatch(word)):
            raise DataError(f"{word[:40]!r} has no part of speech. Write as in 北京/ns.")
        brackets, form, tag, closing_tags = match.groups()
        opened += [len(text)] * len(brackets)
        text += form
        offsets.append(len(text))
        name_codes += {"nrf": "f", "nrg": "g", "nr": "n" if form[1:] else "s"}.get(tag, "-")
        if name_codes[-1] == "-":
            spans.append((offsets[-2], len(text), tag))
        for label in closing_tags.split("]")[1:]:
            if not opened:
                raise DataError(f"{word!r} closes a bracket that was never opened. Add the [.")
            spans.append((opened.pop(), len(text), label.lstrip("/")))
    if opened:
        raise DataError(f"The [ before {text[opened[0] :][:10]!r} is never closed. Add as in ]nt.")
    names = [
        (offsets[name.start()], offsets[name.end()], "nr") for name in _NAME.finditer(name_codes)
    ]
    # Of two equal spans the bracket was added later, and has to come first.
    typed = [span for span in reversed(names + spans) if span[2] in _TYPES]
    entities: list[Entity] = []
    for start, end, label in sorted(typed, key=lambda span: (span[0], -span[1])):
        if not entities or start >= entities[-1].end:
            entities.append(Entity(start, end, label, text[start:end]))
    return text, tuple(entities)
