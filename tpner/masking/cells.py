"""The scalar values in a row's fields, at any depth."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any


def iterate_cells(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield (nearest key, text) for each scalar in `value`, in a stable order."""
    value = _decode_json(value)
    if isinstance(value, Mapping):
        for inner_key, inner_value in value.items():
            yield from iterate_cells(str(inner_key), inner_value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_cells(key, item)
    elif text := _format_scalar(value):
        yield key, text


def map_cells(value: Any, transform: Callable[[str], str]) -> Any:
    """Apply `transform` to each scalar and key in `value`. Unchanged scalars keep their type."""
    if (decoded := _decode_json(value)) is not value:
        mapped = map_cells(decoded, transform)
        return value if mapped == decoded else json.dumps(mapped, ensure_ascii=False)
    if isinstance(value, Mapping):
        return map_keys({k: map_cells(item, transform) for k, item in value.items()}, transform)
    if isinstance(value, list | tuple):
        items = [map_cells(item, transform) for item in value]
        if len(items) > 1 and all(isinstance(item, str) for item in items):
            joined = "".join(items)  # In a list of tokens, a mention spans several items.
            return items if (mapped := transform(joined)) == joined else [mapped]
        return items
    text = _format_scalar(value)
    return mapped if text and (mapped := transform(text)) != text else value


def map_keys(table: Mapping[Any, Any], transform: Callable[[str], str]) -> dict[str, Any]:
    """Apply `transform` to each key, with a suffix where two keys would become equal."""
    mapped: dict[str, Any] = {}
    for key, value in table.items():
        name = transform(str(key))
        while name in mapped:
            name += "_"
        mapped[name] = value
    return mapped


def _decode_json(value: Any) -> Any:
    """Decode a JSON container in a string, where escapes such as \\u5f20 can hide a mention."""
    if isinstance(value, str) and value.startswith(("[", "{")) and "\\" in value:
        with suppress(ValueError):
            return json.loads(value)
    return value


def _format_scalar(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
