"""Small input files, and compact views of what is read from them."""

import json

import tpner
from tpner import Entity, Record

EXPECTED = [("查电费", [(1, 3, "FEE")]), ("好的", [])]
SPAN = {"start": 1, "end": 3, "label": "FEE"}


def write_file(directory, name, content, encoding="utf-8"):
    """`content` is a string, or the rows of a JSON Lines file."""
    if not isinstance(content, str):
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
    path = directory / name
    path.write_bytes(content.encode(encoding))
    return path


def write_workbook(directory, merged_ranges=(), **sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    book.save(directory / "book.xlsx")
    return directory / "book.xlsx"


def create_rows(key, spans, empty=(), text_key="text"):
    """Return the rows of `EXPECTED`, with their labels under `key`."""
    return [{text_key: "查电费", key: spans}, {text_key: "好的", key: empty}]


def create_record(text, *mentions, score=None, **fields):
    """`mentions` are pairs of a substring and its type."""
    spans = [(text.index(mention), len(mention), label) for mention, label in mentions]
    entities = [Entity(start, start + size, label, score=score) for start, size, label in spans]
    return Record(text, tuple(entities), fields)


def list_spans(records):
    return [(record.text, [entity.key for entity in record.entities]) for record in records]


def list_mentions(records):
    return [f"{entity.text}/{entity.label}" for record in records for entity in record.entities]


def read_texts(path, **options):
    return [record.text for record in tpner.stream(path, labelled=False, **options)]
