"""`tpner suggest`"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tpner.atomic import check_not_input, check_output_file
from tpner.cli import file_options, options
from tpner.formats import MARKUP_EXAMPLE, Reader, writer

if TYPE_CHECKING:
    from tpner.model import Model
    from tpner.records import Record
    from tpner.templates.schema import PartialSchema

log = logging.getLogger(__name__)

_LANGUAGE_SAMPLE_SIZE = 500


@file_options.add_reader_options
def suggest(
    reader: Reader,
    texts: Annotated[Path, typer.Argument(help="File of texts. Labels that it has are kept.")],
    output: Annotated[
        Path, typer.Option(help="File to label: .xlsx, .csv or .txt, or see --to for other tools.")
    ],
    model_directory: Annotated[
        Path | None, typer.Option("--model", help="Model whose uncertainty selects the texts.")
    ] = None,
    types: options.TypeNames = None,
    schema: options.SchemaFile = None,
    count: Annotated[int, typer.Option(min=1, help="Texts to select.")] = 50,
    exclude: Annotated[
        list[Path] | None,
        typer.Option(help="File of texts not to select, such as the test set; repeatable."),
    ] = None,
    random: Annotated[
        bool, typer.Option("--random", help="Select at random, as a test set must be.")
    ] = False,
    to: file_options.To = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Select the texts that are most worth labelling next, and pre-label them."""
    from tpner import suggestion

    check_not_input(output, [texts, *(exclude or ())])
    check_output_file(output, overwrite=overwrite)
    output_format = writer.resolve_output_format(output, to)
    exclusion_reader = Reader(encoding=reader.encoding)
    records = reader.read(texts, "partial")
    definitions = options.read_given_types(types, schema)
    model = None
    if model_directory:
        model = options.open_model(model_directory, types=types, schema=schema, device=device)
    elif definitions and definitions.list_types():
        model = create_zero_shot_model(records, definitions, device=device)
    selected = suggestion.suggest(
        records,
        model=model,
        schema=None if model else definitions,
        count=count,
        exclude=[
            record for path in exclude or () for record in exclusion_reader.read(path, "partial")
        ],
        random=random,
        seed=seed,
    )
    with writer.open_output(output, overwrite=overwrite) as file:
        if output_format in writer.TABLES:
            writer.write_marked_table(file, selected, output_format)
        else:
            writer.write_records(file, selected, output_format, predicted=True)
    log.info("Wrote %d texts to %s. Correct and complete their entities.", len(selected), output)
    if output_format in (*writer.TABLES, "inline"):
        log.info("Mark them as in %s.", MARKUP_EXAMPLE)


def create_zero_shot_model(
    records: Sequence[Record], schema: PartialSchema, *, device: str = "auto"
) -> Model | None:
    """Return the shipped model for the types of `schema`, or None unless `records` are Chinese."""
    from tpner.bundled import from_types
    from tpner.text.tokens import detect_language

    language = schema.language or detect_language(r.text for r in records[:_LANGUAGE_SAMPLE_SIZE])
    if language != "zh":
        log.warning(
            "The shipped weights are Chinese, so they suggest nothing for these texts. Give "
            "--model, which `tpner train` or `tpner pretrain` makes."
        )
        return None
    return from_types(schema.model_copy(update={"language": language}), device=device)
