"""Options that several commands share, and what they stand for."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpner.errors import ConfigError, DataError, TpnerError
from tpner.text.names import split_names

if TYPE_CHECKING:
    from tpner.model import Model
    from tpner.templates.schema import PartialSchema

log = logging.getLogger(__name__)

ModelDirectory = Annotated[
    Path | None,
    typer.Option(
        "--model", help="Saved model directory. With no --types either, the bundled power model."
    ),
]
Backbone = Annotated[
    str | None,
    typer.Option(help="BERT, BART or trained tpner model to start from: hub name or directory."),
]
BaseModelCopy = Annotated[
    str | None,
    typer.Option("--backbone", help="Local copy of bert-base-chinese, for the shipped weights."),
]
TypeNames = Annotated[
    list[str] | None,
    typer.Option("--types", metavar="NAME,...", help="Types to find. They need only a name."),
]
SchemaFile = Annotated[
    Path | None, typer.Option("--schema", help="TOML file of types, rules and templates.")
]
RulesFile = Annotated[
    Path | None,
    typer.Option(
        "--schema", help="TOML file of types to add, and of rules that replace the model's."
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(help="Minimum score of an entity: higher for precision, lower for recall."),
]
FullPrecision = Annotated[
    bool, typer.Option("--full-precision", help="On a CPU, run float32 weights, not 8-bit ones.")
]
Unlabelled = Annotated[
    Path | None, typer.Option(help="Raw texts to learn from, such as your logs.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", help="TOML file of settings; --set wins over it.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of every random choice.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1, ...")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]


def decode_argument(argument: str) -> str:
    """Under an ASCII locale, Python hands over a UTF-8 argument as escaped bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


def read_settings(config: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    from tpner.config import merge_tables, parse_assignments, read_toml

    return merge_tables(read_toml(config) if config else {}, parse_assignments(assignments or []))


def is_main_process() -> bool:
    """Under `accelerate launch` every process trains, and only the first saves."""
    return os.environ.get("RANK", "0") == "0"


def parse_names(arguments: list[str] | None, required_by: str | None = None) -> list[str]:
    """Return the names in comma-separated `arguments`. The option `required_by` must give one."""
    names = split_names(map(decode_argument, arguments or ()))
    if required_by and arguments and not names:
        raise ConfigError(f"{required_by} is blank. Give at least one name.")
    return names


def parse_type_names(arguments: list[str] | None) -> list[str]:
    return parse_names(arguments, "--types")


def open_model(
    model_directory: Path | None,
    *,
    types: list[str] | None = None,
    schema: Path | None = None,
    threshold: float | None = None,
    device: str = "auto",
    full_precision: bool = False,
    backbone: str | None = None,
) -> Model:
    """Resolve --model, --types and --schema. With none of them, open the bundled power model."""
    from tpner import bundled
    from tpner.export import shipped
    from tpner.model import load
    from tpner.templates.schema import GivenType

    if model_directory and backbone:
        raise ConfigError("A saved model holds its own backbone. Leave out --backbone.")
    given, names = read_given_types(types, schema), parse_type_names(types)
    labels = given.list_types().keys() if given else set()
    if given and not model_directory and (names or not _extends_power_model(given)):
        model = bundled.from_types(
            given, backbone=backbone, device=device, full_precision=full_precision
        )
    else:
        if not model_directory:
            log.info("No --model: using the model trained on %s.", bundled.DESCRIPTION)
        directory = model_directory or shipped.build_shipped_model("power", backbone)
        model = load(directory, device=device, full_precision=full_precision)
        if given and (names or (model.can_add_types and labels - set(model.labels))):
            own = {} if names else dict.fromkeys(model.schema.labels, GivenType())
            model = model.with_types(given.model_copy(update={"types": own | (given.types or {})}))
        if given and schema:
            model = model.with_rules(given)
    return model if threshold is None else model.with_threshold(threshold)


def _extends_power_model(schema: PartialSchema) -> bool:
    """Whether `schema` only gives the power model rules, or is that model's own."""
    from tpner.export.shipped import list_power_labels

    labels, power_labels = set(schema.list_types()), list_power_labels()
    return labels <= power_labels and (
        labels in (set(), power_labels) or bool(schema.rules().labels)
    )


def read_given_types(types: list[str] | None, schema: Path | None) -> PartialSchema | None:
    """Return the schema, with exactly the types that `--types` names if it is given."""
    from tpner.templates.schema import GivenType, PartialSchema, read_schema

    given = read_schema(schema) if schema else None
    if not (names := parse_type_names(types)):
        return given
    listed = (given and given.types) or {}
    selected = {name: listed.get(name, GivenType()) for name in names}
    return (given or PartialSchema()).model_copy(update={"types": selected})


def save_model(model: Model, output_directory: Path, *, overwrite: bool) -> None:
    """Save after a long run. If the directory was taken meanwhile, save beside it and raise."""
    from tpner.storage import check_model_target

    try:
        check_model_target(output_directory, overwrite=overwrite)
    except TpnerError as error:
        directory = output_directory.resolve()
        directory = directory.with_name(f"{directory.name}-{model.manifest.weights_id[:8]}")
        model.save(directory)
        raise DataError(
            f"{error} That changed during this run: the result is in {directory}."
        ) from None
    model.save(output_directory, overwrite=overwrite)
