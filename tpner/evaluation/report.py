"""The error report: one self-contained HTML file.

Its plots are drawn in CSS, so the browser's own fonts show labels of any language.
"""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from jinja2 import Environment, StrictUndefined

from tpner.evaluation.comparison import Comparison
from tpner.evaluation.metrics import Scores
from tpner.evaluation.mistakes import Mistake, MistakeKind, find_mistakes
from tpner.records import Entity, Record

_CONTEXT_CHARACTERS = 40


def report(
    predicted: Sequence[Record],
    gold: Sequence[Record],
    scores: Scores,
    *,
    title: str,
    comparison: Comparison | None = None,
) -> str:
    """Render the HTML report for `predicted` and its `scores`."""
    mistakes = sorted(
        find_mistakes(predicted, gold),
        key=lambda mistake: [(entity.label, entity.text) for entity in mistake.entities],
    )
    labels = sorted(scores.per_type, key=lambda label: scores.per_type[label].f1)
    locate_cell = partial(_locate_confusion_cell, labels)
    confusion = [[0] * (len(labels) + 2) for _ in range(len(labels) + 1)]
    for index, label in enumerate(labels):
        confusion[index][index] = scores.per_type[label].correct
    for row, column in map(locate_cell, mistakes):
        confusion[row][column] += 1

    template, script = (
        Path(__file__).with_suffix(suffix).read_text(encoding="utf-8")
        for suffix in (".html", ".js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = lambda ratio: f"{100 * ratio:.1f}"
    return environment.from_string(template).render(
        title=title,
        scores=scores,
        labels=labels,
        confusion=confusion,
        groups={kind: [m for m in mistakes if m.kind == kind] for kind in get_args(MistakeKind)},
        comparison=comparison,
        locate_cell=locate_cell,
        extract_context=_extract_context,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _locate_confusion_cell(labels: Sequence[str], mistake: Mistake) -> tuple[int, int]:
    """Rows are `labels` and spurious. Columns are `labels`, wrong boundary and missed."""
    row = labels.index(mistake.gold.label) if mistake.gold else len(labels)
    if mistake.predicted is None:
        return row, len(labels) + 1
    if mistake.kind == "wrong boundary":
        return row, len(labels)
    return row, labels.index(mistake.predicted.label)


def _extract_context(mistake: Mistake, entity: Entity) -> tuple[str, str]:
    """Return the text before and after `entity`, within one window for the whole mistake."""
    start = max(min(each.start for each in mistake.entities) - _CONTEXT_CHARACTERS, 0)
    end = max(each.end for each in mistake.entities) + _CONTEXT_CHARACTERS
    before = ("…" if start else "") + mistake.text[start : entity.start]
    after = mistake.text[entity.end : end] + ("…" if end < len(mistake.text) else "")
    return before, after
