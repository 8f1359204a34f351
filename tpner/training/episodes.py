"""Episodes for pre-training: a few texts of one task, and partial knowledge of its types."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from tpner.config import Config
from tpner.lda.miner import mine_topic_words
from tpner.lda.topics import Topics
from tpner.settings import Fraction, PromptSettings
from tpner.templates.schema import EntityType, GivenType, Schema
from tpner.text.examples import Example, align_records, split_example
from tpner.text.segments import Segmenter
from tpner.text.tokens import detokenize_text
from tpner.text.windows import Windowing
from tpner.training.augmentation import Mentions, augment_examples, collect_mentions, mask_tokens
from tpner.training.corpus import Task

_WINDOWING = Windowing(size=72, overlap=16)
_SUPPORT_SIZES = (1, 2, 4, 12)
_MAX_MINED_TEXTS = 200
_FOCUS_TYPE_COUNT = 5


class EpisodeSettings(Config):
    """The `episodes` table of pre-training's settings."""

    text_count: PositiveInt = 24
    max_types: PositiveInt = 16
    size_exponent: NonNegativeFloat = 0.75
    """A task is drawn in proportion to its number of texts to this power."""
    type_drop_rate: Fraction = 0.3
    """Share of episodes that lose some types, whose mentions then count as no entity."""
    description_rate: Fraction = 0.4
    example_rate: Fraction = 0.25
    topic_rate: Fraction = 0.35
    """Shares of episodes whose prompts have descriptions, example mentions and topic words."""
    support_rate: Fraction = 0.5
    """Share of texts whose types also get labelled mentions from the episode's other texts."""


class Episode(NamedTuple):
    examples: list[Example]
    schema: Schema
    topics: Topics
    support: NDArray[np.bool_]
    """(texts, types, the spans of all texts), true where a text's type may use a mention."""


@dataclass(frozen=True, kw_only=True)
class PreparedTask:
    examples: list[Example]
    by_label: dict[str, list[Example]]
    types: dict[str, EntityType]
    mentions: Mentions
    topics: Topics


def prepare_task(task: Task, schema: Schema, settings: PromptSettings, seed: int) -> PreparedTask:
    """Tokenize `task`, and mine its topic words. `schema` has no types."""
    whole, _ = align_records(task.records, Segmenter(keeps_emoji=True, joins_lines=True))
    examples = [part for example in whole for part in split_example(example, _WINDOWING)]
    by_label = defaultdict(list)
    for example in examples:
        for label in dict.fromkeys(span.label for span in example.spans):
            by_label[label].append(example)
    types = {
        label: GivenType(description=task.descriptions.get(label, "")).complete(
            label, trained=False
        )
        for label in by_label
    }
    # Only part of the texts are mined, as a user's topic words never cover all their texts.
    mined = Random(seed).sample(examples, min(len(examples) // 2, _MAX_MINED_TEXTS))
    topics: Topics = {}
    if settings.topic_words and any(example.spans for example in mined):
        top = 2 * settings.topic_words
        topics = mine_topic_words(mined, [], top=top, settings=settings.lda, seed=seed)
    mentions = collect_mentions(examples, schema)
    return PreparedTask(
        examples=examples, by_label=dict(by_label), types=types, mentions=mentions, topics=topics
    )


@dataclass(frozen=True, kw_only=True)
class EpisodeSampler:
    tasks: Sequence[PreparedTask]
    schema: Schema
    """Has the language and templates, and no types."""
    settings: PromptSettings
    episode_settings: EpisodeSettings

    def sample_episodes(self, count: int, rng: Random) -> list[Episode]:
        weights = [len(task.examples) ** self.episode_settings.size_exponent for task in self.tasks]
        return [
            self._sample_episode(task, rng) for task in rng.choices(self.tasks, weights, k=count)
        ]

    def _sample_episode(self, task: PreparedTask, rng: Random) -> Episode:
        examples = self._sample_texts(task, rng)
        examples = augment_examples(examples, task.mentions, self.settings, _WINDOWING.size, rng)
        labels = self._sample_labels(task, examples, rng)
        examples = [
            replace(e, spans=tuple(s for s in e.spans if s.label in labels)) for e in examples
        ]
        rates = self.episode_settings
        has_descriptions, has_examples, has_topics = (
            rng.random() < rate
            for rate in (rates.description_rate, rates.example_rate, rates.topic_rate)
        )
        types, topics = {}, {}
        for label in labels:
            mentions = rng.choices(task.mentions[label], k=rng.randint(1, 5) * has_examples)
            changes = {
                "description": task.types[label].description if has_descriptions else "",
                "examples": tuple(dict.fromkeys(detokenize_text(m.tokens) for m in mentions)),
            }
            types[label] = task.types[label].model_copy(update=changes)
            words = task.topics.get(label, ()) if has_topics else ()
            topics[label] = rng.sample(words, min(len(words), self.settings.topic_words))
        return Episode(
            [mask_tokens(example, self.settings.mask_rate, rng) for example in examples],
            self.schema.model_copy(update={"types": types}),
            topics,
            self._sample_support(examples, labels, rng),
        )

    def _sample_texts(self, task: PreparedTask, rng: Random) -> list[Example]:
        count = self.episode_settings.text_count
        if len(task.examples) < 4 * count:
            return rng.sample(task.examples, min(count, len(task.examples)))
        # Random texts of a large task would hold only its most common types.
        focus = rng.sample(list(task.by_label.values()), min(_FOCUS_TYPE_COUNT, len(task.types)))
        return [rng.choice(rng.choice(focus) if i % 3 else task.examples) for i in range(count)]

    def _sample_labels(self, task: PreparedTask, examples: list[Example], rng: Random) -> list[str]:
        present = {span.label for example in examples for span in example.spans}
        labels = sorted(
            rng.sample(list(task.types), len(task.types)), key=lambda x: x not in present
        )
        if present and rng.random() < self.episode_settings.type_drop_rate:
            labels = labels[: rng.randint(1, len(present))]
        return sorted(labels[: self.episode_settings.max_types])

    def _sample_support(
        self, examples: list[Example], labels: list[str], rng: Random
    ) -> NDArray[np.bool_]:
        """A text never gets its own strings, and its count does not tell how common a type is."""
        spans = [(text, e, span) for text, e in enumerate(examples) for span in e.spans]
        string_ids: dict[str, int] = {}
        strings = np.array(
            [
                string_ids.setdefault(detokenize_text(e.tokens[s.start : s.end]), len(string_ids))
                for _, e, s in spans
            ],
            np.int64,
        )
        holds = np.zeros((len(examples), len(string_ids)), np.bool_)
        holds[[text for text, _, _ in spans], strings] = True
        type_ids = np.array([labels.index(span.label) for _, _, span in spans])
        allowed = ~holds[:, None, strings] & (np.arange(len(labels))[:, None] == type_ids)
        order = rng.sample(range(len(spans)), len(spans))
        rate = self.episode_settings.support_rate
        limits = np.array([rng.choice(_SUPPORT_SIZES) * (rng.random() < rate) for _ in examples])
        allowed[..., order] &= allowed[..., order].cumsum(axis=-1) <= limits[:, None, None]
        return allowed
