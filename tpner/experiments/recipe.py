"""Recipes: which methods to compare, at which k, over how many seeds."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from tpner.config import Config, read_toml
from tpner.errors import ConfigError
from tpner.registry import resolve_settings

Shots = int | Literal["all"]
"""Texts for each type: the paper's k. At 0, a method gets only the type names."""


def _parse_shots(value: Any) -> Shots:
    if value == "all":
        return "all"
    if str(value).isdecimal():
        return int(value)
    raise ValueError(f"k must be a non-negative integer or 'all', got {value!r}.")


class Run(Config):
    """One named row of the tables."""

    name: str = Field(pattern=r"\S")
    method: str
    settings: dict[str, Any] = Field(default_factory=dict)


class Recipe(Config):
    k: list[Annotated[Shots, BeforeValidator(_parse_shots)]] = Field(default=[10], min_length=1)
    seeds: PositiveInt = 1
    folds: Annotated[int, Field(ge=2)] | None = None
    curve: bool = False
    """Record test F1 after each epoch. It never selects an epoch."""
    runs: list[Run] = Field(default_factory=list)

    @field_validator("k")
    @classmethod
    def _sort_ascending(cls, values: list[Shots]) -> list[Shots]:
        return sorted(set(values), key=get_sort_key)


def get_sort_key(k: Shots) -> float:
    return float("inf") if k == "all" else k


def read_recipe(path: Path) -> Recipe:
    """Validate every run, including those that `--method` does not select."""
    recipe = Recipe.parse(read_toml(path), source=path)
    if not recipe.runs:
        raise ConfigError(f"{path} has no runs. Add a [[runs]] table with a name and a method.")
    names = [run.name for run in recipe.runs]
    for run in recipe.runs:
        if names.count(run.name) > 1:
            raise ConfigError(f"{path} has several runs named {run.name!r}. Rename one.")
        try:
            resolve_settings(run.method, run.settings)
        except ConfigError as error:
            raise ConfigError(f"{path}: run {run.name!r}: {error}") from None
    return recipe
