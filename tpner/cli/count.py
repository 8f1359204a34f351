"""`tpner count`"""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tpner.atomic import check_not_input, check_output_file
from tpner.cli import file_options, options
from tpner.cli.predict import DateColumn, DateFormat
from tpner.counting.periods import PeriodUnit
from tpner.errors import ConfigError, DataError
from tpner.formats import Reader
from tpner.formats.reader import STANDARD_STREAM, locate_errors, read_records

if TYPE_CHECKING:
    from tpner.counting.counts import Counts

log = logging.getLogger(__name__)


@file_options.add_reader_options
def count_entities(
    reader: Reader,
    predictions: Annotated[
        Path, typer.Argument(help="Output of predict, or - for standard input.")
    ],
    date: DateColumn = None,
    per: Annotated[
        PeriodUnit | None, typer.Option(help="Length of a period. By default, week.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Count each value of this column apart.")
    ] = None,
    types: Annotated[
        list[str] | None, typer.Option(metavar="TYPE,...", help="Count only these types.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="Values to keep for each period and type.")
    ] = None,
    speaker: Annotated[str | None, typer.Option(help="Count only this speaker's mentions.")] = None,
    include_negated: Annotated[
        bool, typer.Option("--include-negated", help="Count negated mentions too.")
    ] = False,
    schema: Annotated[
        Path | None, typer.Option(help="TOML file whose values and normalizers are applied.")
    ] = None,
    date_format: DateFormat = None,
    skip_undated: Annotated[
        bool, typer.Option("--skip-undated", help="Leave out texts whose date is empty.")
    ] = False,
    output: Annotated[
        Path, typer.Option(help="A report (.html, .xlsx), or rows (.csv, .tsv, .json, .jsonl).")
    ] = Path(STANDARD_STREAM),
    language: Annotated[
        Literal["zh", "en"] | None, typer.Option(help="Of the report. By default, the data's.")
    ] = None,
    examples: Annotated[
        int, typer.Option(min=0, help="Raw texts to quote in the report for each top value.")
    ] = 0,
    include_personal: Annotated[
        bool, typer.Option("--include-personal", help="Show personal data in the report.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Count entity values by period: a table on a terminal, JSON Lines when piped, or a report."""
    from tpner.counting import counter
    from tpner.counting.report import resolve_report_format, write_counts

    if per and not date:
        raise ConfigError(f"--per {per} needs --date, the column with each text's date.")
    resolve_report_format(output)
    check_not_input(output, [predictions, schema])
    check_output_file(output, overwrite=overwrite)
    with reader.open(predictions, "predicted") as source:
        records = read_records(source)
        try:
            counts = counter.count_entities(
                records,
                date=date and options.decode_argument(date),
                per=per or "week",
                by=by and options.decode_argument(by),
                types=options.parse_type_names(types),
                top=top,
                speaker=speaker and options.decode_argument(speaker),
                include_negated=include_negated,
                schema=schema,
                date_format=date_format,
                skip_undated=skip_undated,
                examples=examples,
            )
        except counter.RowError as error:
            with locate_errors(source):
                raise DataError(error.cause) from None
    if str(output) == STANDARD_STREAM and sys.stdout.isatty():
        from tpner.cli.display import show_count_rows

        show_count_rows(counts)
    else:
        write_counts(
            counts,
            output,
            language=language,
            include_personal=include_personal,
            overwrite=overwrite,
        )
    _log_notices(counts, include_personal=include_personal)


def _log_notices(counts: Counts, *, include_personal: bool) -> None:
    from tpner.counting.summary import Summary
    from tpner.counting.variants import format_variants

    log.info("Counted %d texts.", counts.text_count)
    if counts.negated_count:
        log.info("Left out %d negated mentions; see --include-negated.", counts.negated_count)
    if counts.undated_count:
        log.info("Left out %d texts with no date.", counts.undated_count)
    if not counts.has_all_texts:
        log.warning("share is null, because --per-entity output omits the texts with no entity.")
    if variants := Summary(counts, include_personal).variants:
        log.info(
            "These values look like variants. To merge them, add the right lines to a schema and "
            "pass --schema:\n\n%s",
            format_variants(variants),
        )
