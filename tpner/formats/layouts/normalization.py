"""Normalization of a container's values to one flat row for each text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import Any

from tpner.errors import DataError
from tpner.formats.fields import (
    ENTITY_ATTRIBUTES,
    MARKED_TEXT,
    PER_ENTITY_KEYS,
    Row,
    find_key,
    is_filled,
    parse_cell,
    rename_conflicting_fields,
)
from tpner.formats.layouts import label_studio
from tpner.formats.source import Source

UNLABELLED = "Texts that are unlabelled, rejected or only predicted, skipped"


def normalize_rows(source: Source, values: Iterable[Any]) -> Iterator[Row]:
    head, rows = source.peek(values if source.is_table else _convert_values(source, values))
    keys = set(chain.from_iterable(head))
    if {"result_list", "prompt"} <= keys:
        rows = _group_prompts(source, rows)
    elif source.labels != "ignored":
        if keys >= PER_ENTITY_KEYS and "entities" not in keys:
            rows = _group_entities(source, rows)
        # The ids of labelling tools pass through into tpner's output, which has its own labels.
        is_export = keys.isdisjoint(["entities", MARKED_TEXT])
        if "_input_hash" in keys and (is_export or "spans" in keys):
            rows = _select_accepted(source, rows)
        elif "annotation_id" in keys and is_export and "annotations" not in keys:
            rows = _select_annotated(source, label_studio.group_annotators(source, rows))
        elif not keys.isdisjoint(label_studio.RESULT_KEYS):
            rows = _select_annotated(source, rows)
    paths = [p for p in (source.options.text_column, source.options.tag_column) if p and "." in p]
    return (_lift_paths(row, paths) for row in rows) if paths else rows


def _convert_values(source: Source, values: Iterable[Any]) -> Iterator[Row]:
    for value in values:
        match value:
            case dict() if "text" in value or not isinstance(value.get("data"), dict):
                yield value
            case dict():
                yield label_studio.flatten_task(value)
            case str():
                yield {"text": value}
            case [str() as text, dict() as labels]:  # spaCy, whose span group may nest.
                with suppress(LookupError, TypeError):
                    labels["entities"] = labels["spans"]["sc"]
                    del labels["spans"]
                unit = {} if source.labels == "ignored" else {"offsets": "code-points"}
                yield labels | {"text": text} | unit
            case None:
                source.count_warning("Rows that are null, skipped")
            case _:
                source.reject_row(f"A row must be an object, got {value!r:.60}.")


def _select_accepted(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Skip the rows that were rejected in Prodigy, which omits `spans` if there is none."""
    for row in rows:
        if row.get("answer", "accept") == "accept":
            yield row | {"spans": row.get("spans") or []}
        elif source.labels == "partial" or (source.labels == "predicted" and "entities" in row):
            yield row | {"spans": []}
        else:
            source.count_warning(UNLABELLED)


def _select_annotated(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Skip the Label Studio tasks that have no annotation, and reduce the others to spans."""
    head, rows = source.peek(rows)
    is_predicted = source.labels == "predicted"
    controls = set(chain.from_iterable(map(label_studio.list_controls, head)))
    control = None if is_predicted else find_key(source.options.tag_column, controls)
    key = "completions" if "completions" in head[0] else "annotations"
    values = [parse_cell(row[key]) for row in head if key in row]
    # In other tools, an empty list of `annotations` means that the text has no entity.
    has_tasks = ([] in values and not any(values)) or any(map(label_studio.is_annotated, values))
    label_keys = {control or key, source.options.tag_column, MARKED_TEXT}
    label_keys |= {"entities", "predictions"} if is_predicted else set()
    for row in rows:
        if has_tasks and not parse_cell(row.get(key)):
            row.pop(key, None)
        try:
            label_studio.extract_spans(source, row, control)
        except DataError as error:
            source.reject_row(error)
            continue
        if not has_tasks or source.labels == "partial" or not label_keys.isdisjoint(row):
            yield row
        else:
            source.count_warning(UNLABELLED)


def _lift_paths(row: Row, paths: list[str]) -> Row:
    """Copy nested values to their dotted paths, such as `message.body`."""
    for path in paths:
        with suppress(LookupError, TypeError):
            value: Any = row if "data" in row else row | {"data": row}  # See `flatten_task`.
            for key in path.split("."):
                value = value[int(key) if isinstance(value, list) and key.isdecimal() else key]
            row.setdefault(path, value)
    return row


def _group_prompts(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Merge UIE's rows, one for each text and type, which its scripts shuffle."""
    groups: list[tuple[int, Row, dict[str, list[Row]]]] = []
    copies_by_text: dict[str, list[dict[str, list[Row]]]] = {}
    for row in rows:
        prompt, spans = row.pop("prompt", None), parse_cell(row.pop("result_list", None))
        are_spans = isinstance(spans, list) and all(isinstance(span, dict) for span in spans)
        if not (are_spans and isinstance(prompt, str)):
            source.reject_row("A UIE row needs a type as 'prompt', and spans as 'result_list'.")
            continue
        if "content" in row:
            text = row.pop("content")
            row = rename_conflicting_fields(row, ["text"]) | {"text": text}
        copies = copies_by_text.setdefault(repr(row.get("text")), [])
        if (results := next((each for each in copies if prompt not in each), None)) is None:
            copies.append(results := {})
            groups.append((source.line, row, results))
        results[prompt] = spans
    for source.line, row, results in groups:
        subjects = tuple(f"{span.get('text')}的" for span in chain(*results.values()))
        entities = []
        for prompt, spans in results.items():
            if spans and (prompt.startswith(subjects) or str(spans[0].get("start"))[:1] == "-"):
                source.count_warning("UIE prompts for relations or classes, skipped")
            else:
                entities += [span | {"label": prompt} for span in spans]
        yield rename_conflicting_fields(row, ["entities"]) | {"entities": entities}


def _group_entities(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Merge the adjacent rows of a text in --per-entity output."""
    text_count = last_number = 0
    items = ((source.line, _pop_span(row), row) for row in rows)
    for fields, group in groupby(items, key=lambda item: item[2]):
        lines, spans, _ = zip(*group, strict=True)
        source.line, text_count = lines[0], text_count + 1
        with suppress(LookupError, TypeError, ValueError, OverflowError):
            last_number = int(fields["row"])
        row = fields | {"entities": [span for span in spans if any(map(is_filled, span.values()))]}
        for key in (*PER_ENTITY_KEYS, *ENTITY_ATTRIBUTES):
            if f"input_{key}" in row:
                row[key] = row.pop(f"input_{key}")
        yield row
    if (omitted_count := last_number - text_count) > 0:
        source.line = 0
        source.count_warning("Texts with no entity, which --per-entity omits", omitted_count)


def _pop_span(row: Row) -> Row:
    span = {key: row.pop(key, None) for key in ("start", "end", "score", "negated")}
    for key in "score", "negated":  # CSV holds only strings.
        if isinstance(cell := span[key], str):
            span[key] = {"true": True, "false": False}.get(cell.lower())
            with suppress(ValueError):
                span[key] = float(cell)
    for key in "entity", "label", "value", "speaker":  # A spreadsheet turns digits into numbers.
        span[key] = str(cell) if is_filled(cell := row.pop(key, None)) else None
    span["text"] = span.pop("entity")
    return span
