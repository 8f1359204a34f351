"""The BART scorer: how well a type's prompts fit a span.

    log score = log P(span, type) + w · min(0, log Σ P(prompt | text, span) - offset)

The sum runs over the type's prompts. A type's offset is that same log-likelihood for a span with
no content, which cancels how rare its wording and topic words are (Zhao et al. 2021, "Calibrate
Before Use"). The second term is never positive, so only spans above the threshold are decoded.
"""

from typing import NamedTuple

import numpy as np

from tpner.inference.arrays import (
    Array,
    Ints,
    compute_offsets,
    convert_like,
    get_namespace,
    index_groups,
)
from tpner.inference.backend import Backend, Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PromptTrie
from tpner.inference.prompts import Prompts, fill_slot
from tpner.text.tokens import MASK, Token

CONTENT_FREE_TEXT = (Token(MASK, 0, 1, False),)


class PromptScorer(NamedTuple):
    backend: Backend
    trie: PromptTrie
    heads: HeadWeights
    """In the backend's own arrays."""

    def score_prompts(self, encoding: Encoding, candidates: Ints) -> Array:
        """Return (prompts,) for `candidates` (candidates, 4): text, start, end and type."""
        batches = self.trie.build_batches(candidates, budget=self.backend.node_budget)
        results = [self.backend.score_prompts(encoding, trees, self.heads) for trees in batches]
        return get_namespace(results[0]).concatenate(results)

    def score_candidates(self, encoding: Encoding, candidates: Ints) -> Array:
        """Return (candidates,) log Σ P(prompt | text, span)."""
        values = self.score_prompts(encoding, candidates)
        xp, offsets = (
            get_namespace(values),
            compute_offsets(self.trie.prompt_counts[candidates[:, 3]]),
        )
        indices, mask = index_groups(offsets[:-1], offsets[1:])
        padding = convert_like(np.where(mask, 0.0, -np.inf), values)
        padded = values[convert_like(indices, values)] + padding
        peak = xp.amax(padded, 1)
        return peak + xp.log(xp.exp(padded - peak[:, None]).sum(1))


def build_trie(prompt_sets: list[Prompts], *, start_id: int) -> PromptTrie:
    """Return a tree for each type of each of `prompt_sets`, in order."""
    by_type = [own for prompts in prompt_sets for own in prompts.positive.values()]
    return PromptTrie([[fill_slot(p.ids) for p in own] for own in by_type], start_id=start_id)


def list_content_free_candidates(text: int, type_count: int) -> Ints:
    """Return a candidate of each type, where text number `text` is `CONTENT_FREE_TEXT`."""
    return np.array([(text, 0, 1, type_id) for type_id in range(type_count)])
