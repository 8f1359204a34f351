"""Templates filled with every type and topic word, as a backbone's ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Self

from tpner.inference.subwords import SubwordTokenizer
from tpner.lda.topics import Topics
from tpner.records import ScoredPrompt
from tpner.settings import PromptSettings
from tpner.templates.schema import Schema
from tpner.templates.template import fill_template
from tpner.text.tokens import tokenize

SLOT = -1
"""Stands for the span among a prompt's ids."""
_MAX_RIVAL_PROMPTS = 3


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A template that is filled but for its span. The negative prompt has no label."""

    label: str | None
    topic: str | None
    before: str
    after: str
    ids: tuple[int, ...]

    def format_text(self, span: str) -> str:
        return f"{self.before}{span}{self.after}"


@dataclass(frozen=True)
class Prompts:
    positive: dict[str, tuple[Prompt, ...]]
    """By label, in the schema's order."""
    negative: Prompt

    @classmethod
    def build(
        cls, schema: Schema, topics: Topics, settings: PromptSettings, subwords: SubwordTokenizer
    ) -> Self:
        templates = schema.templates.positive[: settings.template_count]
        positive = {}
        for label, entity_type in schema.model_types.items():
            words: list[str | None] = [
                topic.word for topic in topics.get(label, ())[: settings.topic_words]
            ]
            prompts = [
                _build_prompt(subwords, template, label, entity_type.wording, word)
                for template in templates
                for word in words or [None]
            ]
            # The same ids twice would count twice in a sum of probabilities.
            positive[label] = tuple({prompt.ids: prompt for prompt in prompts}.values())
        return cls(positive, _build_prompt(subwords, schema.templates.negative, None, "", None))

    def list_prompts(self) -> list[Prompt]:
        return [*chain.from_iterable(self.positive.values()), self.negative]

    def list_texts(self) -> list[str]:
        return sorted(prompt.format_text("{span}") for prompt in self.list_prompts())

    def list_ids(self) -> list[int]:
        return sorted({id_ for prompt in self.list_prompts() for id_ in prompt.ids} - {SLOT})


def fill_slot(ids: tuple[int, ...], span_ids: Iterable[int] = ()) -> tuple[int, ...]:
    """Put `span_ids` in the slot of a prompt, or of a prefix, which may end before the slot."""
    if SLOT not in ids:
        return ids
    slot = ids.index(SLOT)
    return (*ids[:slot], *span_ids, *ids[slot + 1 :])


def rank_prompts(
    prompts: Sequence[Prompt], log_likelihoods: Iterable[float], *, mention: str, label: str
) -> tuple[ScoredPrompt, ...]:
    """Sort by log-likelihood, and keep only the best few prompts of types other than `label`."""
    scored = [
        ScoredPrompt(prompt.format_text(mention), prompt.label, prompt.topic, value)
        for prompt, value in zip(prompts, log_likelihoods, strict=True)
    ]
    scored.sort(key=lambda prompt: -prompt.log_likelihood)
    omitted = set([p for p in scored if p.label not in (label, None)][_MAX_RIVAL_PROMPTS:])
    return tuple(prompt for prompt in scored if prompt not in omitted)


@lru_cache(maxsize=1 << 14)
def _build_prompt(
    subwords: SubwordTokenizer, template: str, label: str | None, wording: str, topic: str | None
) -> Prompt:
    before, after = fill_template(template, wording=wording, topic=topic)
    ids = (
        subwords.special_ids.bos,
        *chain.from_iterable(subwords.encode_tokens(tokenize(before))),
        SLOT,
        *chain.from_iterable(subwords.encode_tokens(tokenize(after), starts_text=False)),
        subwords.special_ids.eos,
    )
    return Prompt(label=label, topic=topic, before=before, after=after, ids=ids)
