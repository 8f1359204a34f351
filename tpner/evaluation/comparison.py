"""Significance test for two systems on the same labelled texts, and the texts that differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tpner.evaluation.metrics import Scores, align_predictions, get_entity_keys, score
from tpner.records import Record

_RESAMPLE_COUNT = 2000


class Change(NamedTuple):
    """A text that exactly one of the two systems predicts without error."""

    row: int
    """Counted from 1."""
    gold: Record
    ours: Record
    theirs: Record

    def to_dict(self) -> dict[str, Any]:
        versions = {"gold": self.gold, "model": self.ours, "against": self.theirs}
        entities = {name: [e.to_dict() for e in each.entities] for name, each in versions.items()}
        return {"row": self.row, "text": self.gold.text, **entities}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    theirs: Scores
    difference: float
    """Our F1 minus theirs."""
    interval: tuple[float, float]
    """The 95% bootstrap confidence interval of `difference`."""
    fixed: tuple[Change, ...]
    broken: tuple[Change, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "f1": self.theirs.overall.f1,
            "difference": self.difference,
            "interval": list(self.interval),
            "fixed": [change.to_dict() for change in self.fixed],
            "broken": [change.to_dict() for change in self.broken],
        }


def compare(
    ours: Sequence[Record], theirs: Sequence[Record], gold: Sequence[Record], *, seed: int = 0
) -> Comparison:
    """Run a paired bootstrap (Koehn 2004): score both systems on each resample of the texts."""
    ours, theirs = align_predictions(ours, gold), align_predictions(theirs, gold)
    our_scores, their_scores = score(ours, gold), score(theirs, gold)
    terms = np.array([_count_f1_terms(ours, gold), _count_f1_terms(theirs, gold)])
    rng = np.random.default_rng(seed)
    differences = []
    for _ in range(_RESAMPLE_COUNT):
        draw_counts = np.bincount(rng.integers(len(gold), size=len(gold)), minlength=len(gold))
        numerators, denominators = (draw_counts @ terms).T
        differences.append(np.subtract(*(numerators / denominators.clip(min=1))))
    low, high = np.quantile(differences, [0.025, 0.975]).tolist()

    ours_correct, theirs_correct = terms[..., 0] == terms[..., 1]

    def list_changes(mask: NDArray[np.bool_]) -> tuple[Change, ...]:
        return tuple(Change(i + 1, gold[i], ours[i], theirs[i]) for i in np.where(mask)[0].tolist())

    return Comparison(
        theirs=their_scores,
        difference=our_scores.overall.f1 - their_scores.overall.f1,
        interval=(low, high),
        fixed=list_changes(ours_correct & ~theirs_correct),
        broken=list_changes(theirs_correct & ~ours_correct),
    )


def _count_f1_terms(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[int, int]]:
    """Return each text's contribution to the numerator and the denominator of F1."""
    pairs = zip(map(get_entity_keys, predicted), map(get_entity_keys, gold), strict=True)
    return [(2 * len(actual & expected), len(actual) + len(expected)) for actual, expected in pairs]
