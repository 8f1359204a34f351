"""The first pass of masking: every span to mask, in each text and in each other cell."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any, NamedTuple

from tpner.config import format_unknown_name
from tpner.errors import ConfigError
from tpner.masking import personal
from tpner.masking.cells import iterate_cells
from tpner.records import MAX_CHARACTERS, Entity, Record
from tpner.text.spans import Span

if TYPE_CHECKING:
    from tpner.model import Model

ALL_TYPES = "all"
PERSONAL = "personal"
_BATCH_SIZE = 256
_NATURAL_LANGUAGE = re.compile(r"[^\W\x00-\x7f]|(?<![\w-])[A-Za-z]{2,}(?![\w-])")
"""A cell with no match, such as a date or a code, is searched by rules but not by a model."""


class Detection(NamedTuple):
    record: Record
    """With the model's own entities, before rules."""
    spans: dict[str, list[Span]]
    """What to mask, by the string that holds it: the text or another cell. Spans may overlap."""


@dataclass(frozen=True, kw_only=True)
class Detector:
    """Finds the types `labels` with `model`, and personal data if there is a `personal_model`."""

    model: Model | None
    labels: frozenset[str]
    personal_model: Model | None
    explain: bool = False

    def detect_records(self, records: Iterable[Record]) -> Iterator[Detection]:
        """Rules and the model run apart, so that no span is lost to an overlap."""
        network = self.model and self.model.without_rules()
        for batch in batched(records, _BATCH_SIZE, strict=False):
            cells = [_list_cells(record) for record in batch]
            texts = {record.text for record in batch}
            strings = list(dict.fromkeys(cell for row in cells for _, cell in row))
            other_prose = [s for s in strings if s not in texts and _is_prose(s)]
            found = {string: self._match_rules(string) for string in strings}
            predicted = [Record(record.text, (), record.fields) for record in batch]
            if network:
                predicted = network.predict(predicted, explain=self.explain)
                is_searched = not self.labels.isdisjoint(network.labels)
                for record in predicted + network.predict(other_prose if is_searched else []):
                    found[record.text] += self._select_spans(record.entities)
            if self.personal_model:
                for record in self.personal_model.predict([s for s in strings if _is_prose(s)]):
                    found[record.text] += personal.select_model_spans(record)
            for record, row in zip(predicted, cells, strict=True):
                yield Detection(record, self._collect_row_spans(row, found))

    def _match_rules(self, string: str) -> list[Span]:
        if not (self.model and self.labels):
            return []
        rules = self.model.schema.rules
        spans = (span for each in (rules, *rules.replaced) for span in each.find_spans(string))
        return [span for span in spans if span.label in self.labels]

    def _select_spans(self, entities: Iterable[Entity]) -> list[Span]:
        return [Span(e.start, e.end, e.label) for e in entities if e.label in self.labels]

    def _collect_row_spans(
        self, cells: Sequence[tuple[str, str]], found: dict[str, list[Span]]
    ) -> dict[str, list[Span]]:
        row_spans: dict[str, list[Span]] = {}
        for column, cell in cells:
            spans = personal.find_cell_spans(column, cell) if self.personal_model else []
            if spans := [*row_spans.get(cell, ()), *spans, *found[cell]]:
                row_spans[cell] = list(dict.fromkeys(spans))
        return row_spans


def resolve_masked_types(
    names: Collection[str], model: Model | None
) -> tuple[frozenset[str], bool]:
    """The types of `model` that `names` select, and whether they select personal data."""
    known: set[str] = set()
    if model:
        known.update(model.labels, *(rules.labels for rules in model.schema.rules.replaced))
    choices = {*known, PERSONAL, *([ALL_TYPES] if model else [])}
    if unknown := sorted(set(names) - choices):
        raise ConfigError(f"--mask: {format_unknown_name('type', unknown[0], choices)}")
    labels = known if ALL_TYPES in names else known.intersection(names)
    return frozenset(labels), PERSONAL in names


def encode_spans(detection: Detection) -> list[Any]:
    """The spans as JSON that holds no text: a string is given by its index in the row."""
    cells = _list_cells(detection.record) if detection.spans else []
    indexes = {cell: index for index, (_, cell) in enumerate(cells)}
    return [[indexes[cell], spans] for cell, spans in detection.spans.items()]


def decode_spans(record: Record, encoded: list[Any]) -> dict[str, list[Span]]:
    cells = _list_cells(record) if encoded else []
    return {cells[index][1]: [Span(*span) for span in spans] for index, spans in encoded}


def _list_cells(record: Record) -> list[tuple[str, str]]:
    """(column, string) for the text and for each scalar of the fields."""
    return [("", record.text), *iterate_cells("", record.fields)]


def _is_prose(string: str) -> bool:
    return len(string) <= MAX_CHARACTERS and _NATURAL_LANGUAGE.search(string) is not None
