"""Grouping texts into batches, and restoring their order afterwards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tpner.text.tokens import Tokens

type BatchFunction[Result] = Callable[[Sequence[Tokens]], list[Result]]
"""Returns one result for each text of a batch."""
type Mapper = Callable[[BatchFunction[Any], Iterable[Sequence[Tokens]]], Iterable[list[Any]]]


def batch_by_length(texts: Sequence[Tokens], *, budget: int) -> Iterator[list[int]]:
    """Yield indices of texts of similar length, at most `budget` padded tokens a batch."""
    lengths = list(map(len, texts))
    batch: list[int] = []
    for index in sorted(range(len(texts)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def batch_evenly(texts: Sequence[Tokens], *, count: int) -> list[list[int]]:
    """Return indices of texts in `count` batches with about equal token counts."""
    batches: list[list[int]] = [[] for _ in range(count)]
    token_counts = [0] * count
    for index in sorted(range(len(texts)), key=lambda i: -len(texts[i])):
        smallest = token_counts.index(min(token_counts))
        batches[smallest].append(index)
        token_counts[smallest] += len(texts[index])
    return batches


def run_in_batches[Result](
    texts: Sequence[Tokens], function: BatchFunction[Result], *, budget: int, mapper: Mapper = map
) -> list[Result]:
    """Call `function` on length-sorted batches, longest first so that workers end together."""
    return run_batches(list(batch_by_length(texts, budget=budget))[::-1], texts, function, mapper)


def run_batches[Result](
    batches: Sequence[Sequence[int]],
    texts: Sequence[Tokens],
    function: BatchFunction[Result],
    mapper: Mapper,
) -> list[Result]:
    """Call `function` on each batch of indices, and return the results in the order of `texts`."""
    batch_results = mapper(function, ([texts[i] for i in batch] for batch in batches))
    results: dict[int, Result] = {}
    for batch, batch_result in zip(batches, batch_results, strict=True):
        results.update(zip(batch, batch_result, strict=True))
    return [results[index] for index in range(len(texts))]
