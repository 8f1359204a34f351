"""Topics of unlabelled texts: LDA fitted to a sample, then one topic for each text."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tpner.errors import ConfigError, DataError
from tpner.lda.boilerplate import find_boilerplate, read_ticket_words
from tpner.lda.fitting import count_words, fit_lda, initialize_from_clusters, rank_topic_words
from tpner.lda.settings import MinerSettings
from tpner.lda.topics import TopicWord
from tpner.lda.vocabulary import (
    find_personal_tokens,
    find_proper_nouns,
    read_stop_words,
    select_words,
)
from tpner.masking.kinds import classify_name
from tpner.records import Record
from tpner.text.tokens import tokenize
from tpner.text.words import segment_words

log = logging.getLogger(__name__)

_MAX_FITTED_TEXTS = 10_000
_MAX_VOCABULARY_SIZE = 10_000
_MIN_WORD_FREQUENCY = 2
_MAX_TEXT_SHARE = 0.7
"""A word in more of the texts than this separates no topics."""
_INITIAL_SMOOTHING = 0.1
"""Lets a word move to a topic whose initial cluster lacks it."""
_EXAMPLE_COUNT = 3
_EXAMPLE_CANDIDATE_COUNT = 10
_CLAUSE_SEPARATOR = re.compile(r"[，。！？；!?;\n\r]+|[,.](?!\w)|,(?!\d)")
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, kw_only=True)
class Topic:
    """Topics are numbered from 1, by decreasing share."""

    number: int
    words: list[TopicWord]
    text_count: int
    share: float
    """Of all texts, including those with no topic."""
    examples: list[str]
    """Typical texts, with what looks like personal data replaced by asterisks."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "topic": self.number,
            "words": [word.model_dump() for word in self.words],
            "texts": self.text_count,
            "share": round(self.share, 4),
            "examples": self.examples,
        }


@dataclass(frozen=True)
class DiscoveredTopics:
    topics: list[Topic]
    assignments: list[int | None]
    """Each text's topic number, in input order. None if it has no word of the vocabulary."""


def discover_topics(
    texts: Iterable[str | Record],
    *,
    topics: int = 12,
    top: int = 10,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> DiscoveredTopics:
    """Find at most `topics` topics, each with `top` words. `settings` changes `MinerSettings`."""
    if topics < 1 or top < 1:
        raise ConfigError(f"topics and top must be at least 1, got {topics} and {top}.")
    miner_settings = MinerSettings.parse(settings or {}, source="Settings of the miner")
    rows = [text if isinstance(text, str) else _remove_personal_fields(text) for text in texts]
    row_counts = Counter(rows)
    distinct = list(row_counts)
    sample = Random(seed).sample(distinct, min(len(distinct), _MAX_FITTED_TEXTS))
    vocabulary, boilerplate, sample_counts = _build_corpus(sample, row_counts, miner_settings)

    initial_counts = initialize_from_clusters(sample_counts, topic_count=topics, seed=seed)
    topic_counts = fit_lda(
        sample_counts,
        word_prior=np.full_like(initial_counts, miner_settings.beta),
        initial_counts=initial_counts + _INITIAL_SMOOTHING,
        alpha=miner_settings.alpha,
        passes=miner_settings.passes,
        seed=seed,
    )
    counts = _count_known_words(distinct, vocabulary, boilerplate)
    # Each word votes with its distribution over the topics, as in one step of LDA's inference.
    votes = counts @ (topic_counts / topic_counts.sum(axis=0)).T  # (texts, topics)
    topic_ids = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    topic_id_by_text = dict(zip(distinct, topic_ids.tolist(), strict=True))
    sizes = Counter(topic_id_by_text[text] for text in rows)
    sizes.pop(-1, None)

    ranked_words = rank_topic_words(topic_counts, vocabulary, top=top, min_share=0)
    discovered = {}
    for number, (topic_id, text_count) in enumerate(sizes.most_common(), start=1):
        members = np.flatnonzero(topic_ids == topic_id)
        indices = _rank_typical_rows(counts[members], topic_counts[topic_id])
        examples = [_mask_personal_data(distinct[index]) for index in members[indices]]
        examples.sort(key=lambda example: "*" in example)  # Prefer texts with no personal data.
        discovered[topic_id] = Topic(
            number=number,
            words=ranked_words[topic_id],
            text_count=text_count,
            share=text_count / len(rows),
            examples=examples[:_EXAMPLE_COUNT],
        )
    numbers = {topic_id: topic.number for topic_id, topic in discovered.items()}
    assignments = [numbers.get(topic_id_by_text[text]) for text in rows]
    return DiscoveredTopics(list(discovered.values()), assignments)


def _remove_personal_fields(record: Record) -> str:
    """Return the text with the values of columns such as 客户姓名 replaced by asterisks."""
    text = record.text
    for name, value in record.fields.items():
        if isinstance(value, str) and len(value := value.strip()) > 1 and classify_name(name):
            text = text.replace(value, "*" * len(value))
    return text


def _split_clauses(text: str) -> list[str]:
    """Digits become 0, so that a script with an agent number or an amount repeats verbatim."""
    clauses = _CLAUSE_SEPARATOR.split(_NUMBER.sub("0", text))
    return [stripped for clause in clauses if (stripped := clause.strip())]


def _build_corpus(
    texts: Sequence[str], row_counts: Counter[str], settings: MinerSettings
) -> tuple[list[str], set[str], csr_array]:
    """Return the vocabulary, the boilerplate clauses, and word counts (texts, words)."""
    split_texts = [_split_clauses(text) for text in texts]
    clauses = list(dict.fromkeys(clause for text in split_texts for clause in text))
    tokenized = [tokenize(clause) for clause in clauses]
    stop_words = read_stop_words([*settings.stop_words, *read_ticket_words()])
    stop_words |= find_proper_nouns(tokenized)
    documents = [[word.text for word in select_words(tokens, stop_words)] for tokens in tokenized]
    words = sorted({word for document in documents for word in document})
    clause_words = count_words(documents, {word: index for index, word in enumerate(words)})
    text_clauses = count_words(split_texts, {c: index for index, c in enumerate(clauses)}).sign()

    boilerplate = find_boilerplate(clauses, text_clauses, clause_words)
    is_content = np.ones(len(clauses))
    is_content[boilerplate] = 0
    counts = csr_array(text_clauses.multiply(is_content) @ clause_words)
    frequencies = np.array([row_counts[text] for text in texts]) @ counts.sign()
    max_text_count = max(_MAX_TEXT_SHARE * len(texts), _MIN_WORD_FREQUENCY)
    frequencies[counts.sign().sum(axis=0) > max_text_count] = 0
    kept = np.argsort(-frequencies, kind="stable")[:_MAX_VOCABULARY_SIZE]
    kept = kept[frequencies[kept] >= _MIN_WORD_FREQUENCY]
    if not len(kept):
        raise DataError(
            f"No content word is repeated in some but not most of the {row_counts.total()} texts, "
            "so they have no topics. Pass more texts, or check --text-column."
        )
    if boilerplate:
        log.info("Ignoring %d clauses that are repeated as boilerplate.", len(boilerplate))
    counts = counts[:, kept]
    counts = counts[np.flatnonzero(counts.sum(axis=1))]
    return [words[index] for index in kept], {clauses[index] for index in boilerplate}, counts


def _count_known_words(
    texts: Sequence[str], vocabulary: Sequence[str], boilerplate: set[str]
) -> csr_array:
    word_ids = {word: index for index, word in enumerate(vocabulary)}

    @lru_cache(maxsize=1 << 16)
    def segment_clause(clause: str) -> list[str]:
        return [] if clause in boilerplate else [w.text for w in segment_words(tokenize(clause))]

    documents = ([w for c in _split_clauses(text) for w in segment_clause(c)] for text in texts)
    return count_words(documents, word_ids)


def _rank_typical_rows(counts: csr_array, topic: NDArray[np.float64]) -> list[int]:
    """Return the rows of `counts` that are most similar to `topic` and differ in their words."""
    similarities = (counts.sqrt() @ np.sqrt(topic)) / np.sqrt(counts.sum(axis=1))
    row_by_words: dict[bytes, int] = {}
    for row in np.argsort(-similarities, kind="stable").tolist():
        words = counts.indices[counts.indptr[row] : counts.indptr[row + 1]]
        row_by_words.setdefault(words.tobytes(), row)
        if len(row_by_words) == _EXAMPLE_CANDIDATE_COUNT:
            break
    return list(row_by_words.values())


def _mask_personal_data(text: str) -> str:
    tokens, characters = tokenize(text), list(text)
    for index in find_personal_tokens(tokens, segment_words(tokens)):
        _, start, end, _ = tokens[index]
        characters[start:end] = "*" * (end - start)
    return "".join(characters)
