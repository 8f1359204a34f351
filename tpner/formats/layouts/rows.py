"""Rows to records. The layout is detected once, from a sample, and every row is held to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from tpner.errors import DataError
from tpner.formats.alignment import UNSPACED, Tokens, join_tokens
from tpner.formats.fields import (
    ANNOTATED_LABELS,
    MARKED_TEXT,
    MENTIONS,
    TOKEN_KEYS,
    Row,
    convert_to_text,
    format_keys,
    is_filled,
    rename_conflicting_fields,
)
from tpner.formats.layouts import token_rows
from tpner.formats.layouts.classification import Kind, has_labels, list_tokens
from tpner.formats.layouts.markup import MarkupColumn, MentionColumn
from tpner.formats.layouts.normalization import UNLABELLED, normalize_rows
from tpner.formats.layouts.selection import Sample
from tpner.formats.layouts.spans import SpanColumn
from tpner.formats.layouts.tags import TagColumn, list_tags
from tpner.formats.source import SAMPLE_SIZE, Source
from tpner.records import Entity, Record

type LabelColumn = SpanColumn | TagColumn | MarkupColumn | MentionColumn
type RowLoader = Callable[[Source], Iterator[Row]]


def read_rows(source: Source, read_values: Callable[[Source], Iterable[Any]]) -> Iterator[Record]:
    """Convert the values of a container. `read_values` may be called for several passes."""

    def load_rows(source: Source) -> Iterator[Row]:
        return normalize_rows(source, read_values(source))

    head, rows = source.peek(load_rows(source))
    if not head:
        return
    sample = Sample(source, head)
    if token_rows.has_one_token_a_row(head, sample.keys):
        yield from token_rows.read_keyed_rows(source, load_rows, sample.keys)
        return
    if len(head) == SAMPLE_SIZE and sample.needs_more_rows():
        later_rows = islice(source.scan(load_rows), SAMPLE_SIZE, None)
        ignored_key = "entities" if sample.has_predictions else None
        labelled = (row for row in later_rows if has_labels(source, row, ignored_key))
        sample = Sample(source, [*head, *islice(labelled, SAMPLE_SIZE)])
    source.line = 0 if source.is_table else source.line
    layout = RowLayout(source, load_rows, sample)
    if len(sample.keys) > 1 and layout.text_key != "text" and not source.options.text_column:
        source.log_info(f"Reading texts from {layout.text_key!r}; --text-column names another.")
    for row in rows:
        try:
            if layout.is_other_layout(row):  # Files of two tools were concatenated.
                layout = RowLayout(source, load_rows, sample := Sample(source, [*sample.rows, row]))
            if (record := layout.read_record(row)) is not None:
                yield record
        except DataError as error:
            source.reject_row(error)


class RowLayout:
    """The keys of one file's text, tokens and labels."""

    def __init__(self, source: Source, load_rows: RowLoader, sample: Sample) -> None:
        self._source, self._load_rows, self._sample = source, load_rows, sample
        labels = sample.select_label_columns()
        self.text_key = text_key = sample.select_text_key(labels)
        self._keys, self._label_keys = set(sample.keys), labels.keys()
        texts = list(filter(is_filled, sample.list_values(text_key)))
        tag_keys = [key for key, kind in labels.items() if kind == "tags"]
        is_foreign_table = source.is_table and self._keys.isdisjoint([MENTIONS, MARKED_TEXT])
        lists = [text for text in texts if isinstance(text, list) or tag_keys or is_foreign_table]
        self._is_tokenized = 2 * sum(bool(list_tokens(text)) for text in lists) > len(texts)
        self._is_spaced = any(_are_spaced_tokens(sample.rows, text_key, key) for key in tag_keys)
        self._tokens_key = next((k for k in TOKEN_KEYS if k in self._keys - {text_key}), None)
        self._reserved = {"entities", ANNOTATED_LABELS}
        if text_key != "text":
            self._reserved.add("text")
        self._columns = []
        if source.labels != "ignored":
            self._columns = [self._create_column(key, kind) for key, kind in labels.items()]
        if self._columns:  # Unused labels would compete with `entities` in the output.
            self._reserved |= {k for k in sample.kinds if not k.startswith("input_")} - {text_key}

    def _create_column(self, key: str, kind: Kind) -> LabelColumn:
        source, requested = self._source, self._source.options.tag_column
        if kind == "markup":
            return MarkupColumn(source, key, self.text_key, self._scan_rows)
        if kind == "tags":
            pairs = [(row.get(self.text_key), row.get(key)) for row in self._sample.rows]
            return TagColumn(source, key, pairs)
        column = SpanColumn(source, key, self._scan_rows, has_text=not self._is_tokenized)
        if source.is_table and key == "entities" and MENTIONS in self._keys and requested != key:
            return MentionColumn(column, is_authoritative=requested == MENTIONS)
        return column

    def _scan_rows(self) -> Iterator[tuple[Row, str, Tokens]]:
        """Start from the sample, so that the file is reopened only if that does not suffice."""
        head = self._sample.rows[:SAMPLE_SIZE]
        rest = self._source.scan(self._load_rows) if len(head) == SAMPLE_SIZE else ()
        for row in chain(head, islice(rest, SAMPLE_SIZE, None)):
            with suppress(DataError):
                yield row, *self._read_text(row)

    def _read_text(self, row: Row) -> tuple[str, Tokens]:
        value = row.get(self.text_key)
        if value is None and self.text_key not in row and not self._source.is_table:
            raise DataError(f"The row has no {self.text_key!r}. Its keys are: {format_keys(row)}.")
        if self._is_tokenized and (tokens := list_tokens(value)) is not None:
            return join_tokens(tokens), tokens
        text = convert_to_text(value)
        if self._is_spaced:
            return join_tokens(tokens := text.split()), tokens
        return text, (list_tokens(row.get(self._tokens_key)) if self._tokens_key else None)

    def is_other_layout(self, row: Row) -> bool:
        """Whether `row` has labels only under a key that the sample lacks."""
        is_new = self._columns and self._label_keys.isdisjoint(row) and not self._keys >= row.keys()
        return bool(is_new) and has_labels(self._source, row)

    def read_record(self, row: Row) -> Record | None:
        """Return None for a row that is skipped."""
        source, text_key = self._source, self.text_key
        text, tokens = self._read_text(row)
        entities: tuple[Entity, ...] = ()
        for column in self._columns:
            if column.key in row:
                text, entities = column.read_labels(row, text, tokens)
                self._remove_labels(row, column)
                break
        else:
            if self._columns and not self._accept_unlabelled(row):
                return None
        annotated_labels = None
        if ANNOTATED_LABELS in row and source.labels != "ignored":
            annotated_labels = _parse_annotated_labels(row.pop(ANNOTATED_LABELS))
        if source.is_table and not text.strip():
            source.count_warning("Rows with no text")
        if self._is_tokenized or (text_key in ("text", "data") and not source.is_table):
            row.pop(text_key, None)
        else:
            row[text_key] = text
        if not self._reserved.isdisjoint(row):
            row = rename_conflicting_fields(row, self._reserved)
        return Record(text, entities, row, annotated_labels)

    def _remove_labels(self, row: Row, column: LabelColumn) -> None:
        if column.key != self.text_key:
            del row[column.key]
        if self._tokens_key and isinstance(column, TagColumn):
            row.pop(self._tokens_key, None)
        if MENTIONS in row and self._source.is_table and "entities" in self._keys:
            del row[MENTIONS]

    def _accept_unlabelled(self, row: Row) -> bool:
        """Whether to keep a row that lacks the key of the labels. Rasa omits an empty list."""
        source = self._source
        if source.labels == "partial" or source.is_table or "intent" in row:
            return True
        if "entities" in row:
            source.count_warning(UNLABELLED)
            return False
        if source.needs_labels:
            raise DataError(
                f"The row has no labels under {self._columns[0].key!r}, which may be an empty "
                f"list. Its keys are: {format_keys(row)}."
            )
        source.count_warning("Rows with no labels")
        return True


def _are_spaced_tokens(rows: list[Row], text_key: str, tag_key: str) -> bool:
    """Whether Chinese texts have spaces only to separate their tagged tokens: 查 电费."""
    texts = [(str(row.get(text_key)), list_tags(row.get(tag_key))) for row in rows]
    matches = [len(text.split()) == len(tags) for text, tags in texts if UNSPACED.search(text)]
    return 2 * sum(matches) > len(matches)


def _parse_annotated_labels(value: Any) -> frozenset[str] | None:
    if not is_filled(value):
        return None
    if (labels := list_tokens(value)) is None:
        raise DataError(f"{ANNOTATED_LABELS!r} must be a list of types, got {value!r:.60}.")
    return frozenset(labels)
