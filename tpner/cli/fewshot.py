"""`tpner fewshot`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tpner.cli import file_options, options
from tpner.formats import Reader

log = logging.getLogger(__name__)


@file_options.add_reader_options
def compare_methods(
    reader: Reader,
    data: Annotated[
        Path | None,
        typer.Argument(help="Labelled file to sample from. By default, the bundled power set."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="Labelled file to score on. By default, a fifth of DATA.")
    ] = None,
    k: Annotated[
        list[str] | None,
        typer.Option(
            "--k",
            metavar="N|all",
            help="Texts for each type, 0 for type names alone; repeatable. By default 10.",
        ),
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Samples for each k. By default 1.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="A method, or a run of the recipe; repeatable. "
            "By default, tpner and the strongest baseline."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="Results directory. Its finished cells are reused.")
    ] = Path("fewshot-results"),
    recipe: Annotated[
        Path | None, typer.Option(help="TOML file of runs, k and seeds; options override it.")
    ] = None,
    sample: Annotated[
        list[Path] | None,
        typer.Option(help="Ready-made training sample, instead of DATA; one for each seed."),
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate, instead of --test.")] = None,
    dev: Annotated[
        Path | None, typer.Option(help="Labelled file that selects the best epoch.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    schema: options.SchemaFile = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Compare methods on the same samples of k texts a type."""
    from rich import table
    from rich.console import Console

    from tpner.experiments import compare
    from tpner.experiments.tables import build_scores_table

    results = compare.fewshot(
        reader.read(data) if data else None,
        test=reader.read(test) if test else None,
        samples=map(reader.read, sample or ()),
        k=k or None,
        seeds=seeds,
        folds=folds,
        methods=method or None,
        recipe=recipe,
        dev=reader.read(dev) if dev else (),
        unlabelled=reader.texts(unlabelled) if unlabelled else (),
        schema=schema,
        backbone=backbone,
        settings=options.read_settings(None, assignments),
        out=out,
        device=device,
    )
    _, header, body = build_scores_table(results)
    scores = table.Table(
        header[0], *(table.Column(h, justify="right") for h in header[1:]), box=None
    )
    for line in body:
        scores.add_row(*line)
    # A narrow console would truncate figures.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(scores)
    log.info("Tables and every cell's predictions are in %s.", out)
