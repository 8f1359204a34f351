"""One text a line: plain, or with the markup of BosonNLP, `查{{fee:电费}}`."""

import re
from collections.abc import Callable, Iterator

from tpner.errors import DataError
from tpner.formats.alignment import RawSpan
from tpner.formats.fields import MARKUP_EXAMPLE
from tpner.formats.source import Source
from tpner.formats.text.inline import read_marked_lines
from tpner.records import Record

_BOSON_MARK = re.compile(r"\{\{(?P<type>[\w.-]++):(?P<mention>(?:(?!\{\{|\}\}).)++)\}\}")


def read_records(source: Source) -> Iterator[Record]:
    """Blank lines count as texts, so that line n gives row n, except at the end of the file."""
    if source.needs_labels and source.head:
        raise DataError(
            f"Plain text has no labels. Mark entities as in {MARKUP_EXAMPLE}, or give --format."
        )
    if source.labels == "optional":
        source.log_info("No labels are found, so each line is read as a plain text.")
    pending: list[str] = []
    for line in source.read_stripped_lines():
        pending.append(line)
        if line.strip():
            yield from map(Record, pending)
            pending.clear()


def remove_marks(
    line: str, pattern: re.Pattern[str], list_types: Callable[[re.Match[str]], list[str]]
) -> tuple[str, list[RawSpan]]:
    """Replace each match of `pattern` by its group `mention`, and return its spans."""
    text, offset, spans = "", 0, []
    for match in pattern.finditer(line):
        text += line[offset : match.start()]
        end = len(text) + len(match["mention"])
        spans += [RawSpan(len(text), end, label) for label in list_types(match)]
        text, offset = text + match["mention"], match.end()
    return text + line[offset:], spans


def detect_boson(source: Source) -> bool:
    count = sum(_BOSON_MARK.search(line) is not None for line in source.head)
    return 2 * count > max(len(source.head), 2) if source.labels == "ignored" else count > 0


def read_boson(source: Source) -> Iterator[Record]:
    def parse_line(line: str) -> tuple[str, list[RawSpan]]:
        text, spans = remove_marks(line, _BOSON_MARK, lambda match: [match["type"]])
        if match := re.search(r"\{\{[\w.-]+:.{0,20}", text):
            raise DataError(f"The mark {match[0]!r} is not closed, or is nested.")
        return text, spans

    return read_marked_lines(source, source.read_stripped_lines(), parse_line)
