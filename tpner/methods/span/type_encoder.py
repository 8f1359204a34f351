"""The type encoder: from what is known of a type to its weights in the enumerator.

The text encoder reads a type's prompt, which holds its wording and any description, example
mentions and topic words. The states of each of these sources, and of labelled mentions, are
pooled and mixed. The result is a linear head, so prediction does not pay for the prompt.

The functions take NumPy arrays or torch tensors, so pre-training and prediction share them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tpner.inference.arrays import Array, convert_like, get_namespace, to_numpy
from tpner.inference.backend import Backend
from tpner.inference.span_arithmetic import PARTS, pool_spans
from tpner.templates.schema import EntityType
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import Token, Tokens, tokenize

SOURCES = ("wording", "description", "examples", "topics", "mentions")
WORDING, DESCRIPTION, MENTIONS = 0, 1, 4
MAX_WIDTH = 32
"""Tokens in the longest span that pre-training sees."""
MAX_EXAMPLES = 8
"""In one prompt."""
_MAX_COUNT = 12
_MAX_PROMPT_TOKENS = 120
_MEAN = PARTS - 1
_SCORE_SCALE, _GATE_SCALE, _CONTEXT_SCALE = 0.04, 5.0, 0.02
"""These give parameters of very different effect one learning rate."""

type Parameters = Mapping[str, Array]


class TypeFeatures(NamedTuple):
    """The pooled encoder states of each source."""

    sums: Array
    """(..., SOURCES, PARTS, hidden)"""
    counts: Array
    """(..., SOURCES)"""

    def compute_deviations(self, center: Array) -> Array:
        """Return each source's mean less `center`, or zeros where its count is 0."""
        counts = get_namespace(center).asarray(self.counts[..., None, None], dtype=center.dtype)
        return (self.sums - counts * center) / counts.clip(min=1)


def build_type_prompt(entity_type: EntityType, topic_words: Iterable[str]) -> Example:
    """Return `wording: description (example, example) word / word`, with a span for each source."""
    items = [
        ("wording", "", [entity_type.wording], "", ""),
        ("description", ":", [entity_type.description], "", ""),
        ("examples", "(", entity_type.examples[:MAX_EXAMPLES], ",", ")"),
        ("topics", "#", topic_words, "/", ""),
    ]
    tokens: list[Token] = []
    spans = []
    for source, opening, texts, separator, closing in items:
        delimiter = opening
        for own in filter(None, map(tokenize, texts)):
            own = own[: 2 * MAX_WIDTH]
            if len(tokens) + len(own) > _MAX_PROMPT_TOKENS:
                break
            tokens += tokenize(delimiter)
            spans.append(Span(len(tokens), len(tokens) + len(own), source))
            tokens += [own[0]._replace(spaced=True), *own[1:]]
            delimiter = separator
        if delimiter != opening:
            tokens += tokenize(closing)
    return Example(tuple(tokens), tuple(spans))


def pool_examples(backend: Backend, examples: Sequence[Example]) -> Iterator[tuple[Span, Array]]:
    """Encode `examples`, and yield each span with its pooled states (PARTS, hidden) in NumPy."""
    examples = [example for example in examples if example.spans]
    # A batch holds the very objects given to `map_batches`, so each text is copied to be unique.
    texts = [list(example.tokens) for example in examples]
    spans_by_text = {id(text): e.spans for text, e in zip(texts, examples, strict=True)}

    def pool_batch(batch: Sequence[Tokens]) -> list[Array]:
        own = [spans_by_text[id(text)] for text in batch]
        spans = np.array([(i, s.start, s.end) for i, spans in enumerate(own) for s in spans])
        encoding = backend.encode_texts(batch)
        pooled = pool_spans(encoding.states, encoding.batch.first_subword_indices, spans)
        return np.split(to_numpy(pooled), np.cumsum(list(map(len, own)))[:-1])

    for example, pooled in zip(examples, backend.map_batches(texts, pool_batch), strict=True):
        yield from zip(example.spans, pooled, strict=True)


def encode_types(parameters: Parameters, features: TypeFeatures) -> tuple[Array, Array]:
    """Return the enumerator's weight (types, PARTS, hidden) and bias (types, PARTS)."""
    xp, projection = get_namespace(features.sums), parameters["projection"]
    deviations = features.compute_deviations(parameters["center"])
    vectors = xp.concatenate([deviations[:, :, p] @ projection[p] for p in range(PARTS)], 2)
    index = convert_like(np.arange(len(SOURCES)), deviations), features.counts.clip(max=_MAX_COUNT)
    gates = xp.exp(_GATE_SCALE * parameters["gates"][index]) * (features.counts > 0)
    shares = (gates / gates.sum(1)[:, None])[..., None]
    # Words about a type are not instances of it, so they get a projection of their own as well.
    meaning = deviations[:, WORDING, _MEAN] + 0.5 * deviations[:, DESCRIPTION, _MEAN]
    named = meaning @ parameters["wording"] + vectors[:, WORDING]
    instances = (shares[:, 1:] * vectors[:, 1:]).sum(1)

    hidden = xp.concatenate([named, instances], 1) @ parameters["hidden"]
    hidden = (hidden + parameters["counts"][index].sum(1)).clip(min=0)
    mixed = 0.3 * shares[:, WORDING] * named + instances + hidden @ parameters["output"]
    mixed = _SCORE_SCALE * mixed.reshape(len(mixed), PARTS, -1)
    weight = xp.stack([mixed[:, p] @ projection[p].T for p in range(PARTS)], 1)
    return weight, hidden @ parameters["output_bias"] - weight @ parameters["center"]


def encode_context(parameters: Parameters, features: TypeFeatures) -> Array:
    """Return (types, hidden): the decoder's view of each type's prompt."""
    means = features.compute_deviations(parameters["center"])[:, :MENTIONS, _MEAN]
    source_counts = (features.counts[:, :MENTIONS] > 0).sum(1)[:, None]
    return _CONTEXT_SCALE * (means.sum(1) / source_counts) @ parameters["context"]


def initialize_parameters(center: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Return random NumPy parameters, for an encoder whose mean token state is `center`."""
    hidden_size = len(center)
    part_size, mixer_size = hidden_size // 3, 2 * hidden_size // 3
    size = PARTS * part_size

    def draw_matrix(*shape: int) -> Array:
        return rng.normal(0.0, shape[-2] ** -0.5, shape)

    parameters = {
        "center": center,
        "projection": draw_matrix(PARTS, hidden_size, part_size),
        "wording": 0.5 * draw_matrix(hidden_size, size),
        "gates": np.zeros((len(SOURCES), _MAX_COUNT + 1)),
        "counts": np.zeros((len(SOURCES), _MAX_COUNT + 1, mixer_size)),
        "hidden": draw_matrix(2 * size, mixer_size),
        "output": np.zeros((mixer_size, size)),
        "output_bias": np.zeros((mixer_size, PARTS)),
        "context": draw_matrix(hidden_size, hidden_size),
        "width_bias": np.full(MAX_WIDTH, -6.0),  # Few spans are entities.
    }
    return {name: array.astype(np.float32) for name, array in parameters.items()}
