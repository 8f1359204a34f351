"""Prequential evaluation: each text is scored on what was suggested before it was corrected."""

from collections.abc import Sequence
from dataclasses import dataclass

from tpner.evaluation.metrics import Counts, get_entity_keys
from tpner.labelling.store import LabelStore

_WINDOW_SIZE = 50
_CHECK_INTERVAL = 25
_MIN_GAIN = 0.01


@dataclass(frozen=True)
class Estimate:
    f1: float | None
    """Over the latest `text_count` texts. None while they have no entity."""
    text_count: int
    has_plateaued: bool


def count_matches(store: LabelStore) -> list[Counts]:
    """Compare each accepted text's first suggestions with its current labels, in order."""
    counts = []
    for text_id, suggestions in store.state.suggestions.items():
        if record := store.records.get(text_id):
            gold = get_entity_keys(record)
            counts.append(Counts(len(gold.intersection(suggestions)), len(suggestions), len(gold)))
    return counts


def estimate_f1(counts: Sequence[Counts]) -> Estimate:
    """A plateau is two successive checks at which the last third of the texts gained nothing."""
    recent = counts[-max(_WINDOW_SIZE, len(counts) // 3) :]
    last_check = len(counts) - len(counts) % _CHECK_INTERVAL
    checks = last_check - _CHECK_INTERVAL, last_check
    return Estimate(
        f1=_compute_f1(recent),
        text_count=len(recent),
        has_plateaued=checks[0] > 0 and all(_is_flat(counts[:end]) for end in checks),
    )


def _is_flat(counts: Sequence[Counts]) -> bool:
    size = max(_WINDOW_SIZE, len(counts) // 3)
    if len(counts) < 2 * size:
        return False
    latest, previous = _compute_f1(counts[-size:]), _compute_f1(counts[-2 * size : -size])
    return latest is not None and previous is not None and latest - previous < _MIN_GAIN


def _compute_f1(counts: Sequence[Counts]) -> float | None:
    total = Counts(
        sum(each.correct for each in counts),
        sum(each.predicted for each in counts),
        sum(each.gold for each in counts),
    )
    return total.f1 if total.predicted or total.gold else None
