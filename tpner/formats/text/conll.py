"""Column files: a token and its tag on each line, and a blank line after each text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from tpner.formats.alignment import UNSPACED, join_tokens, split_tokens
from tpner.formats.fields import LABEL_KEYS, SINGLE_TOKEN_KEYS, is_text_key, normalize_key, to_json
from tpner.formats.layouts.tags import detect_tag_scheme, is_tag, list_tags
from tpner.formats.layouts.token_rows import read_token_rows
from tpner.formats.output import WriteOptions, report_dropped_fields, resolve_overlaps, write_lines
from tpner.formats.source import Source
from tpner.records import Record

_TEXT_COMMENT = "# text = "
_CHARACTER, _WORD = re.compile(r"[^\t\r\n\ufeff]"), re.compile(r"[^\s\ufeff]+")


def _split_cells(line: str) -> list[str]:
    """Only tabs and ASCII spaces separate: U+3000 is a token."""
    cells = line.split("\t" if "\t" in line.rstrip() else " ")
    return [stripped for cell in cells if (stripped := cell.strip(" \t"))]


def _split_head(source: Source) -> tuple[list[list[str]], int]:
    """Return the cells of the first lines that are no comments, and their usual number."""
    lines = [line for line in source.head if not line.startswith(("# ", "-DOCSTART-"))]
    rows = list(map(_split_cells, lines))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return rows, max(widths, key=lambda width: (widths[width], -width), default=2)


def _is_header(row: list[str]) -> bool:
    keys = list(map(normalize_key, row))
    has_tokens = any(key in SINGLE_TOKEN_KEYS or is_text_key(key) for key in keys)
    return has_tokens and any(key in LABEL_KEYS for key in keys)


def detect_format(source: Source) -> bool:
    rows, width = _split_head(source)
    if not rows or (source.path.suffix.lower() == ".csv" and "," in source.head[0]):
        return False
    has_text_header = any(map(is_text_key, rows[0]))
    rows = rows[_is_header(rows[0]) :]
    complete = [row for row in rows if len(row) == width]
    if 2 * len(complete) <= len(rows):
        return False
    for index in range(width):
        tags = list_tags([row[index] for row in complete], source.options.tag_names)
        if (scheme := detect_tag_scheme(tags)) is None:
            continue
        has_outside, is_last = "O" in tags, index == width - 1
        if scheme not in ("prefix", "suffix"):
            if is_last and len(tags) >= 3 and not has_text_header:
                return True
        elif sum(map(is_tag, tags)) >= 0.7 * len(tags):
            if source.labels == "ignored":  # Raw texts may start with "E-mail".
                if has_outside and len(tags) >= 3:
                    return True
            elif has_outside or (index in (0, width - 1) and not has_text_header):
                return True
    return False


def read_records(source: Source) -> Iterator[Record]:
    rows, width = _split_head(source)
    header = rows[0] if rows and len(rows[0]) == width and _is_header(rows[0]) else None
    separator = "\t" if any("\t" in line for line in source.head) else " "
    other_separator = " " if separator == "\t" else "\t"

    def load_rows(source: Source) -> Iterator[list[str] | str]:
        is_first, skipped_header = True, header
        for line in source.read_lines():
            line = line.rstrip("\r\n")
            cells = line.split(separator)
            if len(cells) != width or "" in cells or other_separator in line:
                cells = _split_cells(line) if line.strip() else []
            if not cells or line[0] in "#-":
                if line.startswith(_TEXT_COMMENT):
                    yield _parse_text_comment(line)
                    continue
                is_token = len(cells) == width and (not is_first or any(map(is_tag, cells)))
                if line.startswith("-DOCSTART-") or (line[:1] == "#" and not is_token):
                    continue
            if cells == skipped_header:
                skipped_header = None
                continue
            if width > 2 and "-X-" in cells and len(UNSPACED.findall(cells[0])) > 1:
                source.count_warning(
                    "Label Studio's CoNLL export splits Chinese only at spaces, which widens "
                    "entities; use its JSON export. Tokens of several characters"
                )
            is_first = not cells
            yield cells

    return read_token_rows(source, load_rows, header or [str(n + 1) for n in range(width)])


def _parse_text_comment(line: str) -> str:
    """CoNLL-U gives the text as it is, and tpner as a JSON string."""
    text = line.removeprefix(_TEXT_COMMENT)
    with suppress(ValueError):
        return str(json.loads(text)) if text.startswith('"') else text
    return text


def write_records(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    records = resolve_overlaps(report_dropped_fields(records, "conll"), "conll", lambda *_: True)
    write_lines(file, map(_render_record, records))


def _render_record(record: Record) -> str:
    """BIO tags on characters or words. A comment gives the text if the tokens do not spell it."""
    tokens, indices = split_tokens(record, _CHARACTER if UNSPACED.search(record.text) else _WORD)
    tags = ["O"] * len(tokens)
    for entity in record.entities:
        for index in range(first := indices[entity.start], indices[entity.end]):
            tags[index] = f"{'B' if index == first else 'I'}-{entity.label}"
    is_spelled = tokens and join_tokens(tokens) == record.text
    comment = "" if is_spelled else f"{_TEXT_COMMENT}{to_json(record.text)}\n"
    return comment + "".join(map("{}\t{}\n".format, tokens, tags, strict=True)) + "\n"
