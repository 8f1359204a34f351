"""The pruned search over generated prompts, against scoring them all under a random decoder."""

import math
from random import Random

import numpy as np
import pytest
from oracles import select_best_first

from tpner.inference.prompts import SLOT, Prompt, Prompts
from tpner.methods.generative.decoding import decode_spans


def build_prompt(label, *ids):
    return Prompt(label=label, topic=None, before="", after="", ids=(0, SLOT, *ids, 1))


PROMPTS = Prompts(
    {
        label: (
            *(build_prompt(label, 2, 3, type_id, 4, topic) for topic in (20, 21)),
            *(build_prompt(label, 5, topic, 8, 9, 8, type_id) for topic in (20, type_id + 20)),
            build_prompt(label, 2, 3, type_id),
        )
        for label, type_id in [("A", 10), ("B", 11), ("C", 12)]
    },
    build_prompt(None, 2, 6, 7),
)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_saves_work_and_changes_nothing(seed):
    def compute_likelihood(text, ids):
        steps = (Random(f"{seed}{text}{ids[: n + 1]}").random() for n in range(len(ids)))
        return -sum(6 * step**3 for step in steps)

    requested = []

    def score_queries(queries):
        queries = list(queries)
        requested.extend(queries)
        return np.array([compute_likelihood(query.text, query.ids) for query in queries])

    texts = [[(100 + i,) for i in range(length)] for length in (1, 6, 12)]

    results = decode_spans(texts, score_queries, PROMPTS, max_width=4)

    total_count = 0
    for text, (token_ids, actual) in enumerate(zip(texts, results, strict=True)):
        passing = []
        for start in range(len(token_ids)):
            for end in range(start + 1, min(start + 4, len(token_ids)) + 1):
                *positive, (negative, _) = (
                    (
                        compute_likelihood(text, (0, *sum(token_ids[start:end], ()), *p.ids[2:])),
                        p.label,
                    )
                    for p in PROMPTS.list_prompts()
                )
                total_count += len(positive) + 1
                best, label = max(positive)
                if best > negative:
                    passing.append((best, start, end, label, 1 / (1 + math.exp(negative - best))))
        assert actual == [pytest.approx((*span[1:], 0)) for span in select_best_first(passing)]
    assert any(results)
    assert len(requested) < 0.75 * total_count
