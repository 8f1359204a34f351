"""The second pass of masking: every occurrence of a detected mention becomes a marker."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate

from tpner.analysis.speakers import Turn, find_turn
from tpner.masking.cells import map_cells, map_keys
from tpner.masking.detection import Detection
from tpner.masking.kinds import ADDRESS, NAME
from tpner.masking.mentions import MentionIndex, build_mention_key
from tpner.records import Entity, Explanation, Record
from tpner.text.spans import Span

MaskSummary = defaultdict[str, Counter[str]]
"""The number of markers by column and label."""

_MIN_NUMBER_LENGTH = 4
_MAX_AMBIGUOUS_LENGTH = 3
_ORDINARY_WORD_MIN_TEXTS = 10
_ORDINARY_WORD_RATIO = 5


class Masker:
    """Call `add_detection` for all rows, `build_index` once, and then `mask_record` for each."""

    def __init__(self, labels: frozenset[str], summary: MaskSummary) -> None:
        self._user_labels = labels
        self._summary = summary
        self._mentions: dict[str, str] = {}
        self._ambiguous_row_counts: Counter[str] = Counter()
        self._index = MentionIndex()
        self._mask_key = lru_cache(maxsize=1024)(partial(self._mask_string, self._index.find_spans))

    def add_detection(self, detection: Detection) -> None:
        for key, label in dict(_iterate_mentions(detection.spans)).items():
            # One character or a short number says nothing outside its own row.
            if len(key) >= (_MIN_NUMBER_LENGTH if key.isdigit() else 2):
                self._mentions.setdefault(key, label)
                is_built_in = label in (NAME, ADDRESS) and label not in self._user_labels
                if is_built_in and len(key) <= _MAX_AMBIGUOUS_LENGTH:
                    self._ambiguous_row_counts[key] += 1

    def build_index(self, texts: Iterable[str]) -> None:
        """Index the mentions for all rows, except names that `texts` show to be ordinary words.

        A customer called 高峰 must not remove 用电高峰 from every other ticket.
        """
        if self._ambiguous_row_counts:
            index = MentionIndex()
            for key in self._ambiguous_row_counts:
                index.add_key(key, label=key)
            text_counts = Counter(
                key for text in texts for key in {span.label for span in index.find_spans(text)}
            )
            for key, text_count in text_counts.items():
                expected_count = _ORDINARY_WORD_RATIO * self._ambiguous_row_counts[key]
                if text_count > max(expected_count, _ORDINARY_WORD_MIN_TEXTS):
                    del self._mentions[key]
        while self._mentions:
            self._index.add_key(*self._mentions.popitem())

    def mask_record(
        self, record: Record, spans: Mapping[str, list[Span]], turns: Sequence[Turn] = ()
    ) -> Record:
        """Mask the text, fields and entities of `record`, given its `Detection.spans`.

        Args:
            turns: Those of the text, from which the markers take their speakers.
        """
        row_index = MentionIndex()
        for key, label in _iterate_mentions(spans):
            row_index.add_key(key, label)

        def find_spans(string: str) -> list[Span]:
            detected = spans.get(string, ())
            return [*detected, *row_index.find_spans(string), *self._index.find_spans(string)]

        regions = merge_spans(find_spans(record.text))
        text = replace_regions(record.text, regions)
        fields = {}
        text_column = None
        for column, value in record.fields.items():
            if value == record.text:
                fields[column], text_column = text, text_column or column
            else:
                fields[column] = map_cells(value, partial(self._mask_cell, find_spans, column))
        if regions:
            self._summary[self._mask_key(text_column or "text")].update(r.label for r in regions)
        mask_string = partial(self._mask_string, find_spans)
        entities = _move_entities(record, text, regions, turns, mask_string)
        if len(turns) > 1:  # A speaker may be given by a name.
            entities = tuple(
                replace(e, speaker=e.speaker and mask_string(e.speaker)) for e in entities
            )
        return Record(text, entities, map_keys(fields, self._mask_key))

    def _mask_cell(self, find_spans: Callable[[str], list[Span]], column: str, cell: str) -> str:
        if regions := merge_spans(find_spans(cell)):
            self._summary[self._mask_key(column)].update(region.label for region in regions)
        return replace_regions(cell, regions)

    @staticmethod
    def _mask_string(find_spans: Callable[[str], list[Span]], string: str) -> str:
        return replace_regions(string, merge_spans(find_spans(string)))


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """The union of `spans`, as disjoint regions that have the label of their longest span."""
    regions: list[Span] = []
    longest = 0
    for span in sorted(spans, key=lambda span: span.start):
        length = span.end - span.start
        if regions and span.start < (last := regions[-1]).end:
            label = span.label if length > longest else last.label
            regions[-1] = Span(last.start, max(last.end, span.end), label)
            longest = max(longest, length)
        else:
            regions.append(span)
            longest = length
    return regions


def replace_regions(string: str, regions: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for region in regions:
        parts += string[position : region.start], _format_marker(region.label)
        position = region.end
    return "".join(parts) + string[position:]


def _format_marker(label: str) -> str:
    return f"[{label}]"


def _iterate_mentions(spans: Mapping[str, list[Span]]) -> Iterator[tuple[str, str]]:
    for string, string_spans in spans.items():
        for span in string_spans:
            yield build_mention_key(string[span.start : span.end]), span.label


def _move_entities(
    record: Record,
    text: str,
    regions: Sequence[Span],
    turns: Sequence[Turn],
    mask_string: Callable[[str], str],
) -> tuple[Entity, ...]:
    """The entities of the masked `text`: one for each marker, and those outside any marker."""
    starts = [region.start for region in regions]
    shifts = [0, *accumulate(len(_format_marker(r.label)) - r.end + r.start for r in regions)]

    def find_region(position: int) -> tuple[int, bool]:
        """The number of regions that start by `position`, and whether the last one covers it."""
        count = bisect_right(starts, position)
        return count, count > 0 and position < regions[count - 1].end

    markers = [
        Entity(
            region.start + shifts[index],
            region.end + shifts[index + 1],
            region.label,
            score=1.0,
            speaker=find_turn(turns, region.start).speaker if turns else None,
            negated=False,
        )
        for index, region in enumerate(regions)
    ]
    entities = []
    for entity in record.entities:
        first, starts_inside = find_region(entity.start)
        last, ends_inside = find_region(entity.end - 1)
        if starts_inside and ends_inside and first == last:
            if entity.label == (marker := markers[first - 1]).label:
                markers[first - 1] = replace(marker, score=entity.score, negated=entity.negated)
            continue
        start = markers[first - 1].start if starts_inside else entity.start + shifts[first]
        end = markers[last - 1].end if ends_inside else entity.end + shifts[last]
        if starts_inside or first != last:  # Its value and prompts spell a masked part.
            value, explanation = None, None
        else:
            value = entity.value and mask_string(entity.value)
            explanation = entity.explanation and _mask_explanation(entity.explanation, mask_string)
        entities.append(
            replace(
                entity,
                start=start,
                end=end,
                text=text[start:end],
                value=value,
                explanation=explanation,
            )
        )
    return (*markers, *entities)


def _mask_explanation(explanation: Explanation, mask_string: Callable[[str], str]) -> Explanation:
    prompts = tuple(
        replace(p, text=mask_string(p.text), topic=p.topic and mask_string(p.topic))
        for p in explanation.prompts
    )
    return replace(explanation, prompts=prompts)
