"""Columns that people edit: inline markup, and tpner's list of mentions."""

import re
from dataclasses import replace

from tpner.errors import DataError
from tpner.formats.alignment import Tokens, build_entities
from tpner.formats.fields import MENTIONS, Row, convert_to_text
from tpner.formats.layouts.spans import RowScanner, SpanColumn
from tpner.formats.layouts.tables import format_mentions
from tpner.formats.source import Source
from tpner.formats.text.inline import MarkupParser, parse_markup
from tpner.records import Entity

_MENTION = re.compile(r"\s*(.+?)\s*[(（]([^()（）]+)[)）]\s*(?:[;；]|$)", re.DOTALL)


class MarkupColumn:
    """Reads the markup under one key, and checks it against the text if that has its own key."""

    def __init__(self, source: Source, key: str, text_key: str, scan_rows: RowScanner) -> None:
        self.key, self._source, self._text_key = key, source, text_key
        self._parser = MarkupParser(lambda: (str(row.get(key)) for row, _, _ in scan_rows()))

    def read_labels(self, row: Row, text: str, _: Tokens) -> tuple[str, tuple[Entity, ...]]:
        if not (cell := convert_to_text(row[self.key])).strip():
            if text.strip():
                self._source.count_warning(f"Rows with no {self.key!r}, read as having no entity")
            return text, ()
        has_reference = self.key != self._text_key and text.strip()
        unmarked, spans = parse_markup(cell) if has_reference else self._parser.parse_line(cell)
        if has_reference and unmarked.split() != text.split():
            self._parser.parse_line(cell)  # A mistyped mark gives the more specific error.
            raise DataError(
                f"Without its markup, {self.key!r} is {unmarked[:60]!r}, which differs from "
                f"{self._text_key!r}. Correct one of them, or give --text-column {self.key}."
            )
        return unmarked, build_entities(self._source, unmarked, spans)


class MentionColumn:
    """Reads a table that tpner wrote, whose `mentions` repeat its `entities` for people."""

    def __init__(self, spans: SpanColumn, *, is_authoritative: bool) -> None:
        self.key, self._spans, self._is_authoritative = spans.key, spans, is_authoritative

    def read_labels(self, row: Row, text: str, tokens: Tokens) -> tuple[str, tuple[Entity, ...]]:
        _, entities = self._spans.read_labels(row, text, tokens)
        cell, expected = convert_to_text(row.get(MENTIONS)), format_mentions(entities)
        if cell == expected or sorted(cell.split()) == sorted(expected.split()):
            return text, entities
        if not self._is_authoritative:
            raise DataError(
                f"{MENTIONS!r} is {cell[:60]!r}, but {self.key!r} holds {expected[:60]!r}. Give "
                f"the edited column: --tag-column {MENTIONS} or --tag-column {self.key}."
            )
        if _MENTION.sub("", cell).strip():
            raise DataError(
                f"Invalid {MENTIONS!r}: {cell[:60]!r}. Write as in 电费 (FEE); 表 (DEV)."
            )
        located: dict[tuple[int, int, str], Entity] = {}
        mentions = _MENTION.findall(cell)
        for mention, label in mentions:
            known = [entity for entity in entities if entity.text == mention]
            matches = list(re.finditer(re.escape(mention), text))
            count = mentions.count((mention, label))
            if len(same_type := [entity for entity in known if entity.label == label]) == count:
                known = same_type
            elif len(known) != count:
                known = [Entity(*match.span(), label, mention) for match in matches]
            if len(known) != count:
                raise DataError(
                    f"The mention {mention!r} is listed {count} times, and is {len(matches)} times "
                    "in the text. List each occurrence, or edit the offsets in 'entities'."
                )
            located |= {(e.start, e.end, label): replace(e, label=label, score=None) for e in known}
        return text, tuple(located.values())
