"""`tpner distill`"""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from tpner.cli import file_options, options
from tpner.formats import Reader

log = logging.getLogger(__name__)


@file_options.add_reader_options
def distill(
    reader: Reader,
    texts: Annotated[Path, typer.Argument(help="File of unlabelled texts: thousands, if you can.")],
    out: Annotated[Path, typer.Option(help="Directory for the student.")],
    model: options.ModelDirectory = None,
    types: options.TypeNames = None,
    schema: options.RulesFile = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a small, fast student on what a model finds in your texts."""
    import tpner
    from tpner.storage import check_model_target

    check_model_target(out, overwrite=overwrite)
    raw_texts = [record.text for record in reader.stream(texts, "ignored")]
    settings = options.read_settings(config, assignments)
    teacher = options.open_model(model, types=types, schema=schema, device=device)
    student = tpner.distill(teacher, raw_texts, settings=settings, seed=seed, device=device)
    if not options.is_main_process():
        return
    options.save_model(student, out, overwrite=overwrite)
    log.info("Saved the student in %s.", out)
    report = student.manifest.distillation
    assert report is not None
    if as_json:
        typer.echo(json.dumps(report.model_dump(), indent=2))
    else:
        typer.echo(
            f"On {report.held_out_texts} texts that it did not learn from, the student agrees with "
            f"its teacher to {100 * report.agreement:.1f} F1, at {report.texts_a_second:.0f} "
            f"texts/s against {report.teacher_texts_a_second:.0f}."
        )
