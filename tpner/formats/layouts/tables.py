"""Records as the rows of a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

from tpner.formats.fields import (
    ENTITY_ATTRIBUTES,
    MARKED_TEXT,
    MENTIONS,
    Row,
    merge_fields,
    rename_conflicting_fields,
)
from tpner.formats.output import Spool, WriteOptions, resolve_overlaps
from tpner.records import Entity, Record


class Table(NamedTuple):
    header: list[str]
    rows: Iterable[Row]
    row_count: int

    def iterate_cells(self) -> Iterator[list[Any]]:
        return (list(map(row.get, self.header)) for row in self.rows)


def format_mentions(entities: Iterable[Entity]) -> str:
    return "; ".join([f"{entity.text} ({entity.label})" for entity in entities])


def create_entity_rows(number: int, record: Record) -> Iterator[Row]:
    """Yield one row for each entity of the `number`th record."""
    if not record.fields.keys().isdisjoint(ENTITY_ATTRIBUTES):
        record = replace(record, fields=rename_conflicting_fields(record.fields, ENTITY_ATTRIBUTES))
    for entity in record.entities:
        span = entity.to_dict()
        row = {"text": record.text, "row": number, "entity": entity.text, "label": entity.label}
        row |= {"start": entity.start, "end": entity.end, "score": None}
        yield merge_fields(record, row | {k: span[k] for k in ENTITY_ATTRIBUTES if k in span})


def write_table(file: BinaryIO, records: Iterable[Record], options: WriteOptions) -> None:
    """`mentions` is for people, and `entities` for reading the table back."""

    def create_rows(_: int, record: Record) -> list[Row]:
        spans = [entity.to_dict() for entity in record.entities]
        row = {"text": record.text, MENTIONS: format_mentions(record.entities), "entities": spans}
        return [merge_fields(record, row)]

    _write_rows(
        file, records, options.format, create_entity_rows if options.per_entity else create_rows
    )


def write_marked_table(file: BinaryIO, records: Iterable[Record], name: str) -> None:
    """Write a table whose entities a person can edit, as markup in a copy of the text."""
    from tpner.formats.text.inline import are_crossing, render_markup

    def create_rows(_: int, record: Record) -> list[Row]:
        return [merge_fields(record, {"text": record.text, MARKED_TEXT: render_markup(record)})]

    _write_rows(file, resolve_overlaps(records, "markup", are_crossing), name, create_rows)


def _write_rows(
    file: BinaryIO,
    records: Iterable[Record],
    name: str,
    create_rows: Callable[[int, Record], Iterable[Row]],
) -> None:
    """Any row may add a column, so rows are spooled until the header is known."""
    keys: Row = {}
    text_keys: list[str] | None = None
    with Spool[Row]() as spool:
        for number, record in enumerate(records, start=1):
            fields = record.fields
            candidates = fields if text_keys is None else text_keys
            text_keys = [key for key in candidates if fields.get(key) == record.text]
            for row in create_rows(number, record):
                keys |= row
                spool.append(row)
        if text_keys and "text" not in text_keys:  # The text is under the user's own header.
            keys.pop("text", None)
        _write_cells(file, {"Sheet1": Table(list(keys) or ["text"], spool, len(spool))}, name, {})


def write_tables(
    file: BinaryIO,
    tables: Mapping[str, Iterable[Row]],
    name: str,
    *,
    number_formats: Mapping[str, str] | None = None,
) -> None:
    """Write rows of any kind: a sheet for each table in xlsx, or a single table in CSV or TSV.

    Args:
        number_formats: Excel's number format, such as `0.0%`, by column name.
    """
    sheets: dict[str, Table] = {}
    for title, table in tables.items():
        rows = list(table)
        header = list(dict.fromkeys(key for row in rows for key in row))
        sheets[title] = Table(header, rows, len(rows))
    _write_cells(file, sheets, name, number_formats or {})


def _write_cells(
    file: BinaryIO, tables: Mapping[str, Table], name: str, number_formats: Mapping[str, str]
) -> None:
    from tpner.formats.containers import delimited, excel

    if name == "xlsx":
        excel.write_sheets(tables, file, number_formats)
    else:
        (table,) = tables.values()
        delimited.write_rows(
            table.header, table.iterate_cells(), file, "\t" if name == "tsv" else ","
        )
