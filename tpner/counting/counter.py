"""One pass over predicted records that fills `Counts`."""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Any, get_args

from tpner.analysis.dates import read_row_date
from tpner.analysis.folding import fold_mention
from tpner.config import format_unknown_name
from tpner.counting.counts import Counts
from tpner.counting.periods import PeriodUnit, get_period_start
from tpner.errors import ConfigError, DataError
from tpner.postprocessing import build_entities
from tpner.records import Entity, Record
from tpner.templates.rules import Rules
from tpner.templates.schema import SchemaSource, read_schema

_MAX_TRACKED_KEYS = 20_000
"""Of spellings and of examples. Frequent values appear long before it is reached."""
_PLAUSIBLE_YEARS = range(1901, 2200)
_NO_RULES = Rules()


def count_entities(
    records: Iterable[Record],
    *,
    date: str | None = None,
    per: PeriodUnit = "week",
    by: str | None = None,
    types: Iterable[str] = (),
    top: int | None = None,
    speaker: str | None = None,
    include_negated: bool = False,
    schema: SchemaSource | None = None,
    date_format: str | None = None,
    skip_undated: bool = False,
    examples: int = 0,
) -> Counts:
    """Count the values of the entities in `records`, which are read once and not retained.

    Args:
        date: The field with each text's date. Without it there is one period.
        by: A field whose values are counted apart.
        types: The labels to count. By default, all.
        top: The number of values to keep for each period, group and label.
        speaker: Count only this speaker's mentions.
        schema: Its `values` and `normalize` keys replace the values in `records`.
        date_format: The `strptime` format of the field `date`, if it is ambiguous.
        skip_undated: Leave out texts whose date is empty, instead of raising.
        examples: The number of texts to keep for each value, which reports then quote.
    """
    counter = EntityCounter(
        Counts(per=per, by=by, top=top, speaker=speaker, requested_labels=frozenset(types)),
        date_column=date,
        date_format=date_format,
        include_negated=include_negated,
        rules=read_schema(schema).rules() if schema else _NO_RULES,
        skip_undated=skip_undated,
        example_count=examples,
    )
    for row_number, record in enumerate(records, start=1):
        try:
            counter.add_record(record)
        except DataError as error:
            raise RowError(row_number, str(error)) from None
    return counter.finish_counts()


class RowError(DataError):
    """An invalid date or a missing column. A caller that reads a file can name the line instead."""

    def __init__(self, row_number: int, cause: str) -> None:
        super().__init__(f"Record {row_number}: {cause}")
        self.cause = cause


class EntityCounter:
    def __init__(
        self,
        counts: Counts,
        *,
        date_column: str | None,
        date_format: str | None,
        include_negated: bool,
        rules: Rules,
        skip_undated: bool,
        example_count: int,
    ) -> None:
        if counts.per not in (units := get_args(PeriodUnit)):
            raise ConfigError(f"--per: {format_unknown_name('period', counts.per, units)}")
        if counts.top is not None and counts.top < 1:
            raise ConfigError(f"top must be at least 1, got {counts.top}.")
        self._counts = counts
        self._date_column = date_column
        self._date_format = date_format
        self._include_negated = include_negated
        self._rules = rules
        self._skip_undated = skip_undated
        self._example_count = example_count
        self._periods_by_day: dict[date, str] = {}
        self._seen_labels: set[str] = set()
        self._seen_speakers: set[str | None] = set()
        self._seen_columns: set[str] = set()
        self._has_entity_free_text = False
        self._last_row_number: object = None

    def add_record(self, record: Record) -> None:
        counts, fields = self._counts, record.fields
        day, period, group = None, "", ""
        if self._date_column:
            if (day := read_row_date(fields, self._date_column, self._date_format)) is None:
                self._skip_record(record)
                return
            if not (period := self._periods_by_day.get(day, "")):
                if day.year not in _PLAUSIBLE_YEARS:
                    raise DataError(
                        f"The date {day} is a placeholder or a typo. Correct or clear it."
                    )
                period = self._periods_by_day[day] = get_period_start(day, counts.per).isoformat()
        if counts.by:
            self._seen_columns.update(fields)
            group = _format_group(fields.get(counts.by))
        counts.text_counts[period, group] += 1
        self._last_row_number = fields.get("row")
        if not record.entities:
            self._has_entity_free_text = True
            return
        mention_counts = self._count_mentions(record, day)
        for (label, value), mention_count in mention_counts.items():
            counts.store.add_text((period, group, label, value), mention_count)
            if self._example_count and len(counts.examples) < _MAX_TRACKED_KEYS:
                texts = counts.examples.setdefault((label, value), [])
                if len(texts) < self._example_count and record.text not in texts:
                    texts.append(record.text)
        for label in {label for label, _ in mention_counts}:
            counts.label_text_counts[label] += 1

    def finish_counts(self) -> Counts:
        """Check the options against what the records held, and return the counts."""
        counts = self._counts
        if counts.by and counts.text_count and counts.by not in self._seen_columns:
            cause = format_unknown_name("column", counts.by, self._seen_columns)
            raise ConfigError(f"--by: {cause}")
        if self._seen_labels and (unknown := sorted(counts.requested_labels - self._seen_labels)):
            cause = format_unknown_name("type", unknown[0], self._seen_labels)
            raise ConfigError(f"--types: {cause}")
        if counts.speaker and self._seen_speakers and counts.speaker not in self._seen_speakers:
            speakers = [speaker for speaker in self._seen_speakers if speaker]
            if not speakers:
                raise ConfigError("--speaker: no entity has a speaker. Predict with --speakers.")
            raise ConfigError(f"--speaker: {format_unknown_name('name', counts.speaker, speakers)}")
        if self._periods_by_day:
            counts.date_range = min(self._periods_by_day), max(self._periods_by_day)
        if not self._has_entity_free_text and str(self._last_row_number).isdecimal():
            row_count = counts.text_count + counts.undated_count
            counts.has_all_texts = int(str(self._last_row_number)) <= row_count
        return counts

    def _skip_record(self, record: Record) -> None:
        if record.text.strip() and not self._skip_undated:
            raise DataError(
                f"The date in column {self._date_column!r} is empty. Fill it in, or pass "
                "--skip-undated."
            )
        self._counts.undated_count += 1

    def _count_mentions(self, record: Record, day: date | None) -> dict[tuple[str, str], int]:
        counts, entities = self._counts, record.entities
        if entities[0].negated is None:  # Labelled data, or another system's output.
            entities = _complete_entities(record)
        mention_counts: dict[tuple[str, str], int] = {}
        for entity in entities:
            label = entity.label
            self._seen_labels.add(label)
            self._seen_speakers.add(entity.speaker)
            if counts.requested_labels and label not in counts.requested_labels:
                continue
            if counts.speaker and entity.speaker != counts.speaker:
                continue
            if entity.negated and not self._include_negated:
                counts.negated_count += 1
                continue
            value = self._get_value(entity, day)
            mention_counts[label, value] = mention_counts.get((label, value), 0) + 1
            if value != entity.text and value == fold_mention(entity.text):
                key = label, value, entity.text
                if key in counts.spellings or len(counts.spellings) < _MAX_TRACKED_KEYS:
                    counts.spellings[key] += 1
        return mention_counts

    def _get_value(self, entity: Entity, day: date | None) -> str:
        rules, label, value = self._rules, entity.label, entity.value
        if label in rules.normalizers or (value and label in rules.values):
            computed = rules.compute_value(label, entity.text, day)
            if label in rules.normalizers or computed != fold_mention(entity.text):
                value = computed
            elif value and (renamed := rules.compute_value(label, value)) != fold_mention(value):
                value = renamed
        return _replace_surrogates(str(value)) if value is not None else ""


def _complete_entities(record: Record) -> tuple[Entity, ...]:
    built = build_entities(record.text, None, record.entities, _NO_RULES)
    return tuple(
        Entity(
            new.start,
            new.end,
            new.label,
            new.text,
            value=new.value if old.value is None else old.value,
            speaker=old.speaker,
            negated=new.negated,
        )
        for old, new in zip(record.entities, built, strict=True)
    )


def _format_group(cell: Any) -> str:
    return "" if cell is None else _replace_surrogates(str(cell).strip())


@lru_cache(maxsize=4096)
def _replace_surrogates(text: str) -> str:
    """SQLite cannot store half of a surrogate pair."""
    return text.encode(errors="replace").decode()
