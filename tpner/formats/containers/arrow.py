"""Parquet files and directories, directories saved by `datasets`, and data sets on the hub."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpner.errors import DataError
from tpner.extras import require_extra
from tpner.formats.fields import Row, create_key_error, find_key, format_keys
from tpner.formats.layouts.rows import read_rows
from tpner.formats.source import HUB_PREFIX, Source
from tpner.records import Record

_BATCH_SIZE = 1024
_SPLIT = re.compile(r"(?<![a-z])(train|validation|valid|dev|test)(?![a-z])")


def read_records(source: Source) -> Iterator[Record]:
    require_extra("pyarrow", extra="datasets")
    source.unit = "row"
    return read_rows(source, _read_rows)


def _read_rows(source: Source) -> Iterator[Row]:
    from pyarrow import ArrowException

    row_count = 0
    try:
        for schema, batch in _read_batches(source):
            metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            features = metadata.get("info", {}).get("features", {})
            named = {key: f for key, f in features.items() if "ClassLabel" in json.dumps(f)}
            for row in batch.to_pylist():
                source.line = row_count = row_count + 1
                yield row | _decode_class_labels(row, named) if named else row
    except (ArrowException, LookupError, OSError, OverflowError, RuntimeError, ValueError) as error:
        raise DataError(
            f"The data set cannot be read ({error}). Give a complete Parquet file, a directory of "
            f"them, a directory saved by datasets, or {HUB_PREFIX}OWNER/NAME:SPLIT."
        ) from error


def _decode_class_labels(value: Any, feature: Any) -> Any:
    """Replace class numbers by the names in `feature`, a part of the `datasets` schema."""
    if isinstance(feature, list):
        feature = {"feature": feature[0], "_type": "List"}
    if isinstance(feature, dict) and isinstance(feature.get("_type"), str):
        if feature["_type"] == "ClassLabel" and type(value) is int:
            return feature["names"][value] if 0 <= value < len(feature["names"]) else value
        feature = feature.get("feature", feature)
    if isinstance(value, list):
        return [_decode_class_labels(item, feature) for item in value]
    if isinstance(value, dict) and isinstance(feature, dict):
        return {key: _decode_class_labels(item, feature.get(key)) for key, item in value.items()}
    return value


def _read_batches(source: Source) -> Iterator[tuple[Any, Any]]:
    """Yield record batches, each with the schema that holds its metadata."""
    from pyarrow import ipc, parquet

    if not source.path.exists():
        require_extra("datasets", extra="datasets")
        from datasets import load_dataset

        name, *parts = source.path.as_posix().removeprefix(HUB_PREFIX).split(":")
        data = load_dataset(name, *parts[:-1], split=parts[-1] if parts else "train")
        for batch in data.with_format("arrow").iter(_BATCH_SIZE):
            yield data.features.arrow_schema, batch
        return
    for path in _list_parts(source) if source.path.is_dir() else [source.path]:
        if path.suffix == ".arrow":
            with ipc.open_stream(path) as stream:
                yield from ((stream.schema, batch) for batch in stream)
        else:
            with parquet.ParquetFile(path) as file:
                yield from ((file.schema_arrow, batch) for batch in file.iter_batches(_BATCH_SIZE))


def _list_parts(source: Source) -> list[Path]:
    """Return the files of one split: that of --sheet, the only one, or else `train`."""
    splits: dict[str, list[Path]] = {}
    for state in sorted(source.path.rglob("state.json")):
        parts = json.loads(state.read_bytes())["_data_files"]
        splits[state.parent.name] = [state.with_name(part["filename"]) for part in parts]
    paths = [] if splits else source.path.rglob("*.parquet")
    for path in sorted(paths, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(12), str(p))):
        match = _SPLIT.search(path.relative_to(source.path).as_posix().lower())
        splits.setdefault(match[0] if match else "data", []).append(path)
    if len(splits) < 2:
        return next(iter(splits.values()), [])
    if not (split := find_key(requested := source.options.sheet or "train", splits)):
        raise create_key_error("--sheet", requested, splits)
    source.log_info(f"Reading the split {split!r} of {format_keys(splits)}; --sheet names another.")
    return splits[split]
