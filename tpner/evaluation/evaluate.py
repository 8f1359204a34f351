"""`tpner.evaluate`: predict, score, and warn of what makes the score misleading."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Literal

from tpner.config import format_unknown_name
from tpner.errors import ConfigError, DataError
from tpner.evaluation.metrics import Scores, filter_entities, score
from tpner.model import Model
from tpner.progress import create_progress_bar
from tpner.records import Record
from tpner.text.tokens import tokenize

log = logging.getLogger(__name__)

ScoreTypes = Collection[str] | Literal["all"] | None


def evaluate(
    model: Model,
    records: Iterable[Record],
    *,
    score_types: ScoreTypes = None,
    progress: bool = True,
) -> Scores:
    """Score `model` on labelled records.

    Args:
        score_types: The types to score in every text, or "all". By default each text is scored
            on its `annotated_labels`, or else on the types that occur in `records`.
    """
    gold = select_scored_types(list(records), model.labels, score_types)
    return predict_and_score(model, gold, progress=progress)[1]


def select_scored_types(
    gold: Sequence[Record], predicted_labels: Collection[str], score_types: ScoreTypes = None
) -> list[Record]:
    """Return `gold` with `annotated_labels` set to the types that each text is scored on."""
    if not gold:
        raise DataError("There is nothing to evaluate on. Give at least one labelled text.")
    gold_labels = frozenset(entity.label for record in gold for entity in record.entities)
    if score_types == "all":
        return [replace(record, annotated_labels=None) for record in gold]
    if score_types is not None:
        labels = frozenset([score_types] if isinstance(score_types, str) else score_types)
        known_labels = gold_labels.union(predicted_labels)
        if unknown := sorted(labels - known_labels):
            raise ConfigError(format_unknown_name("type", unknown[0], known_labels))
        return [replace(filter_entities(r, labels), annotated_labels=labels) for r in gold]

    # Data with no entity at all can only be meant to measure false positives, of every type.
    selected = [
        replace(record, annotated_labels=gold_labels)
        if record.annotated_labels is None and gold_labels
        else record
        for record in gold
    ]
    unscored = [
        frozenset(predicted_labels) - record.annotated_labels
        for record in selected
        if record.annotated_labels is not None
    ]
    if text_count := sum(map(bool, unscored)):
        log.warning(
            "%d of the %d texts are not labelled for %s, so these types are not scored there. "
            "To count their predictions as errors, pass --score-types all.",
            text_count,
            len(gold),
            ", ".join(sorted(frozenset[str]().union(*unscored))),
        )
    return selected


def restore_missing_rows(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Record]:
    """Add the texts with no entity to `--per-entity` output, whose field `row` counts from 1."""
    by_row = {str(record.fields.get("row")): record for record in predicted}
    rows = [str(number) for number in range(1, len(gold) + 1)]
    is_per_entity = len(by_row) == len(predicted) and all(r.entities for r in predicted)
    if len(predicted) == len(gold) or not is_per_entity or not by_row.keys() <= set(rows):
        return list(predicted)
    return [by_row.get(row, Record(record.text)) for row, record in zip(rows, gold, strict=True)]


def predict_and_score(
    model: Model, gold: Sequence[Record], *, progress: bool = True
) -> tuple[list[Record], Scores]:
    entities = [entity for record in gold for entity in record.entities]
    if missing := sorted({entity.label for entity in entities} - set(model.labels)):
        log.warning(
            "The model lacks these types, which count as misses unless --score-types leaves "
            "them out: %s.",
            ", ".join(missing),
        )
    if trained_on := sum(model.was_trained_on(record.text) for record in gold):
        log.warning(
            "%d of the %d texts were trained on, so the scores are too high.", trained_on, len(gold)
        )
    unreachable = 0
    if (max_width := model.max_width) is not None:
        rule_labels = model.schema.rules.labels
        unreachable = sum(
            len(tokenize(e.text)) > max_width for e in entities if e.label not in rule_labels
        )
    with create_progress_bar(shown=progress) as bar:
        predicted = list(bar.track(model.stream(gold), len(gold), description="Predicting"))
    scores = replace(score(predicted, gold), trained_on=trained_on, unreachable=unreachable)
    return predicted, scores
