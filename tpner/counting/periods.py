"""Calendar periods, each identified by its first day. Weeks start on Monday."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Literal

PeriodUnit = Literal["day", "week", "month"]


def get_period_start(day: date, unit: PeriodUnit) -> date:
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(day=1) if unit == "month" else day


def get_next_period(start: date, unit: PeriodUnit) -> date:
    days = {"day": 1, "week": 7, "month": 31}[unit]
    return get_period_start(start + timedelta(days=days), unit)


def iterate_periods(first: date, last: date, unit: PeriodUnit) -> Iterator[tuple[date, bool]]:
    """Yield (start, is partial) for each period that the days `first` to `last` touch."""
    start = get_period_start(first, unit)
    while start <= last:
        following = get_next_period(start, unit)
        yield start, start < first or following - timedelta(days=1) > last
        start = following
