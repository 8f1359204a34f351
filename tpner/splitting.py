"""Seeded, stratified splits that keep duplicate texts together."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tpner.errors import ConfigError
from tpner.records import Record
from tpner.text.tokens import compute_fingerprint

SPLIT_NAMES = ("train", "dev", "test")


def split_records(
    records: Sequence[Record], *, dev: float = 0.1, test: float = 0.1, seed: int = 0
) -> dict[str, list[Record]]:
    """Divide `records` into train, dev and test, each in the original order.

    Texts with the same fingerprint form one group. Groups with the rarest types are assigned first,
    each to the split that is most below its share of that type. Train gets a type's first group.
    """
    if not (dev >= 0 and test >= 0 and dev + test < 1):
        raise ConfigError(
            f"--dev and --test must be at least 0 and sum to less than 1, got {dev} and {test}."
        )
    shares = dict(zip(SPLIT_NAMES, (1 - dev - test, dev, test), strict=True))
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        groups[compute_fingerprint(record.text)].append(index)
    totals = count_types(records)
    queue = [(group, count_types([records[i] for i in group])) for group in groups.values()]
    random.Random(seed).shuffle(queue)
    queue.sort(key=lambda item: min(map(totals.__getitem__, item[1]), default=totals.total() + 1))

    indices: dict[str, list[int]] = {name: [] for name in shares}
    type_counts: dict[str, Counter[str]] = {name: Counter() for name in shares}
    for group, types in queue:
        rarest = min(types, key=totals.__getitem__, default=None)
        if rarest is None:
            name = _select_split({name: len(each) for name, each in indices.items()}, shares)
        elif not type_counts["train"][rarest]:
            name = "train"
        else:
            name = _select_split({name: each[rarest] for name, each in type_counts.items()}, shares)
        indices[name] += group
        type_counts[name] += types
    return {name: [records[i] for i in sorted(each)] for name, each in indices.items()}


def _select_split(counts: Mapping[str, int], shares: Mapping[str, float]) -> str:
    """Apply the Sainte-Laguë rule, which is unbiased for small shares."""
    return max(shares, key=lambda name: shares[name] / (counts[name] + 0.5))


def count_types(records: Sequence[Record]) -> Counter[str]:
    return Counter(entity.label for record in records for entity in record.entities)
