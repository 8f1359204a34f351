"""`tpner export`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tpner.cli import options

log = logging.getLogger(__name__)


def export(
    out: Annotated[Path, typer.Option(help="Directory for the copy.")],
    model: options.ModelDirectory = None,
    types: options.TypeNames = None,
    schema: options.RulesFile = None,
    threshold: options.Threshold = None,
    only_8_bit: Annotated[
        bool,
        typer.Option("--8-bit", help="Keep only what prediction on a CPU needs: a fifth the size."),
    ] = False,
    backbone: options.BaseModelCopy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save a model for deployment, in the current format, with these types, rules and threshold."""
    from tpner.storage import check_model_target

    check_model_target(out, overwrite=overwrite)
    loaded = options.open_model(
        model, types=types, schema=schema, threshold=threshold, device="cpu", backbone=backbone
    )
    loaded.save(out, overwrite=overwrite, only_8_bit=only_8_bit)
    log.info("Saved a model of %d types in %s.", len(loaded.labels), out)
