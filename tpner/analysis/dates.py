"""Dates in table cells and in mentions.

cn2an converts numerals, and dateparser resolves relative expressions and month names.
"""

import re
import unicodedata
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from tpner.analysis.folding import fold_mention
from tpner.config import format_unknown_name
from tpner.errors import DataError

_CACHE_SIZE = 1 << 13
_YEAR_FIRST = re.compile(
    r"\s*(\d{4})\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)(?!\d)"
    r"|\s*((?:19|20)\d\d)(\d\d)(\d\d)(?:\d{6}|\d{4})?(?![\d.])"
)
_EXCEL_SERIAL = re.compile(r"([2-7]\d{4})(?:\.\d+)?")
_EXCEL_EPOCH = date(1899, 12, 30)
_CLOCK_TIME = re.compile(r"[\sT]*\d\d?:\d\d.*")

_TIME_OF_DAY = re.compile(
    r"(?:凌晨|早上|早晨|上午|中午|下午|傍晚|晚上|夜里)?(?:\d+[点时](?:半|钟|\d+分?)?)?$"
)
_SYNONYMS = {
    "星期|礼拜": "周",
    "这个?(?=[周月])": "本",
    "(?<=[上下])个(?=周)": "",
    "(?<=[上下])(?=月)": "个",
    "(?<=[今昨明前])[晚早]": "天",
    "(?<=月)份": "",
    "(?<=周)[日天]": "7",
    "号": "日",
    r"^(\d{4})[-/](\d\d?)$": r"\1年\2月",
    "[之以](?=[前后])": "",
    "^前年": "2年前",
    "^上上周": "2周前",
    "^上上个月": "2个月前",
}
_CALENDAR_PARTS = re.compile(
    r"(?:(?P<year>\d{4})年|(?P<anchor>[今去明]年|本[周月]|[上下](?:周|个月)|2(?:年|周|个月)前))?"
    r"(?:(?P<month>\d\d?)月)?(?:(?P<day>\d\d?)日?)?"
)
_RELATIVE = re.compile(
    r"[今昨明][天日]|大?[前后]天|\d+(?:天|周|个月|年)[前后]"
    r"|today|yesterday|tomorrow|(?:last|this|next) \w+|\d+ \w+ ago|in \d+ \w+"
)
_YEARLESS_WINDOW_DAYS = range(-183, 46)
"""Offsets from the row's date within which a date with no year has one plausible reading."""


def read_row_date(
    fields: Mapping[str, Any], column: str, date_format: str | None = None
) -> date | None:
    """The date in `fields[column]`, or None if that cell is empty."""
    if column not in fields:
        raise DataError(f"--date: {format_unknown_name('column', column, fields)}")
    cell = fields[column]
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    if cell is None or not (text := str(cell).strip()):
        return None
    try:
        if date_format:
            return datetime.strptime(text, date_format).date()
        if match := _YEAR_FIRST.match(text):
            return _build_date(match.groups())
        return _parse_date_cell(_CLOCK_TIME.sub("", unicodedata.normalize("NFKC", text)))
    except ValueError as error:
        raise DataError(
            f"Cannot read {text[:40]!r} in column {column!r} as a date: {error}. Correct the cell, "
            "or pass --date-format, as in --date-format %d/%m/%Y."
        ) from None


@lru_cache(maxsize=_CACHE_SIZE)
def _build_date(groups: tuple[str | None, ...]) -> date:
    return date(*(int(group) for group in groups if group))


@lru_cache(maxsize=_CACHE_SIZE)
def _parse_date_cell(text: str) -> date:
    if match := _EXCEL_SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(days=int(match[1]))
    text = _convert_numerals(text)
    if match := _YEAR_FIRST.match(text):
        return _build_date(match.groups())
    readings = _list_absolute_readings(text)
    if len(readings) > 1:
        raise ValueError(f"it is ambiguous between {' and '.join(map(str, sorted(readings)))}")
    if not readings:
        raise ValueError("expected a year, a month and a day")
    return readings.pop()


def _list_absolute_readings(text: str) -> set[date]:
    """The dates that `text` denotes under each order of day, month and year."""
    if len(text) > 40 or len(re.findall(r"\d+|[a-zA-Z]+", text)) < 3:
        return set()
    orders = ["DMY", "MDY"] if re.search(r"\d{4}", text) else ["DMY", "MDY", "YMD"]
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    results = (
        _run_dateparser(text, settings | {"DATE_ORDER": order})[0]
        for order in (["YMD"] if "年" in text else orders)
    )
    return {result for result in results if result}


@lru_cache(maxsize=_CACHE_SIZE)
def parse_date(mention: str, reference: date | None = None) -> str | None:
    """The ISO form of `mention` at its own precision: 2026-12-28, 2026-W53, 2026-12 or 2026.

    A relative date, or one with no year, gives None unless `reference` is the date of its text.
    """
    text = _convert_numerals(_CLOCK_TIME.sub("", fold_mention(mention)))
    text = _TIME_OF_DAY.sub("", text if text.isascii() else text.replace(" ", ""))
    for pattern, replacement in _SYNONYMS.items():
        text = re.sub(pattern, replacement, text)
    with suppress(ValueError, OverflowError):  # A day or month is out of range.
        if match := _YEAR_FIRST.fullmatch(text.removesuffix("日")):
            return _build_date(match.groups()).isoformat()
        if match := _CALENDAR_PARTS.fullmatch(text):
            return _resolve_calendar_parts(match, reference)
        if _RELATIVE.fullmatch(text):
            return _format_date(*_resolve_relative(text, reference))
        if len(readings := _list_absolute_readings(text)) == 1 and re.search(r"\d{4}", text):
            return readings.pop().isoformat()
    return None


def _resolve_calendar_parts(match: re.Match[str], reference: date | None) -> str | None:
    """Resolve expressions that dateparser lacks: 去年12月, 上个月15日, 上周3 and 12月28日."""
    month, day = (int(match[name]) if match[name] else None for name in ("month", "day"))
    anchor: date | None
    if match["year"]:
        anchor, precision = date(int(match["year"]), 1, 1), "year"
    elif match["anchor"]:
        anchor, precision = _resolve_relative(match["anchor"], reference)
    elif reference and month is not None:
        candidates = (date(reference.year + step, month, 1) for step in (-1, 0, 1))
        offset = timedelta(days=(day or 1) - 1)
        near = (c for c in candidates if (c + offset - reference).days in _YEARLESS_WINDOW_DAYS)
        anchor, precision = next(near, None), "year"
    else:
        return None
    if anchor and month is not None:
        if precision != "year":
            return None
        anchor, precision = date(anchor.year, month, 1), "month"
    if anchor and day is not None:
        if precision == "week":
            return date.fromisocalendar(*anchor.isocalendar()[:2], day).isoformat()
        return anchor.replace(day=day).isoformat() if precision == "month" else None
    return _format_date(anchor, precision)


def _resolve_relative(text: str, reference: date | None) -> tuple[date | None, str]:
    if reference is None:
        return None, "day"
    base = datetime.combine(reference, time(12))
    return _run_dateparser(text, {"RELATIVE_BASE": base, "PARSERS": ["relative-time"]})


def _run_dateparser(text: str, settings: Mapping[str, Any]) -> tuple[date | None, str]:
    """The parsed date and its precision: day, week, month or year."""
    from dateparser.date import DateDataParser

    # A fixed time zone keeps the result independent of the machine's configuration.
    parser = DateDataParser(languages=["zh", "en"], settings={**settings, "TIMEZONE": "UTC"})
    parsed = parser.get_date_data(text)
    return parsed.date_obj and parsed.date_obj.date(), parsed.period


def _convert_numerals(text: str) -> str:
    if text.isascii() or re.search("[一二两三四五六七八九]{2}[天周个]", text):  # 两三天 is a range.
        return text
    from cn2an import transform

    with warnings.catch_warnings(action="ignore"):  # It warns about what it leaves unconverted.
        return str(transform(re.sub("(?<=[周期拜][一二三四五六])", " ", text))).strip()


def _format_date(day: date | None, precision: str) -> str | None:
    formats = {"week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
    return day.strftime(formats.get(precision, "%Y-%m-%d")) if day else None
