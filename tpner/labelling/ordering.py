"""The order in which unlabelled texts are shown."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import batched, chain
from random import Random

from tpner.model import Model
from tpner.records import Record
from tpner.suggestion import UNCERTAINTY_THRESHOLD, compute_uncertainty, select_diverse_texts

RANKING_INTERVAL = 10
"""Texts shown between two rankings."""
_SAMPLE_SIZE = 200
_SAMPLE_CHARACTERS = 10_000
_BATCH_SIZE = 8
"""Small, since a suggestion for the page may wait behind one batch."""


class TextQueue:
    """A shuffled pool, in front of which `rank_sample` puts the most informative texts."""

    def __init__(self, pool: Mapping[str, Record], *, seed: int) -> None:
        self._pool, self._rng = pool, Random(seed)
        self._shuffled = self._rng.sample(list(pool), len(pool))
        self._ranked: list[str] = []

    def iterate_pending(self, done: Container[str]) -> Iterator[str]:
        return (text_id for text_id in chain(self._ranked, self._shuffled) if text_id not in done)

    def rank_sample(
        self, model: Model | None, done: Container[str], labelled: Sequence[Record]
    ) -> None:
        """Rank a fresh sample of the pool by uncertainty and novelty. Others may read meanwhile."""
        draw_count = min(len(self._shuffled), _SAMPLE_SIZE + len(labelled))
        text_ids: list[str] = []
        character_count = 0
        for text_id in self._rng.sample(self._shuffled, draw_count):
            if len(text_ids) == _SAMPLE_SIZE or character_count > _SAMPLE_CHARACTERS:
                break
            if text_id not in done:
                text_ids.append(text_id)
                character_count += len(self._pool[text_id].text)
        texts = [self._pool[text_id].text[:_SAMPLE_CHARACTERS] for text_id in text_ids]
        weights = [1.0] * len(texts)
        if model:
            model = model.without_rules().with_threshold(UNCERTAINTY_THRESHOLD)
            batches = map(model.predict, batched(texts, _BATCH_SIZE, strict=False))
            weights = list(map(compute_uncertainty, chain.from_iterable(batches)))
        indices = select_diverse_texts(
            texts, weights, 2 * RANKING_INTERVAL, labelled=[record.text for record in labelled]
        )
        self._ranked = [text_ids[index] for index in indices]
