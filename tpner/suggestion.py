"""Active learning: select texts that the model is uncertain of and that differ from each other.

Selection is greedy. A text's gain is its weight times the value of its character n-grams, and an
n-gram's value decays each time that a selected or labelled text contains it, as in the feature
decay algorithm of Biçici and Yuret.
"""

import heapq
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

from tpner.errors import ConfigError, DataError
from tpner.model import Model
from tpner.progress import create_progress_bar
from tpner.records import Entity, Record
from tpner.templates.schema import PartialSchema, SchemaSource, read_schema
from tpner.text.tokens import compute_fingerprint, detokenize_text, tokenize

log = logging.getLogger(__name__)

UNCERTAINTY_THRESHOLD = 0.1
"""The threshold at which entities are predicted in order to measure uncertainty."""
_MAX_POOL_SIZE = 5000
_NGRAM_SIZES = (2, 3)
_NGRAM_DECAY = 0.25
_DIGITS = re.compile(r"\d+")


def suggest(
    texts: Iterable[str | Record],
    *,
    model: Model | None = None,
    schema: SchemaSource | None = None,
    count: int = 50,
    exclude: Iterable[str | Record] = (),
    random: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> list[Record]:
    """Return up to `count` texts, the most informative first, with entities to correct.

    A record's own labels are kept, and suggestions are added only where they overlap none.

    Args:
        model: Its uncertainty selects the texts, and its training texts are excluded.
        schema: With a model, its rules replace the model's. With none, its rules and examples
            pre-label the texts, and texts that resemble its types are preferred.
        exclude: Texts that must not be selected, such as the test set.
        random: Sample uniformly instead, as a test set requires.
    """
    if count < 1:
        raise ConfigError(f"count must be at least 1, got {count}.")
    candidates = deduplicate_records(texts, exclude=exclude)
    if model:
        candidates = [record for record in candidates if not model.was_trained_on(record.text)]
    if not candidates:
        raise DataError("No text is left to suggest: all are blank, excluded or already labelled.")
    if len(candidates) < count:
        log.warning("Only %d distinct texts are left to suggest.", len(candidates))
    pool = Random(seed).sample(candidates, min(len(candidates), max(_MAX_POOL_SIZE, count)))

    given = PartialSchema() if schema is None else read_schema(schema)
    if model and schema is not None:
        model = model.with_rules(given)
    if random:
        selected = pool[:count]
    else:
        if model:
            with create_progress_bar(shown=progress) as bar:
                predictions = model.with_threshold(UNCERTAINTY_THRESHOLD).stream(pool)
                tracked = bar.track(predictions, len(pool), description="Ranking")
                weights = list(map(compute_uncertainty, tracked))
        else:
            weights = _compute_schema_relevance(pool, given)
        indices = select_diverse_texts([record.text for record in pool], weights, count)
        selected = [pool[index] for index in indices]
    predicted = model.predict(selected) if model else match_schema(selected, given)
    return [add_suggestions(r, p.entities) for r, p in zip(selected, predicted, strict=True)]


def deduplicate_records(
    texts: Iterable[str | Record], *, exclude: Iterable[str | Record] = ()
) -> list[Record]:
    """Drop blank, excluded and repeated texts. Of duplicates, the first labelled one is kept."""
    excluded = {compute_fingerprint(_as_record(text).text) for text in ["", *exclude]}
    records: dict[str, Record] = {}
    for record in map(_as_record, texts):
        if (key := compute_fingerprint(record.text)) not in excluded and (
            key not in records or (_get_labels(record) and not _get_labels(records[key]))
        ):
            records[key] = record
    return list(records.values())


def add_suggestions(record: Record, suggestions: Iterable[Entity]) -> Record:
    """Keep a person's labels in `record`, and add the `suggestions` that overlap none of them.

    Scored entities in `record` are earlier predictions, and are dropped. No suggestion is added
    for a type in `record.annotated_labels`, whose labels are complete.
    """
    labels = _get_labels(record)
    added = [
        entity
        for entity in suggestions
        if entity.label not in (record.annotated_labels or ())
        and not any(entity.start < kept.end and kept.start < entity.end for kept in labels)
    ]
    return replace(record, entities=(*labels, *added), annotated_labels=None)


def compute_uncertainty(prediction: Record) -> float:
    """Return the variance of the count of correct entities, per token that must be read."""
    variance = sum(e.score * (1 - e.score) for e in prediction.entities if e.score)
    return (variance + 0.01) / (10 + len(tokenize(prediction.text)))


def select_diverse_texts(
    texts: Sequence[str], weights: Sequence[float], count: int, *, labelled: Iterable[str] = ()
) -> list[int]:
    """Return the indices of up to `count` texts, in order of their gain when selected."""
    ngram_sets = list(map(_extract_ngrams, texts))
    frequencies = Counter(ngram for ngrams in ngram_sets for ngram in ngrams)
    values = {ngram: math.log1p(frequency) for ngram, frequency in frequencies.items()}

    def decay_values(ngrams: set[str]) -> None:
        for ngram in ngrams & values.keys():
            values[ngram] *= _NGRAM_DECAY

    def create_heap_entry(index: int) -> tuple[float, int]:
        ngrams = ngram_sets[index]
        return -weights[index] * math.fsum(map(values.__getitem__, ngrams)) / len(ngrams), index

    for text in labelled:
        decay_values(_extract_ngrams(text))
    heap = sorted(map(create_heap_entry, range(len(texts))))
    selected: list[int] = []
    while heap and len(selected) < count:
        # Gains only fall, so an entry that is still current is the best of all.
        entry = create_heap_entry(heap[0][1])
        if entry == heap[0]:
            selected.append(heapq.heappop(heap)[1])
            decay_values(ngram_sets[selected[-1]])
        else:
            heapq.heapreplace(heap, entry)
    return selected


def match_schema(records: Iterable[Record], schema: PartialSchema) -> list[Record]:
    """Predict with no model: by the schema's rules, with its examples as dictionary words."""
    types = {
        label: given.model_copy(update={"words": (*given.words, *given.examples)})
        for label, given in (schema.types or {}).items()
    }
    rules = PartialSchema(types=types).rules()
    return [replace(r, entities=tuple(rules.match(r.text, tokenize(r.text)))) for r in records]


def _compute_schema_relevance(pool: Sequence[Record], schema: PartialSchema) -> list[float]:
    """Weight each text by whether a rule matches it, and by n-grams shared with the types."""
    weights = [2.0 if record.entities else 1.0 for record in match_schema(pool, schema)]
    ngram_sets = [_extract_ngrams(record.text) for record in pool]
    types = schema.types or {}
    for label, given in types.items():
        prompt = _extract_ngrams(
            " ".join([given.wording or label, given.description, *given.examples])
        )
        similarities = [len(ngrams & prompt) / len(ngrams) for ngrams in ngram_sets]
        # Each type distributes the same total weight, so a rare type's few texts each get more.
        scale = len(pool) / len(types) / (sum(similarities) or 1)
        weights = [w + scale * s for w, s in zip(weights, similarities, strict=True)]
    return weights


def _extract_ngrams(text: str) -> set[str]:
    """Every number is read as 0, so that texts that differ only in numbers are alike."""
    padded = f"\0{_DIGITS.sub('0', detokenize_text(tokenize(text))).lower()}\0"
    return {padded[i : i + size] for size in _NGRAM_SIZES for i in range(len(padded) - size + 1)}


def _get_labels(record: Record) -> list[Entity]:
    return [entity for entity in record.entities if entity.score is None]


def _as_record(text: str | Record) -> Record:
    return text if isinstance(text, Record) else Record(text)
