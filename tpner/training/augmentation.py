"""New texts from few: mentions swapped, clauses cut out, and tokens masked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random

from tpner.settings import Settings
from tpner.templates.schema import Schema
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import MASK, Token, tokenize

type Mentions = Mapping[str, Sequence[Example]]
"""By label. A mention's spans are the entities nested in it."""

_MIN_CLAUSE_TOKENS = 3


def collect_mentions(examples: Iterable[Example], schema: Schema) -> Mentions:
    """Return the outermost mentions in `examples`, and the schema's example mentions."""
    mentions: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        for span in example.spans:
            if not span.depth:
                mentions[span.label].append(_extract_mention(example, span))
    for label, entity_type in schema.types.items():
        mentions[label] += [Example(tuple(tokenize(text)), ()) for text in entity_type.examples]
    return mentions


def augment_examples(
    examples: Sequence[Example],
    mentions: Mentions,
    settings: Settings,
    max_length: int,
    rng: Random,
) -> list[Example]:
    """Return a variant of each example, for one epoch."""
    swapped = [swap_mentions(e, mentions, settings.swap_rate, max_length, rng) for e in examples]
    if not settings.crop_rate:
        return swapped
    return [crop_example(e, rng) if rng.random() < settings.crop_rate else e for e in swapped]


def swap_mentions(
    example: Example, mentions: Mentions, rate: float, max_length: int, rng: Random
) -> Example:
    """Replace each mention, at `rate`, by another of its type, if the result fits `max_length`."""
    tokens: list[Token] = []
    spans = []
    end = 0
    for span in example.spans:
        if span.depth:
            continue
        tokens += example.tokens[end : span.start]
        if rng.random() < rate and mentions.get(span.label):
            mention = rng.choice(mentions[span.label])
        else:
            mention = _extract_mention(example, span)
        spans.append(Span(len(tokens), len(tokens) + len(mention.tokens), span.label))
        spans += [inner.shift(len(tokens)) for inner in mention.spans]
        tokens += [mention.tokens[0]._replace(spaced=example.tokens[span.start].spaced)]
        tokens += mention.tokens[1:]
        end = span.end
    tokens += example.tokens[end:]
    if len(tokens) > max_length:
        return example
    return replace(example, tokens=tuple(tokens), spans=tuple(spans))


def crop_example(example: Example, rng: Random) -> Example:
    """Return a range between punctuation marks or spaces that cuts no entity.

    Many hold no entity at all. A sample drawn type by type has no such texts, but traffic does.
    """
    tokens = example.tokens
    boundaries = [
        index
        for index in range(1, len(tokens))
        if (tokens[index].spaced or not tokens[index - 1].form.isalnum())
        and not any(span.start < index < span.end for span in example.spans)
    ]
    start, end = sorted(rng.sample([0, *boundaries, len(tokens)], 2))
    return example if end - start < _MIN_CLAUSE_TOKENS else example.slice_tokens(start, end)


def mask_tokens(example: Example, rate: float, rng: Random) -> Example:
    tokens = (t._replace(form=MASK) if rng.random() < rate else t for t in example.tokens)
    return replace(example, tokens=tuple(tokens))


def _extract_mention(example: Example, span: Span) -> Example:
    inner = (s for s in example.spans if s.depth and span.start <= s.start < span.end)
    return Example(
        example.tokens[span.start : span.end], tuple(s.shift(-span.start) for s in inner)
    )
