"""Correcting pseudo-labels for how common entities and their types are (Saerens et al. 2002).

A sample of k texts a type makes all types about equally common, and has an entity in every text.
Traffic rarely does. The true shares and the corrected labels are estimated from each other in turn.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tpner.text.examples import Example

_ITERATIONS = 3


def correct_label_shift(
    pseudo_labelled: Sequence[Example], labelled: Sequence[Example]
) -> list[Example]:
    """Move probability among each span's types, and away from entities where they are sparse."""
    sample_counts = Counter(span.label for example in labelled for span in example.spans)
    corrected = list(pseudo_labelled)
    for _ in range(_ITERATIONS):
        counts: dict[str, float] = defaultdict(lambda: 1.0)
        for example in corrected:
            for span in example.spans:
                counts[span.label] += span.score
        type_odds = {label: count / max(sample_counts[label], 1) for label, count in counts.items()}
        ratio = _measure_density(corrected) / _measure_density(labelled) if labelled else 1.0
        entity_odds = min(ratio, 1.0)
        corrected = [_reweight_spans(e, type_odds, entity_odds) for e in pseudo_labelled]
    return corrected


def _measure_density(examples: Sequence[Example]) -> float:
    """Return the expected number of entities for each token."""
    entity_count = sum(s.score for example in examples for s in example.spans if not s.depth)
    return (1 + entity_count) / sum(len(example.tokens) for example in examples)


def _reweight_spans(
    example: Example, type_odds: Mapping[str, float], entity_odds: float
) -> Example:
    totals: dict[tuple[int, int, int], float] = defaultdict(float)
    weighted_totals: dict[tuple[int, int, int], float] = defaultdict(float)
    for start, end, label, score, depth in example.spans:
        totals[start, end, depth] += score
        weighted_totals[start, end, depth] += score * type_odds[label]
    spans = []
    for span in example.spans:
        key = span.start, span.end, span.depth
        total = min(totals[key], 1.0)
        probability = entity_odds * total / (entity_odds * total + 1 - total)
        share = span.score * type_odds[span.label] / weighted_totals[key]
        spans.append(span._replace(score=probability * share))
    return replace(example, spans=tuple(spans))
