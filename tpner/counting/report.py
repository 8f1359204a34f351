"""Counts as one offline HTML page, a workbook, or a file of rows."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tpner.config import format_unknown_name
from tpner.counting.counts import Counts
from tpner.counting.summary import Summary
from tpner.counting.variants import format_variants
from tpner.errors import ConfigError, DataError
from tpner.formats import writer
from tpner.formats.fields import to_json
from tpner.text.tokens import Language, is_han

_FORMATS_BY_SUFFIX = {
    **{f".{name}": name for name in ("html", "xlsx", "csv", "tsv", "jsonl", "json")},
    ".htm": "html",
    "": "jsonl",
}
_SPARKLINE_SIZE = 160, 28


def resolve_report_format(path: Path) -> str:
    if not (name := _FORMATS_BY_SUFFIX.get(path.suffix.lower())):
        cause = format_unknown_name("suffix", path.suffix, filter(None, _FORMATS_BY_SUFFIX))
        raise ConfigError(f"{path}: {cause}")
    return name


def write_counts(
    counts: Counts,
    path: str | PathLike[str],
    *,
    language: Language | None = None,
    include_personal: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a report to `.html` or `.xlsx`, and plain rows to `.csv`, `.tsv`, `.json` or `.jsonl`.

    Args:
        language: Of a report's headings. By default, Chinese if the types or values are.
        include_personal: Show names, addresses and personal numbers in a report.
    """
    name = resolve_report_format(Path(path))
    if name in ("html", "xlsx") and not counts.has_all_texts:
        raise DataError(
            "A report needs shares, but --per-entity output omits the texts with no entity. "
            "Predict again without --per-entity."
        )
    summary = Summary(counts, include_personal)
    rows = map(counts.convert_row, counts)
    with writer.open_output(Path(path), overwrite=overwrite) as file:
        if name == "html":
            file.write(_render_page(summary, language or _detect_language(counts)).encode())
        elif name == "xlsx":
            messages = _read_messages(language or _detect_language(counts))
            percent_columns = [messages[key] for key in ("share", "baseline")]
            formats = dict.fromkeys(["share", *percent_columns], "0.0%")
            formats |= dict.fromkeys(["change", messages["change"]], "+0.0%;-0.0%;0.0%")
            writer.write_tables(
                file, _build_sheets(summary, messages), name, number_formats=formats
            )
        elif name == "jsonl":
            file.writelines(f"{to_json(row)}\n".encode() for row in rows)
        elif name == "json":
            file.write(f"{to_json(list(rows))}\n".encode())
        else:
            writer.write_tables(file, {"counts": rows}, name)


def _detect_language(counts: Counts) -> Language:
    labels = counts.label_text_counts
    values = (total.value for label in labels for total in counts.list_top_values(label, 3))
    return "zh" if any(map(is_han, "".join([*labels, *values]))) else "en"


def _read_messages(language: Language) -> dict[str, str]:
    tables = tomllib.loads(Path(__file__).with_name("messages.toml").read_text(encoding="utf-8"))
    if language not in tables:
        raise ConfigError(format_unknown_name("language", language, tables))
    return dict(tables[language])


def _render_page(summary: Summary, language: Language) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "percent": lambda share: f"{100 * share:.1f}%",
        "thousands": lambda count: f"{count:,}",
        "points": _compute_sparkline_points,
    }
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        summary=summary,
        counts=summary.counts,
        language=language,
        messages=_read_messages(language),
        variants=format_variants(summary.variants),
    )
    return page.encode(errors="replace").decode()  # An example may hold half a surrogate pair.


def _compute_sparkline_points(shares: Sequence[float | None]) -> str:
    """SVG points on a scale from zero to the largest share. Periods with no text are skipped."""
    width, height = _SPARKLINE_SIZE
    largest = max(filter(None, shares), default=1)
    return " ".join(
        f"{width * index / (len(shares) - 1):.1f},{height * (1 - share / largest):.1f}"
        for index, share in enumerate(shares)
        if share is not None
    )


def _build_sheets(
    summary: Summary, messages: Mapping[str, str]
) -> dict[str, Iterable[dict[str, Any]]]:
    """The first sheet has the rows and keys of the other formats. Empty sheets are left out."""
    counts = summary.counts

    def translate_rows(keys: str, rows: Iterable[Iterable[Any]]) -> list[dict[str, Any]]:
        names = [messages[key] for key in keys.split()]
        return [dict(zip(names, row, strict=False)) for row in rows]

    variants = (
        (label, value, ", ".join(names))
        for label, table in summary.variants.items()
        for value, names in table.items()
    )
    sheets = {
        "top": list(_build_trend_rows(summary, messages)),
        "rising": translate_rows("label value texts share baseline", summary.rising),
        "periods": translate_rows("period texts partial", (p for p in counts.periods if p.texts)),
        "variants": translate_rows("label value variant", variants),
    }
    shown = (row for row in counts if summary.is_shown(row.label, row.value or ""))
    return {
        messages["counts"]: map(counts.convert_row, shown),
        **{messages[key]: rows for key, rows in sheets.items() if rows},
    }


def _build_trend_rows(summary: Summary, messages: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    counts = summary.counts
    period_names = [
        f"{period.start} ({messages['partial']})" if period.partial else period.start
        for period in summary.periods
    ]
    for label, trends in summary.trends.items():
        for trend in trends:
            row = {
                messages["label"]: label,
                messages["value"]: trend.value or messages["no_value"],
                messages["texts"]: trend.texts,
                messages["mentions"]: trend.mentions,
                messages["share"]: trend.texts / counts.text_count,
                **({messages["change"]: trend.change} if summary.latest_period else {}),
                **dict(zip(period_names, trend.period_texts, strict=True)),
            }
            yield row | (
                {messages["examples"]: "\n".join(trend.examples)} if counts.examples else {}
            )
