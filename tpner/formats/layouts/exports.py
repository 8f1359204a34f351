"""Records as the JSON of tpner, doccano, UIE, GLiNER and spaCy."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from typing import Any, BinaryIO

from tpner.formats.alignment import UNSPACED, compute_offsets, split_tokens
from tpner.formats.fields import Row, is_filled, merge_fields
from tpner.formats.layouts.tables import create_entity_rows
from tpner.formats.output import (
    Spool,
    WriteOptions,
    report_dropped_fields,
    select_compatible,
    write_json_array,
    write_json_lines,
)
from tpner.records import Record


def _create_row(record: Record) -> Row:
    spans = [entity.to_dict() for entity in record.entities]
    return merge_fields(record, {"text": record.text, "entities": spans})


def write_json(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    write_json_array(file, map(_create_row, records))


def write_jsonl(file: BinaryIO, records: Iterable[Record], options: WriteOptions) -> None:
    rows: Iterable[Row] = map(_create_row, records)
    if options.per_entity:
        rows = chain.from_iterable(starmap(create_entity_rows, enumerate(records, start=1)))
    write_json_lines(file, rows)


def write_doccano(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    """Write the UTF-16 offsets of doccano's editor. Its import fails on a missing or null value."""
    keys: Row = {}
    unit: Row = {}
    with Spool[Row]() as spool:
        for record in records:
            offsets = compute_offsets(record.text, "utf-16")
            spans = [[offsets[e.start], offsets[e.end], e.label] for e in record.entities]
            row = merge_fields(record, {"text": record.text, "label": spans, "offsets": None})
            del row["offsets"]
            if offsets[-1] != len(record.text):
                unit["offsets"] = "utf-16"
            keys |= row
            spool.append(row)

        def fill_row(row: Row) -> Row:
            return {k: v if isinstance(v := row.get(k), str) or is_filled(v) else "" for k in keys}

        write_json_lines(file, (fill_row(row) | unit for row in spool))


def write_uie(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    """Write a row for each text and type. Those with no span are UIE's negative examples."""
    labels: set[str] = set()

    def create_rows(record: Record) -> Iterator[Row]:
        present = {entity.label for entity in record.entities}
        annotated = labels if record.annotated_labels is None else record.annotated_labels
        for label in sorted(present | annotated) or [""]:
            spans = [
                {"text": entity.text, "start": entity.start, "end": entity.end}
                for entity in record.entities
                if entity.label == label
            ]
            row = merge_fields(record, {"text": record.text, "result_list": spans, "prompt": label})
            text = row.pop("text")
            if row.get("content", text) != text:
                row["input_content"] = row["content"]
            yield row | {"content": text}

    with Spool[Record]() as spool:
        for record in records:
            labels.update(entity.label for entity in record.entities)
            spool.append(record)
        write_json_lines(file, chain.from_iterable(map(create_rows, spool)))


def write_gliner(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    """Write token indices with an inclusive end. Each Chinese character is a token."""
    pattern = re.compile(rf"(?:(?!{UNSPACED.pattern})\w)+|\S")

    def create_row(record: Record) -> Row:
        tokens, indices = split_tokens(record, pattern)
        spans = [[indices[e.start], indices[e.end] - 1, e.label] for e in record.entities]
        return merge_fields(record, {"text": record.text, "tokenized_text": tokens, "ner": spans})

    write_json_array(file, map(create_row, records))


def write_spacy(file: BinaryIO, records: Iterable[Record], _: WriteOptions) -> None:
    """Write pairs for `Example.from_dict`. Overlapping entities go in the span group `sc`."""

    def create_pair(record: Record) -> tuple[str, dict[str, Any]]:
        outermost, overlapping = select_compatible(record.entities, lambda *_: True)
        groups = {"spans": {"sc": [e.key for e in record.entities]}} if overlapping else {}
        return record.text, {"entities": [entity.key for entity in outermost], **groups}

    write_json_array(file, map(create_pair, report_dropped_fields(records, "spacy")))
