"""Seeded LDA: one topic for each type (section 2.3 of the paper).

The paper samples topics over one long document a type, which cannot separate types that share
their texts. Here each text is a document, and a topic is tied to its type by a prior built from
the words in and around that type's mentions.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tpner.errors import DataError
from tpner.lda.fitting import count_words, fit_lda, rank_topic_words
from tpner.lda.settings import MinerSettings
from tpner.lda.topics import Topics
from tpner.lda.vocabulary import (
    find_personal_mention_words,
    find_proper_nouns,
    read_stop_words,
    select_words,
)
from tpner.records import Record
from tpner.text.examples import Example, build_examples
from tpner.text.tokens import Tokens, tokenize
from tpner.text.words import Word


def mine_topics(
    records: Iterable[Record],
    *,
    unlabelled: Iterable[str] = (),
    top: int = 10,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Topics:
    """Mine topic words for each type in labelled records. `settings` changes `MinerSettings`."""
    miner_settings = MinerSettings.parse(settings or {}, source="Settings of the miner")
    records = list(records)
    if not any(record.entities for record in records):
        raise DataError(
            f"None of the {len(records)} records has an entity, so there are no types to mine. "
            "For the topics of unlabelled texts, call tpner.discover_topics."
        )
    texts = [tokenize(text) for text in unlabelled]
    examples = build_examples(records)
    return mine_topic_words(examples, texts, top=top, settings=miner_settings, seed=seed)


def mine_topic_words(
    examples: Sequence[Example],
    unlabelled: Sequence[Tokens],
    *,
    top: int,
    settings: MinerSettings,
    seed: int,
) -> Topics:
    """Return at most `top` words for each label, best first. Spans may be nested or predicted."""
    labels = sorted({span.label for example in examples for span in example.spans})
    texts = [*(example.tokens for example in examples), *unlabelled]
    stop_words = read_stop_words(settings.stop_words)
    stop_words |= find_personal_mention_words(examples) | find_proper_nouns(texts)
    documents = [select_words(tokens, stop_words) for tokens in texts]
    vocabulary = sorted({word.text for document in documents for word in document})
    if not vocabulary or not labels:
        return {label: [] for label in labels}
    word_ids = {word: index for index, word in enumerate(vocabulary)}
    counts = count_words([[word.text for word in words] for words in documents if words], word_ids)

    seeds = _count_seed_words(examples, documents, labels, word_ids, settings.context_weight)
    # Scaled with the corpus, or many unlabelled texts would pull topics away from their types.
    prior = settings.beta + seeds * len(documents) / len(examples)
    topic_counts = fit_lda(
        counts,
        word_prior=prior,
        initial_counts=prior + 1,  # Without the 1, unlabelled texts could add no new word.
        alpha=settings.alpha,
        passes=settings.passes,
        seed=seed,
    )
    ranked = rank_topic_words(topic_counts, vocabulary, top=top, min_share=settings.min_share)
    return dict(zip(labels, ranked, strict=True))


def _count_seed_words(
    examples: Sequence[Example],
    documents: Sequence[Sequence[Word]],
    labels: Sequence[str],
    word_ids: dict[str, int],
    context_weight: float,
) -> NDArray[np.float64]:
    """Return pseudo-counts (topics, words). A text with no entity seeds all topics equally."""
    topic_ids = {label: index for index, label in enumerate(labels)}
    seeds = np.zeros((len(labels), len(word_ids)))
    for example, words in zip(examples, documents, strict=False):
        text_topics = sorted({topic_ids[s.label] for s in example.spans} or topic_ids.values())
        for word in words:
            enclosing = {topic_ids[s.label] for s in example.spans if s.start <= word.start < s.end}
            topics, weight = (
                (sorted(enclosing), 1.0) if enclosing else (text_topics, context_weight)
            )
            seeds[topics, word_ids[word.text]] += weight / len(topics)
    return seeds
