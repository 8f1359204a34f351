"""The `tpner` command. Only the requested command's module is imported, and it imports late."""

import io
import logging
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

import tpner
from tpner.errors import TpnerError
from tpner.extras import report_missing_extra

COMMANDS = {
    "predict": "predict.predict",
    "count": "count.count_entities",
    "train": "train.train",
    "evaluate": "evaluate.evaluate",
    "mine-topics": "topics.mine_topics",
    "fewshot": "fewshot.compare_methods",
    "suggest": "suggest.suggest",
    "label": "label.label",
    "pretrain": "pretrain.pretrain",
    "export": "export.export",
    "distill": "distill.distill",
    "serve": "serve.serve",
    "convert": "convert.convert",
    "split": "split.split",
}
"""Each command's `module.function` in this package, in the order of `--help`."""


def create_app(command_names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_accept_global_options)
    for name in command_names:
        module_name, function_name = COMMANDS[name].split(".")
        app.command(name)(getattr(import_module(f"{__name__}.{module_name}"), function_name))
    return app


def main() -> None:
    """Run a command, with log messages on stderr and a user error as one message."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Piped results are UTF-8 in every locale.
    log = logging.getLogger("tpner")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    command_name = sys.argv[1] if len(sys.argv) > 1 else ""
    try:
        with report_missing_extra(command_name):
            create_app([command_name] if command_name in COMMANDS else COMMANDS)()
    except (TpnerError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)


def _print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"tpner {tpner.__version__}")
        raise typer.Exit


def _accept_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Few-shot named entity recognition with topic prompts."""
