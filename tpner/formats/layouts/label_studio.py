"""Label Studio tasks. `annotations` are a person's labels, and `predictions` a model's."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import starmap
from typing import Any, BinaryIO

from tpner.errors import DataError
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    ENTITY_ATTRIBUTES,
    Row,
    is_filled,
    merge_fields,
    parse_cell,
    rename_conflicting_fields,
)
from tpner.formats.output import Spool, WriteOptions, write_json_array
from tpner.formats.source import Source
from tpner.records import Entity, Record

RESULT_KEYS = ("annotations", "completions", "predictions")
_URL = re.compile(r"(/data/(upload|local-files)/|(https?|s3|gs|azure-blob)://)\S+")


def flatten_task(task: Row) -> Row:
    """Lift the user's own columns out of `data`. A single one is the text, whatever its name."""
    data = task.pop("data")
    if len(data) == 1:
        data = {"text": next(iter(data.values()))} | data
    results = {key: task.pop(key) for key in RESULT_KEYS if key in task}
    data = rename_conflicting_fields(data, results)
    return rename_conflicting_fields(task, data) | data | results


def group_annotators(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Rebuild tasks from a JSON-MIN or CSV export: a row for each annotator, a key each control."""
    tasks: dict[str | int, tuple[int, Row]] = {}
    for index, row in enumerate(rows):
        controls = {k: v for k in row if _is_list_of("start", v := parse_cell(row[k]))}
        results = [{"from_name": k, "value": v} for k in controls for v in controls[k]]
        fields: Row = {key: row[key] for key in row if key not in controls}
        task_id = repr(row["id"]) if is_filled(row.get("id")) else index
        _, task = tasks.setdefault(task_id, (source.line, fields | {"annotations": []}))
        if results or is_filled(row.get("annotation_id")):
            task["annotations"].append(row | {"result": results})
    for source.line, task in tasks.values():
        yield task


def _is_list_of(key: str, value: Any) -> bool:
    """Whether `value` is a non-empty list of objects that all have `key`."""
    is_list = isinstance(value, list) and len(value) > 0
    return is_list and all(isinstance(item, dict) and key in item for item in value)


def is_annotated(value: Any) -> bool:
    return _is_list_of("result", value)


def list_controls(row: Row) -> Iterator[str]:
    with suppress(LookupError, TypeError):
        for annotation in row.get("annotations") or row["completions"]:
            yield from (str(result["from_name"]) for result in annotation["result"])


def extract_spans(source: Source, row: Row, control: str | None) -> None:
    """Replace annotations and predictions by lists of spans. Those of `control` get its name."""
    for key in RESULT_KEYS:
        if key not in row or not is_annotated(annotations := parse_cell(row[key])):
            continue
        del row[key]
        completed = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
        if len(completed) > 1:
            source.count_warning("Annotations other than the ground truth or newest, skipped")
        if completed:
            results = max(reversed(completed), key=_rank_annotation)["result"] or []
            try:
                row[control or key] = _list_spans(source, results, control, str(row.get("text")))
            except AttributeError, LookupError, TypeError:
                raise DataError(f"Invalid Label Studio results: {results!r:.120}.") from None


def _rank_annotation(annotation: Row) -> tuple[bool, float]:
    timestamp = 0.0
    with suppress(ValueError, OverflowError):
        date = annotation.get("created_at") or annotation.get("updated_at")
        timestamp = datetime.fromisoformat(str(date)).timestamp()
    return annotation.get("ground_truth") is True, timestamp


def _list_spans(source: Source, results: list[Row], control: str | None, text: str) -> list[Row]:
    spans, objects, unlabelled = [], set(), set()
    for result in results:
        value = result.get("value") or {}
        if "start" not in value or control not in (None, result.get("from_name")):
            continue
        if value.get("labels") or value.get("hypertextlabels"):
            spans.append(value | {"score": result["score"]} if "score" in result else value)
            objects.add(result.get("to_name"))
        else:  # Choices and text areas describe a region that a label usually creates.
            unlabelled.add(value["start"])
    if unlabelled and not unlabelled <= {span["start"] for span in spans}:
        source.count_warning("Tasks with a region that has no label, which is skipped")
    if len(objects) > 1:
        raise AmbiguityError(
            "The task has spans in several texts. Give the key of one as --text-column, and the "
            "name of its control as --tag-column."
        )
    is_path = _URL.fullmatch(text) and (spans or text.startswith("/data/"))
    if is_path and not any(span.get("text") and span["text"] in text for span in spans):
        raise DataError(
            f"The export holds the file path {text!r} instead of the text, as with "
            'valueType="url". Replace the path by the content of that file.'
        )
    return spans


def write_tasks(file: BinaryIO, records: Iterable[Record], options: WriteOptions) -> None:
    """Write for the stock template, whose controls are named `label` and `text`."""
    is_predicted, has_labels = options.predicted, False

    def create_task(data: Row, results: list[Row]) -> Row:
        task: Row = {"data": data}
        if has_labels:
            labels = [result for result in results if "score" not in result]
            task["annotations"] = [{"result": labels}] if labels or not is_predicted else []
        if is_predicted:
            task["predictions"] = [{"result": results}]
        return task

    with Spool[tuple[Row, list[Row]]]() as spool:
        for record in records:
            for entity in record.entities:
                is_predicted |= entity.score is not None
                has_labels |= entity.score is None
            data = merge_fields(record, {"text": record.text})
            spool.append((data, list(map(_create_result, record.entities))))
        write_json_array(file, starmap(create_task, spool))


def _create_result(entity: Entity) -> Row:
    span = entity.to_dict()
    value = {key: span[key] for key in ("start", "end", "text", *ENTITY_ATTRIBUTES) if key in span}
    score = {"score": value.pop("score")} if "score" in value else {}
    value["labels"] = [entity.label]
    return {"from_name": "label", "to_name": "text", "type": "labels", "value": value, **score}
