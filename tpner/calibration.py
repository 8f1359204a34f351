"""From a method's own score to the probability that an entity is right (Platt scaling).

The map is increasing, so a threshold on the probability is a minimum on the method's own score,
and nothing that TP-NER prunes by that minimum could have passed.
"""

import math
from collections.abc import Sequence

from pydantic import PositiveFloat

from tpner.config import Config

_EPSILON = 1e-12
_ANCHORS = (0.2, 0.5, 0.8, 0.95, 0.99)
_ANCHOR_WEIGHT = 4.0
"""The old map counts as this many entities at each anchor, so a few dev texts move it little."""
_MIN_SLOPE = 0.2


class Calibration(Config):
    """probability = sigmoid(slope · logit(score) + offset)"""

    slope: PositiveFloat = 1.0
    offset: float = 0.0

    def to_probability(self, score: float) -> float:
        return _sigmoid(self.slope * _logit(score) + self.offset)

    def to_score(self, probability: float) -> float:
        """The inverse of `to_probability`."""
        return max(_sigmoid((_logit(probability) - self.offset) / self.slope), _EPSILON)

    def refit(self, scores: Sequence[float], is_correct: Sequence[bool]) -> Calibration:
        """The map that best predicts whether entities with these scores of the method are right."""
        from sklearn.linear_model import LogisticRegression

        rows = [(score, outcome, 1.0) for score, outcome in zip(scores, is_correct, strict=True)]
        for anchor in _ANCHORS:
            expected = _ANCHOR_WEIGHT * self.to_probability(anchor)
            rows += [(anchor, True, expected), (anchor, False, _ANCHOR_WEIGHT - expected)]
        given, outcomes, weights = zip(*rows, strict=True)
        fitted = LogisticRegression(alpha=0.01).fit([[_logit(s)] for s in given], outcomes, weights)
        return Calibration(slope=max(fitted.coef_.item(), _MIN_SLOPE), offset=fitted.intercept_[0])


UNTRAINED_CALIBRATION = Calibration(slope=0.8, offset=0.3)
"""For types that have only a prompt. A score of 0.3 is then the raw score of best F1, 0.2, on
unused training texts of four public sets.
"""


def _logit(probability: float) -> float:
    probability = min(max(probability, _EPSILON), 1 - _EPSILON)
    return math.log(probability / (1 - probability))


def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
