"""What both forms of TP-NER take from the data before training: topic words and the span cap."""

import logging
from collections.abc import Sequence
from random import Random

from tpner.config import format_unknown_name
from tpner.errors import ConfigError
from tpner.lda.miner import mine_topic_words
from tpner.lda.topics import Topics
from tpner.settings import PromptSettings
from tpner.text.examples import Example
from tpner.training.inputs import TrainingInputs

log = logging.getLogger(__name__)

_MAX_MINED_TEXTS = 10_000
"""Unlabelled ones. LDA would take an hour over a year of logs."""


def choose_topics(
    inputs: TrainingInputs,
    examples: Sequence[Example],
    settings: PromptSettings,
    known: Topics | None = None,
) -> Topics:
    """Mine words from `examples`. Those in `known`, and then the user's, take precedence."""
    for label in inputs.topics.keys() - inputs.schema.types.keys():
        raise ConfigError(
            f"Topic words: {format_unknown_name('type', label, inputs.schema.labels)}"
        )
    if not settings.topic_words:
        return {}
    if any(len(words) > settings.topic_words for words in inputs.topics.values()):
        log.info(
            "Using each type's first %d topic words; see --set topic_words.", settings.topic_words
        )
    texts, mined = inputs.unlabelled, {}
    if len(texts) > _MAX_MINED_TEXTS:
        texts = Random(inputs.seed).sample(texts, _MAX_MINED_TEXTS)
    if any(example.spans for example in examples):
        top, lda = settings.topic_words, settings.lda
        mined = dict(mine_topic_words(examples, texts, top=top, settings=lda, seed=inputs.seed))
    return {**mined, **(known or {}), **inputs.topics}


def choose_max_width(
    examples: Sequence[Example], settings: PromptSettings, *, minimum: int = 1
) -> int:
    widths = [span.end - span.start for example in examples for span in example.spans]
    max_width = settings.max_width or max(max(widths, default=0) + settings.width_slack, minimum)
    if count := sum(width > max_width for width in widths):
        log.warning("%d mentions are over max_width=%d and cannot be found.", count, max_width)
    return max_width
