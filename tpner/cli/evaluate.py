"""`tpner evaluate`"""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tpner.atomic import check_not_input, check_output_file
from tpner.cli import file_options, options
from tpner.errors import ConfigError
from tpner.formats import Reader, writer

log = logging.getLogger(__name__)

_HTML_FORMATS = ("html", "htm")


@file_options.add_reader_options
def evaluate(
    reader: Reader,
    data: Annotated[
        Path | None, typer.Argument(help="Labelled file. By default, the bundled power test set.")
    ] = None,
    model_directory: options.ModelDirectory = None,
    types: options.TypeNames = None,
    schema: options.RulesFile = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Score this output of any system, instead of a model.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="Another model directory to compare with, as it is saved.")
    ] = None,
    score_types: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE,...", help="Types to score, or all. By default, those that DATA labels."
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(help="Write the mistakes: .html to read, or .xlsx, .csv or .tsv to correct."),
    ] = None,
    threshold: options.Threshold = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    full_precision: options.FullPrecision = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Print exact-match precision, recall and F1, overall and for each type."""
    from rich.console import Console

    import tpner
    from tpner import bundled
    from tpner.cli.evaluate_display import show_comparison, show_scores
    from tpner.evaluation.evaluate import (
        ScoreTypes,
        predict_and_score,
        restore_missing_rows,
        select_scored_types,
    )
    from tpner.evaluation.mistakes import select_mistaken_records

    if predictions and (
        model_directory or types or schema or threshold is not None or full_precision
    ):
        raise ConfigError(
            "--predictions are scored as they are. Leave out --model and its options."
        )
    report_format = _resolve_report_format(report) if report else ""
    if report:
        check_not_input(report, [data, predictions])
        check_output_file(report, overwrite=overwrite)
    if data is None:
        log.info("No DATA: using the test split of %s.", bundled.DESCRIPTION)
    records = reader.read(data) if data else bundled.power_set("test")
    names = options.parse_type_names(score_types)
    selection: ScoreTypes = "all" if names == ["all"] else names or None
    other_model = tpner.load(against, device=device) if against else None
    other_labels = other_model.labels if other_model else ()
    if predictions:
        predicted = replace(reader, format=None).read(predictions, "predicted")
        predicted = restore_missing_rows(predicted, records)
        labels = {entity.label for record in predicted for entity in record.entities}
        gold = select_scored_types(records, {*labels, *other_labels}, selection)
        scores = tpner.score(predicted, gold)
    else:
        model = options.open_model(
            model_directory,
            types=types,
            schema=schema,
            threshold=threshold,
            device=device,
            full_precision=full_precision,
        )
        gold = select_scored_types(records, {*model.labels, *other_labels}, selection)
        predicted, scores = predict_and_score(model, gold)
    comparison = None
    if other_model:
        comparison = tpner.compare(predicted, predict_and_score(other_model, gold)[0], gold)

    if report:
        with writer.open_output(report, overwrite=overwrite) as file:
            if report_format in _HTML_FORMATS:
                system = predictions or model_directory or schema or ", ".join(model.labels)
                title = f"{system} on {data or bundled.DESCRIPTION}"
                page = tpner.report(predicted, gold, scores, title=title, comparison=comparison)
                file.write(page.encode(errors="replace"))
            else:
                mistaken = select_mistaken_records(predicted, gold, originals=records)
                writer.write_marked_table(file, mistaken, report_format)
        log.info("Wrote the report to %s.", report)
    if as_json:
        values = scores.to_dict() | ({"against": comparison.to_dict()} if comparison else {})
        output = json.dumps(values, ensure_ascii=False, indent=2)
        typer.echo(output.encode(errors="backslashreplace"))
    else:
        console = Console(highlight=False)
        show_scores(console, scores)
        if comparison:
            show_comparison(console, comparison)


def _resolve_report_format(path: Path) -> str:
    report_format = path.suffix.lower().removeprefix(".") or "html"
    if report_format not in (*_HTML_FORMATS, *writer.TABLES):
        raise ConfigError(f"--report must end in .html, .xlsx, .csv or .tsv, got {path}.")
    return report_format
