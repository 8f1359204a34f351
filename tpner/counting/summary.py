"""What a report shows: top values, their trends and what is rising, without personal data."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tpner.counting.counts import Counts, Period
from tpner.counting.variants import Variants, propose_variants
from tpner.masking.kinds import classify_name, is_role_name
from tpner.masking.patterns import find_personal_spans, is_plausible_name

_DEFAULT_TOP = 10
_MAX_GROUPS = 8
_MAX_PERIODS = 366
_BASELINE_PERIODS = 4
_PARTIAL_MIN_TEXTS = 30
_RISING_MIN_TEXTS = 3
_RISING_MIN_Z_SCORE = 3.0
"""High, because every value is tested."""
_MAX_RISING = 10


class Trend(NamedTuple):
    """One value over all periods. Shares are of all texts of the period or group."""

    value: str
    texts: int
    mentions: int
    period_texts: list[int]
    period_shares: list[float | None]
    group_shares: list[float]
    change: float | None
    """The share in the latest period minus that in the period before."""
    examples: list[str]


class Rise(NamedTuple):
    label: str
    value: str
    texts: int
    share: float
    baseline_share: float
    z_score: float


@dataclass(frozen=True)
class Summary:
    counts: Counts
    include_personal: bool = False

    @cached_property
    def personal_labels(self) -> list[str]:
        """The types that are left out. Naming a type in `types` asks for it."""
        if self.include_personal:
            return []
        candidates = sorted(self.counts.label_text_counts.keys() - self.counts.requested_labels)
        return list(filter(self._is_personal_label, candidates))

    @property
    def labels(self) -> list[str]:
        """The types that are shown, most frequent first."""
        ranked = self.counts.label_text_counts.most_common()
        return [label for label, _ in ranked if label not in self.personal_labels]

    def is_shown(self, label: str, value: str) -> bool:
        """A value is left out if its type is personal, or if it holds personal data itself."""
        if self.include_personal or (
            label in self.counts.requested_labels and classify_name(label)
        ):
            return True
        is_personal_value = bool(find_personal_spans(value, verified_numbers_only=True))
        return label not in self.personal_labels and not is_personal_value

    @cached_property
    def periods(self) -> list[Period]:
        """The latest periods, since one mistyped year can add thousands of empty ones."""
        return self.counts.periods[-_MAX_PERIODS:]

    @cached_property
    def groups(self) -> list[tuple[str, int]]:
        """The largest groups and their numbers of texts."""
        totals: Counter[str] = Counter()
        for (_, group), count in self.counts.text_counts.items():
            totals[group] += count
        return totals.most_common(_MAX_GROUPS) if self.counts.by else []

    @cached_property
    def latest_index(self) -> int | None:
        """The last period, or the one before if the last is partial and has too few texts."""
        periods = self.periods
        if len(periods) < 2:
            return None
        is_small = periods[-1].texts < min(_PARTIAL_MIN_TEXTS, periods[-2].texts / 2)
        return len(periods) - 1 - (periods[-1].partial and is_small and len(periods) > 2)

    @property
    def latest_period(self) -> Period | None:
        return self.periods[self.latest_index] if self.latest_index else None

    @cached_property
    def trends(self) -> dict[str, list[Trend]]:
        return {label: list(self._iterate_trends(label)) for label in self.labels}

    @cached_property
    def variants(self) -> Variants:
        return propose_variants(self.counts, self.is_shown)

    @cached_property
    def rising(self) -> list[Rise]:
        """Values whose latest share exceeds that of the periods before by a two-proportion test."""
        if not (index := self.latest_index):
            return []
        latest = self.periods[index]
        baseline = self.periods[max(index - _BASELINE_PERIODS, 0) : index]
        baseline_total = sum(period.texts for period in baseline)
        if not (baseline_total and latest.texts):
            return []
        rows = self.counts.store.query_rows(
            """SELECT label, value, total(texts) FILTER (WHERE period = ?) AS latest,
                total(texts) FILTER (WHERE period BETWEEN ? AND ?)
            FROM counts WHERE value != '' GROUP BY label, value HAVING latest >= ?""",
            latest.start,
            baseline[0].start,
            baseline[-1].start,
            _RISING_MIN_TEXTS,
        )
        rises = []
        for label, value, texts, baseline_texts in rows:
            share, baseline_share = texts / latest.texts, baseline_texts / baseline_total
            pooled = (texts + baseline_texts) / (latest.texts + baseline_total)
            error = math.sqrt(pooled * (1 - pooled) * (1 / latest.texts + 1 / baseline_total))
            z_score = (share - baseline_share) / error if error else 0
            if z_score >= _RISING_MIN_Z_SCORE and self.is_shown(label, value):
                rises.append(Rise(label, value, int(texts), share, baseline_share, z_score))
        return sorted(rises, key=lambda rise: -rise.z_score)[:_MAX_RISING]

    def _is_personal_label(self, label: str) -> bool:
        if classify_name(label):
            return True
        if not is_role_name(label):
            return False
        values = [total.value for total in self.counts.list_top_values(label, 50)]
        return label.isascii() or 2 * sum(map(is_plausible_name, values)) >= len(values)

    def _iterate_trends(self, label: str) -> Iterator[Trend]:
        counts, index = self.counts, self.latest_index
        for total in counts.list_top_values(label, counts.top or _DEFAULT_TOP):
            if not self.is_shown(label, total.value):
                continue
            by_period, by_group = counts.count_value_texts(label, total.value)
            shares = [by_period[p.start] / p.texts if p.texts else None for p in self.periods]
            previous, latest = shares[index - 1 : index + 1] if index else (None, None)
            yield Trend(
                *total,
                period_texts=[by_period[period.start] for period in self.periods],
                period_shares=shares,
                group_shares=[by_group[group] / text_count for group, text_count in self.groups],
                change=None if previous is None or latest is None else latest - previous,
                examples=counts.examples.get((label, total.value), []),
            )
