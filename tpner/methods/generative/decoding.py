"""Choosing entities when the decoder generates the span, as in section 2.2 of the paper.

A span is an entity if its best positive prompt is likelier than its negative one, and than that
of any entity that overlaps it. Log-likelihood only falls as a prompt grows, so prompts are scored
a fork at a time, the most promising first, and a prefix that is already behind is dropped with
all its completions. The result is that of scoring every prompt.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from tpner.inference.arrays import Floats
from tpner.inference.prefix_tree import Query
from tpner.inference.prompts import Prompt, Prompts, fill_slot
from tpner.text.spans import Span, filter_overlapping_spans

Scorer = Callable[[Iterable[Query]], Floats]
TokenIds = Sequence[tuple[int, ...]]
"""The subword ids of each token of a text."""

# These two affect only speed.
_BEAM_WIDTH = 1.0
"""Prefixes this close to a span's best are followed with it."""
_SHORT_TAIL = 4
"""A prompt that ends this soon after its last fork is cheaper to finish than to bound."""


@dataclass(frozen=True)
class Branch:
    """A whole prompt, or a prefix that ends just after a fork and leads to further branches."""

    ids: tuple[int, ...]
    prompt: Prompt | None = None
    branches: tuple[Branch, ...] = ()


@dataclass
class _Candidate:
    text: int
    start: int
    end: int
    ids: tuple[int, ...]
    negative: float = -math.inf
    score: float = -math.inf
    label: str | None = None
    """Of the best positive prompt so far, whose log-likelihood is `score`."""
    open: list[tuple[float, Branch]] = field(default_factory=list)
    """Scored prefixes that could still lead to a better one."""

    @property
    def bound(self) -> float:
        return max([self.score, *(bound for bound, _ in self.open)])

    def record_result(self, branch: Branch, likelihood: float) -> None:
        if branch.prompt is None:
            self.open.append((likelihood, branch))
        elif branch.prompt.label is None:
            self.negative = likelihood
        elif likelihood > self.score:
            self.score, self.label = likelihood, branch.prompt.label
        self.open = [own for own in self.open if own[0] > max(self.negative, self.score)]

    def pop_branches(self) -> list[Branch]:
        minimum = self.bound - _BEAM_WIDTH
        followed = [branch for bound, branch in self.open if bound >= minimum]
        self.open = [own for own in self.open if own[0] < minimum]
        return [further for branch in followed for further in branch.branches]


def enumerate_spans(token_count: int, *, max_width: int) -> Iterator[tuple[int, int]]:
    for start in range(token_count):
        for end in range(start + 1, min(start + max_width, token_count) + 1):
            yield start, end


def build_query(text: int, token_ids: TokenIds, ids: tuple[int, ...]) -> Query:
    return Query(text, fill_slot(ids, chain.from_iterable(token_ids)))


def build_branches(prompts: Sequence[Prompt]) -> tuple[Branch, ...]:
    """Split prompts at the first index where they differ, and each part again."""
    columns = zip(*(prompt.ids for prompt in prompts), strict=False)
    fork = next((i for i, column in enumerate(columns) if len(set(column)) > 1), None)
    if fork is None:
        return tuple(Branch(prompt.ids, prompt) for prompt in prompts)
    groups = defaultdict(list)
    for prompt in prompts:
        groups[prompt.ids[: fork + 1]].append(prompt)
    return tuple(
        Branch(group[0].ids, group[0])
        if len(group) == 1 and len(group[0].ids) - len(prefix) <= _SHORT_TAIL
        else Branch(prefix, None, build_branches(group))
        for prefix, group in groups.items()
    )


def decode_spans(
    texts: Sequence[TokenIds], score: Scorer, prompts: Prompts, *, max_width: int
) -> list[list[Span]]:
    """The entities of each text, scored by their odds against the negative prompt."""
    candidates = [
        [
            _Candidate(text, start, end, tuple(chain.from_iterable(token_ids[start:end])))
            for start, end in enumerate_spans(len(token_ids), max_width=max_width)
        ]
        for text, token_ids in enumerate(texts)
    ]
    first_branches = _list_first_branches(build_branches(prompts.list_prompts()), prompts.negative)
    requests = [(c, branch) for own in candidates for c in own for branch in first_branches]
    while requests:
        likelihoods = score(Query(c.text, fill_slot(branch.ids, c.ids)) for c, branch in requests)
        for (candidate, branch), likelihood in zip(requests, likelihoods.tolist(), strict=True):
            candidate.record_result(branch, likelihood)
        candidates = [[c for c in own if c.bound > c.negative] for own in candidates]
        requests = [
            (c, b) for own in candidates for c in _select_leaders(own) for b in c.pop_branches()
        ]
    return [
        [
            Span(c.start, c.end, str(c.label), 1 / (1 + math.exp(c.negative - c.score)))
            for c in filter_overlapping_spans(c for c in own if c.score > c.negative)
        ]
        for own in candidates
    ]


def _select_leaders(candidates: Sequence[_Candidate]) -> Iterator[_Candidate]:
    """A text's undecided spans that no overlapping span with a higher bound could still beat."""
    won: set[int] = set()
    contested: set[int] = set()
    for candidate in sorted(candidates, key=lambda c: -c.bound):
        indices = range(candidate.start, candidate.end)
        if not won.isdisjoint(indices):
            continue
        if contested.isdisjoint(indices):
            if candidate.open:
                yield candidate
            else:
                won.update(indices)
        contested.update(indices)


def _list_first_branches(branches: Sequence[Branch], negative: Prompt) -> list[Branch]:
    """The negative prompt and every branch that leaves it, whose bounds come at no further cost."""
    return [
        part
        for branch in branches
        for part in (
            _list_first_branches(branch.branches, negative)
            if branch.branches and negative.ids[: len(branch.ids)] == branch.ids
            else [branch]
        )
    ]
