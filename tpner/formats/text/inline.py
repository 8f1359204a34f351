"""Inline markup, for typing labels: `[复电|业务需求]手续如何申请`. Marks may nest."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, islice
from typing import BinaryIO, Literal

from tpner.errors import DataError
from tpner.formats.alignment import UNSPACED, RawSpan, build_entities
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import MARKUP_EXAMPLE
from tpner.formats.output import WriteOptions, report_dropped_fields, resolve_overlaps, write_lines
from tpner.formats.source import SAMPLE_SIZE, Labels, Source
from tpner.records import Entity, Record

# A Chinese keyboard types the full-width forms.
_OPEN, _BAR, _CLOSE = r"\[［【", "|｜", r"\]］】"
_SIGNS = _OPEN + _BAR + _CLOSE
_FALSE_BARS = "丨│┃∣¦︱ǀ"
_SEPARATORS = rf"{_FALSE_BARS}/／\\:：,，、;；=!！ -"
_SIGN = re.compile(f"[{_SIGNS}]")
_ESCAPED = re.compile(rf"\\([{_SIGNS}\\])")
_PIECE = re.compile(
    rf"(?=[{_SIGNS}\\])(?:(?<!\\)(?P<slashes>\\++)(?=[{_SIGNS}])|(?P<line_end>\[\\[nr]\])"
    rf"|(?P<open>[{_OPEN}])|[{_BAR}](?P<label>(?:\\.|[^{_SIGNS}\\])*+)[{_CLOSE}]"
    rf"|(?P<close>[{_CLOSE}])|[{_BAR}])"
)
_MARK = re.compile(rf"[{_OPEN}]([^{_SIGNS}]++)[{_BAR}]((?:\\.|[^{_SIGNS}\\])++)[{_CLOSE}]")
_MISTYPED_MARK = (
    rf"[{_OPEN}][^{_SIGNS}]{{1,80}}(?P<separator>[{_SEPARATORS}])(?P<type>\w+) *[{_CLOSE}]"
    rf"|[{_BAR}] *(?P<unclosed>\w+)|[{_CLOSE}][(（](?P<link>\w+)[)）]"
)
_LOG_LEVEL = "(?i)trace|debug|info|notice|warn(ing)?|err(or)?|fatal|critical|信息|警告|错误|调试"


def has_markup(text: str) -> bool:
    return _MARK.search(text) is not None


def classify_markup(lines: list[str], labels: Labels) -> Literal["markup", "unclear", "log"] | None:
    """Tell markup from the bracketed prefixes of logs and chats. None if there is no mark."""
    if not (marks := [mark for line in lines if (mark := _MARK.search(line))]):
        return None
    prefixes = [m for m in marks if not any(map(str.isalpha, m.string[: m.start()]))]
    log_marks = [
        m for m in prefixes if any(re.fullmatch(_LOG_LEVEL, p.strip()) for p in m.groups())
    ]
    log_marks += [mark for mark in marks if re.match(r"\d+[-/:.]\d", mark[2])]
    if 2 * len(log_marks) > len(marks):
        return "log"
    if labels in ("required", "predicted") or len(prefixes) < len(marks):
        return "markup"

    def is_prefix(mark: re.Match[str]) -> bool:
        rest = mark.string[mark.end() :]
        is_detached = rest[:1] in tuple(" \t:：") and UNSPACED.search(rest)
        is_alone = labels == "ignored" and len(marks) >= 5 and not has_markup(rest)
        is_stamp = re.match(r"\d+[-/:]\d+[-/:]\d", mark[1])
        is_typed = re.search("(?i)date|time|日期|时间", mark[2])
        return bool(is_detached or is_alone or (is_stamp and not is_typed))

    return "unclear" if all(map(is_prefix, marks)) else "markup"


def detect_format(source: Source) -> bool:
    """Raw texts count as markup only if most lines have a mark with ASCII signs."""
    lines = source.head
    if source.labels == "ignored":
        lines = [line for line in lines if re.search(r"\[[^\[\]|]++\|[^\[\]|]++\]", line)]
        if 2 * len(lines) <= max(len(source.head), 2):
            return False
    elif not any(map(has_markup, lines)):
        lines = list(islice(filter(has_markup, source.scan(Source.read_lines)), SAMPLE_SIZE))
    kind = classify_markup(lines, source.labels)
    if kind == "unclear":
        raise AmbiguityError(
            f"The brackets in {next(filter(has_markup, lines))[:60]!r} may be labels or part of "
            "the text. Give --format inline or --format text."
        )
    return kind == "markup"


def read_records(source: Source) -> Iterator[Record]:
    parser = MarkupParser(lambda: source.scan(Source.read_lines))
    parse_line = parse_markup if source.labels == "ignored" else parser.parse_line
    return read_marked_lines(source, source.read_stripped_lines(), parse_line)


def read_marked_lines(
    source: Source, lines: Iterable[str], parse_line: Callable[[str], tuple[str, list[RawSpan]]]
) -> Iterator[Record]:
    for line in filter(str.strip, lines):
        try:
            text, spans = parse_line(line)
            yield Record(text, build_entities(source, text, spans))
        except DataError as error:
            source.reject_row(error)


class MarkupParser:
    """Parses one file's markup, and refuses mistyped marks. `scan_lines` starts a pass over it."""

    def __init__(self, scan_lines: Callable[[], Iterable[str]]) -> None:
        self._scan_lines = scan_lines

    @cached_property
    def _types(self) -> set[str]:
        pattern = re.compile(rf"[{_BAR}]([^{_SIGNS}]++)[{_CLOSE}]")
        return {label.strip() for line in self._scan_lines() for label in pattern.findall(line)}

    def parse_line(self, line: str) -> tuple[str, list[RawSpan]]:
        text, spans = parse_markup(line)
        if _SIGN.search(text) and not re.search(rf"\\[{_SIGNS}]", line):
            for match in re.finditer(_MISTYPED_MARK, text):
                if label := self._find_intended_type(match):
                    raise DataError(
                        f"{match[0]!r} looks like a mistyped mark. Write [text|{label}], or put a "
                        "backslash before a bracket or bar that is part of the text."
                    )
        return text, spans

    def _find_intended_type(self, match: re.Match[str]) -> str | None:
        from difflib import get_close_matches

        if unclosed := match["unclosed"]:
            types = (t for t in self._types if re.match(f"{re.escape(t)}(?![A-Za-z])", unclosed))
            return next(types, None)
        label = match["type"] or match["link"]
        if similar := get_close_matches(label, self._types, n=1, cutoff=0.75):
            return similar[0]
        separator = match["separator"] or " "
        is_code = label.isupper() and separator in "/／\\" and UNSPACED.search(match[0])
        return label if match[0][0] == "[" and (is_code or separator in _FALSE_BARS) else None


def parse_markup(line: str) -> tuple[str, list[RawSpan]]:
    """Brackets with no bar between them, and bars outside brackets, are ordinary text."""
    pieces: list[str] = []
    opened: list[int] = []
    barred: set[int] = set()
    marks: list[tuple[int, int, str]] = []
    offset = 0
    while match := _PIECE.search(line, offset):
        pieces.append(line[offset : match.start()])
        piece, offset, kind = match[0], match.end(), match.lastgroup
        if kind == "open":
            opened.append(len(pieces))
        elif kind == "label":
            if not opened or opened[-1] in barred:
                raise _create_bracket_error(line, match.start())
            first, label = opened.pop(), match["label"]
            pieces[first] = piece = ""
            marks.append(
                (first, len(pieces), _ESCAPED.sub(r"\1", label) if "\\" in label else label)
            )
        elif kind == "slashes":
            pair_count, is_odd = divmod(len(piece), 2)
            piece, offset = "\\" * pair_count + line[offset : offset + is_odd], offset + is_odd
        elif kind == "line_end":
            piece = "\n" if "n" in piece else "\r"
        elif opened and kind == "close":
            opened.pop()
        elif opened:
            barred.add(opened[-1])
        pieces.append(piece)
    if barred:
        raise _create_bracket_error(line, sum(map(len, pieces[: min(barred)])))
    starts = list(accumulate(map(len, pieces), initial=0))
    spans = [RawSpan(starts[first], starts[last], label) for first, last, label in marks]
    return "".join(pieces) + line[offset:], spans


def _create_bracket_error(line: str, offset: int) -> DataError:
    return DataError(
        f"The markup near {line[max(offset - 15, 0) : offset + 25]!r} lacks a bracket. Write as in "
        f"{MARKUP_EXAMPLE}, and put a backslash before a bar or bracket that is part of the text."
    )


def are_crossing(first: Entity, second: Entity) -> bool:
    """For overlapping entities in reading order."""
    return second.end > first.end


def write_records(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    records = resolve_overlaps(report_dropped_fields(records, "inline"), "inline", are_crossing)
    write_lines(file, (f"{render_markup(record)}\n" for record in records))


def render_markup(record: Record) -> str:
    """Signs in the text are escaped only in a line that would otherwise be misread."""
    line = _insert_marks(record, escape=False)
    if not _SIGN.search(record.text) and "\\" not in record.text:
        return line
    with suppress(DataError):
        text, spans = parse_markup(line)
        is_equal = text == record.text and {s[:3] for s in spans} == {
            e.key for e in record.entities
        }
        if is_equal and not re.search(_MISTYPED_MARK, text):
            return line
    return _insert_marks(record, escape=True)


def _insert_marks(record: Record, *, escape: bool) -> str:
    signs = []
    for order, entity in enumerate(record.entities):
        label = entity.label
        label = label if label.isalnum() else re.sub(rf"[{_SIGNS}\\]", r"\\\g<0>", label)
        signs += [(entity.start, order + 1, "["), (entity.end, -order, f"|{label}]")]
    line, start = "", 0
    for end, _, sign in [*sorted(signs), (len(record.text), 0, "")]:
        text = record.text[start:end]
        line += (_escape_signs(text, is_before_sign=bool(sign)) if escape else text) + sign
        start = end
    return line.replace("\n", "[\\n]").replace("\r", "[\\r]")


def _escape_signs(text: str, *, is_before_sign: bool) -> str:
    """Backslashes are doubled only before a sign, so that a Windows path reads as typed."""
    following = rf"[{_SIGNS}\r\n]" + (r"|\Z" if is_before_sign else "")
    return _SIGN.sub(r"\\\g<0>", re.sub(rf"(?<!\\)\\++(?={following})", r"\g<0>\g<0>", text))
