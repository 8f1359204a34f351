"""`tpner predict`"""

import logging
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from tpner.atomic import check_not_input, check_output_file
from tpner.cli import file_options, options
from tpner.formats import Reader, writer
from tpner.formats.reader import STANDARD_STREAM
from tpner.records import Record

log = logging.getLogger(__name__)

_WriteResults = Callable[[BinaryIO, Iterable[Record]], None]
_LINE_FORMATS = ("conll", "inline")
"""They cannot hold every text, so the validation pass writes them to the null device."""

DateColumn = Annotated[
    str | None, typer.Option("--date", metavar="COLUMN", help="Column with each text's date.")
]
DateFormat = Annotated[
    str | None, typer.Option(help="Format of that column if it is ambiguous, such as %d/%m/%Y.")
]


@file_options.add_reader_options
def predict(
    reader: Reader,
    texts: Annotated[
        list[str] | None,
        typer.Argument(help="Texts to find entities in. By default, standard input is read."),
    ] = None,
    model_directory: options.ModelDirectory = None,
    types: options.TypeNames = None,
    schema: options.RulesFile = None,
    input_path: Annotated[
        Path | None, typer.Option("--input", help="File of texts: lines, CSV, xlsx, JSONL, ...")
    ] = None,
    output: Annotated[
        Path, typer.Option(help="File for the results. Repeat an interrupted command to resume it.")
    ] = Path(STANDARD_STREAM),
    to: file_options.To = None,
    per_entity: file_options.PerEntity = False,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE,...",
            help="Replace these types by markers: 'all' for every type, 'personal' for names, "
            "addresses and numbers.",
        ),
    ] = None,
    keep_columns: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Write only these columns besides the text."),
    ] = None,
    speakers: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Names that start the turns of a transcript."),
    ] = None,
    date: DateColumn = None,
    date_format: DateFormat = None,
    threshold: options.Threshold = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the prompts and numbers behind each entity.")
    ] = False,
    backbone: options.BaseModelCopy = None,
    device: options.Device = "auto",
    full_precision: options.FullPrecision = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find entities: highlighted on a terminal, JSON Lines when piped."""
    from tpner.analysis.speakers import TurnSplitter
    from tpner.cli.predict_input import InputScan, check_excel_limits, open_input
    from tpner.pipeline import Pipeline, check_columns, create_detector

    check_not_input(output, [input_path, schema])
    check_output_file(output, overwrite=overwrite)
    masked_types, kept_columns = (
        options.parse_names(mask, "--mask"),
        options.parse_names(keep_columns),
    )
    splitter = TurnSplitter(options.parse_names(speakers)) if speakers else None
    date = date and options.decode_argument(date)
    may_be_document = bool(mask) and not (to or per_entity or writer.is_structured(output))
    with open_input(reader, texts, input_path, may_be_document=may_be_document) as source:
        write_results: _WriteResults = writer.write_verbatim
        scan = InputScan(splitter, date, date_format)
        scanned = scan.scan_records(source, hash_fields=bool(mask))
        if not source.is_document:
            name = writer.resolve_output_format(output, to, per_entity=per_entity)
            write_results = partial(
                writer.write_records, name=name, per_entity=per_entity, predicted=True
            )
            if name == "xlsx":
                scanned = check_excel_limits(source, scanned, kept_columns)
            elif name in _LINE_FORMATS:
                with Path(os.devnull).open("wb") as null_file:
                    write_results(null_file, scanned)
        deque(scanned, maxlen=0)
        if not scan.row_count:
            log.warning("The input holds no text.")
        else:
            check_columns(kept_columns, scan.columns)
            if splitter and not scan.has_turns:
                log.warning("--speakers: no text has a turn that starts with one of these names.")

        is_personal_only = masked_types == ["personal"] and not (model_directory or types or schema)
        model = None
        if not is_personal_only:
            is_personal_backbone = model_directory and "personal" in masked_types
            model = options.open_model(
                model_directory,
                types=types,
                schema=schema,
                threshold=threshold,
                device=device,
                full_precision=full_precision,
                backbone=None if is_personal_backbone else backbone,
            )
        pipeline = Pipeline(
            model=model,
            detector=create_detector(
                model,
                masked_types,
                explain=explain,
                device=device,
                backbone=backbone,
                personal_threshold=threshold if is_personal_only else None,
            ),
            splitter=splitter,
            date_column=date,
            date_format=date_format,
            keep_columns=kept_columns if keep_columns else None,
            explain=explain,
        )
        checkpoint = None
        if not writer.is_stream(output):
            scan.digest.update(ascii([pipeline.cache_key, full_precision]).encode())
            checkpoint = output.with_name(f"{output.stem}.{scan.digest.hexdigest()[:12]}.partial")

        on_terminal = str(output) == STANDARD_STREAM and sys.stdout.isatty()
        with _track_progress(scan.row_count, shown=not on_terminal) as advance:
            results: Iterable[Record] = pipeline.process_records(
                source.read_records(), checkpoint=checkpoint, on_progress=advance
            )
            if on_terminal and not (to or per_entity or source.is_document):
                from tpner.cli.display import show_records

                show_records(results)
            else:
                with writer.open_output(output, overwrite=overwrite) as file:
                    write_results(
                        file, source.restore_lines(results) if source.is_document else results
                    )
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
        log.info("Wrote the results for %d texts to %s.", scan.row_count, output)
    if mask:
        _log_mask_summary(pipeline.mask_summary)


@contextmanager
def _track_progress(row_count: int, *, shown: bool) -> Iterator[Callable[[], object]]:
    """Yield a function to call for each row. Only a terminal pays for importing rich."""
    if not (shown and sys.stderr.isatty()):
        yield lambda: None
        return
    from tpner.progress import create_progress_bar

    with create_progress_bar() as bar:
        yield partial(bar.advance, bar.add_task("Predicting", total=row_count))


def _log_mask_summary(summary: Mapping[str, Counter[str]]) -> None:
    if not summary:
        log.warning("Nothing was masked.")
    for column, counts in summary.items():
        details = ", ".join(f"{label} {count}" for label, count in counts.most_common())
        log.info("Masked in %r: %s.", column, details)
