"""Strict configuration: TOML and `key=value` pairs, parsed once into frozen values."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tpner.errors import ConfigError
from tpner.text.decoding import read_text


class Config(BaseModel):
    """A frozen value that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("key", str(key), cls.model_fields))
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, source: object) -> Self:
        """Validate `values`. `source` names where they came from, for the error message."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            cause = first["msg"].removeprefix("Value error, ")
            raise ConfigError(": ".join(filter(None, [str(source), where, cause]))) from None


def format_unknown_name(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return the error message for a misspelt name, with the nearest valid one."""
    valid = sorted(choices)
    hint = "".join(f" Did you mean {c!r}?" for c in difflib.get_close_matches(name, valid, n=1))
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid)}."


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `["epochs=3", "lda.passes=5"]` into nested values. What is not TOML is a string."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"Setting {assignment!r} has no value. Write key=value: epochs=5.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        values = merge_tables(values, value)
    return values


def merge_tables(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `base`, table by table."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_tables(base[key], value) if both_tables else value
    return result
