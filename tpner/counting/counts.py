"""The result of `count_entities`: rows by period, and totals for reports."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from tpner.counting.periods import PeriodUnit, iterate_periods
from tpner.counting.store import CountStore
from tpner.formats.fields import rename_conflicting_fields


class CountRow(NamedTuple):
    """One value in one period and group."""

    period: str | None
    """The ISO date of its first day."""
    group: str | None
    """The cell of the column `by`."""
    label: str
    value: str | None
    texts: int
    mentions: int
    share: float | None
    """`texts` over all texts of the period and group. None if the input omits some of those."""
    change: float | None
    """`share` minus that of the previous period. None if that period has no text."""
    partial: bool


class Period(NamedTuple):
    start: str
    texts: int
    partial: bool
    """Whether the input's dates begin after its first day or end before its last."""


class ValueTotal(NamedTuple):
    value: str
    texts: int
    mentions: int


@dataclass(kw_only=True)
class Counts:
    """Iterating yields a `CountRow` for each value, by period, group, label and frequency."""

    per: PeriodUnit
    by: str | None = None
    top: int | None = None
    speaker: str | None = None
    requested_labels: frozenset[str] = frozenset()
    store: CountStore = field(default_factory=CountStore, repr=False)
    text_counts: Counter[tuple[str, str]] = field(default_factory=Counter, repr=False)
    """By (period, group). Texts with no entity are included."""
    label_text_counts: Counter[str] = field(default_factory=Counter, repr=False)
    date_range: tuple[date, date] | None = None
    negated_count: int = 0
    """Mentions left out because they are negated."""
    undated_count: int = 0
    """Texts left out because their date is empty."""
    has_all_texts: bool = True
    """False for --per-entity input that omits texts, whose shares are then unknown."""
    spellings: Counter[tuple[str, str, str]] = field(default_factory=Counter, repr=False)
    """Mentions by (label, value, spelling), where the value is only the folded spelling."""
    examples: dict[tuple[str, str], list[str]] = field(default_factory=dict, repr=False)
    """Texts by (label, value), if `examples` was requested."""

    @property
    def text_count(self) -> int:
        return self.text_counts.total()

    @cached_property
    def periods(self) -> list[Period]:
        """Every period from the first date to the last, including those with no text."""
        if not self.date_range:
            return []
        totals: Counter[str] = Counter()
        for (period, _), count in self.text_counts.items():
            totals[period] += count
        return [
            Period(start.isoformat(), totals[start.isoformat()], is_partial)
            for start, is_partial in iterate_periods(*self.date_range, self.per)
        ]

    def __iter__(self) -> Iterator[CountRow]:
        previous_periods = {b.start: a.start for a, b in pairwise(self.periods)}
        partial_periods = {period.start for period in self.periods if period.partial}
        rows = self.store.query_rows(
            """SELECT * FROM (
                SELECT period, "group", label, value, texts, mentions,
                    lag(period) OVER history, lag(texts) OVER history,
                    row_number() OVER (
                        PARTITION BY period, "group", label
                        ORDER BY texts DESC, mentions DESC, value
                    ) AS rank
                FROM counts
                WINDOW history AS (PARTITION BY label, value, "group" ORDER BY period)
            ) WHERE ? IS NULL OR rank <= ? ORDER BY period, "group", label, rank""",
            self.top,
            self.top,
        )
        for period, group, label, value, texts, mentions, last_period, last_texts, _ in rows:
            share = change = None
            if self.has_all_texts:
                share = texts / self.text_counts[period, group]
                previous = previous_periods.get(period, "")
                if period and (previous_total := self.text_counts[previous, group]):
                    change = share - (last_texts if last_period == previous else 0) / previous_total
            yield CountRow(
                period or None,
                group or None,
                label,
                value or None,
                texts,
                mentions,
                share,
                change,
                period in partial_periods,
            )

    def convert_row(self, row: CountRow) -> dict[str, Any]:
        """The JSON form of `row`, with its group under the name of the column `by`."""
        values = row._asdict()
        for name in "share", "change":
            values[name] = values[name] and round(values[name], 6)
        period, group = values.pop("period"), values.pop("group")
        groups = rename_conflicting_fields({self.by: group}, [*values, "period"]) if self.by else {}
        return {"period": period, **groups, **values}

    def list_top_values(self, label: str, limit: int) -> list[ValueTotal]:
        """The most frequent values of `label` over all periods and groups."""
        rows = self.store.query_rows(
            """SELECT value, sum(texts), sum(mentions) FROM counts WHERE label = ?
            GROUP BY value ORDER BY 2 DESC, 3 DESC, value LIMIT ?""",
            label,
            limit,
        )
        return [ValueTotal(*row) for row in rows]

    def count_value_texts(self, label: str, value: str) -> tuple[Counter[str], Counter[str]]:
        """The texts that mention `value`, by period and by group."""
        by_period: Counter[str] = Counter()
        by_group: Counter[str] = Counter()
        sql = 'SELECT period, "group", texts FROM counts WHERE label = ? AND value = ?'
        for period, group, texts in self.store.query_rows(sql, label, value):
            by_period[period] += texts
            by_group[group] += texts
        return by_period, by_group
