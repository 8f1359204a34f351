"""Prompts of many texts, packed so that the decoder reads each shared prefix once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tpner.inference.arrays import Ints, compute_offsets


class Query(NamedTuple):
    """Asks for the log-likelihood of `ids` after the decoder's start id, given a text."""

    text: int
    ids: tuple[int, ...]


class PrefixTreeBatch(NamedTuple):
    """Prefix trees one after another, with no padding."""

    ids: Ints
    """(nodes,) the decoder's inputs."""
    depths: Ints
    """(nodes,)"""
    tree_indices: Ints
    """(nodes,)"""
    ancestors: NDArray[np.bool_]
    """(nodes, nodes of the largest tree), true at the node itself and at those above it."""
    offsets: Ints
    """(trees + 1,) where each tree's nodes start."""
    roots: Ints
    """(trees, 1) each tree's text, or (trees, 4) its text, span start, span end and type."""
    steps: Ints
    """(steps, 3) query, node, and the id to be predicted there."""

    @property
    def query_count(self) -> int:
        return int(self.steps[-1, 0]) + 1


def pack_queries(
    queries: Iterable[Query], *, start_id: int, budget: float
) -> Iterator[PrefixTreeBatch]:
    """Yield batches of about `budget` nodes. Consecutive queries of one text share a tree."""
    builder = _TreeBuilder(start_id)
    for query in queries:
        if len(builder.nodes) >= budget:
            yield builder.build_batch()
            builder = _TreeBuilder(start_id)
        builder.add_query(query)
    if builder.nodes:
        yield builder.build_batch()


class PromptTrie:
    """One tree of prompts for each type, built once and then copied for each candidate span."""

    def __init__(self, prompts: Sequence[Sequence[tuple[int, ...]]], *, start_id: int) -> None:
        queries = (Query(type_id, ids) for type_id, own in enumerate(prompts) for ids in own)
        (self._trees,) = pack_queries(queries, start_id=start_id, budget=np.inf)
        self.prompt_counts = np.array([len(own) for own in prompts])
        self._node_counts = np.diff(self._trees.offsets)
        self._step_counts = np.bincount(self._trees.tree_indices[self._trees.steps[:, 1]])

    def build_batches(self, roots: Ints, *, budget: int) -> Iterator[PrefixTreeBatch]:
        """Copy a tree for each row of `roots` (trees, 4), in batches of about `budget` nodes."""
        starts = compute_offsets(self._node_counts[roots[:, 3]])[:-1]
        return map(self._copy_trees, np.split(roots, np.flatnonzero(np.diff(starts // budget)) + 1))

    def _copy_trees(self, roots: Ints) -> PrefixTreeBatch:
        type_ids, source = roots[:, 3], self._trees

        def compute_shifts(counts: Ints) -> Ints:
            """Return how far each copy's items lie from the original's."""
            return compute_offsets(counts[type_ids])[:-1] - compute_offsets(counts)[type_ids]

        def locate_originals(counts: Ints) -> tuple[Ints, Ints]:
            """Return each copied item's tree, and the index of its original."""
            trees = np.repeat(np.arange(len(roots)), counts[type_ids])
            return trees, np.arange(len(trees)) - compute_shifts(counts)[trees]

        tree_indices, nodes = locate_originals(self._node_counts)
        step_trees, step_indices = locate_originals(self._step_counts)
        steps = source.steps[step_indices]
        steps[:, 0] += compute_shifts(self.prompt_counts)[step_trees]
        steps[:, 1] += compute_shifts(self._node_counts)[step_trees]
        node_counts = self._node_counts[type_ids]
        return PrefixTreeBatch(
            ids=source.ids[nodes],
            depths=source.depths[nodes],
            tree_indices=tree_indices,
            ancestors=source.ancestors[nodes, : node_counts.max()],
            offsets=compute_offsets(node_counts),
            roots=roots,
            steps=steps,
        )


class _TreeBuilder:
    def __init__(self, start_id: int) -> None:
        self.start_id = start_id
        self.texts: list[int] = []
        self.nodes: dict[tuple[int, int, int], int] = {}
        """(tree, parent, id) to node. A root's parent is -1."""
        self.steps: list[tuple[int, int, int]] = []
        self.query_count = 0

    def add_query(self, query: Query) -> None:
        if self.texts[-1:] != [query.text]:
            self.texts.append(query.text)
        tree, node, input_id = len(self.texts) - 1, -1, self.start_id
        # The last id is predicted but never read, so it costs no node.
        for target_id in query.ids:
            node = self.nodes.setdefault((tree, node, input_id), len(self.nodes))
            self.steps.append((self.query_count, node, target_id))
            input_id = target_id
        self.query_count += 1

    def build_batch(self) -> PrefixTreeBatch:
        tree_indices, parents, ids = np.array(list(self.nodes), dtype=np.int64).T.copy()
        node_counts = np.bincount(tree_indices)
        offsets = compute_offsets(node_counts)
        ancestors = np.zeros((len(ids), node_counts.max()), dtype=np.bool_)
        nodes = above = np.arange(len(ids))
        while len(nodes):  # Each pass climbs one level from every node.
            ancestors[nodes, above - offsets[tree_indices[nodes]]] = True
            has_parent = parents[above] >= 0
            nodes, above = nodes[has_parent], parents[above[has_parent]]
        return PrefixTreeBatch(
            ids=ids,
            depths=ancestors.sum(axis=1, dtype=np.int64) - 1,
            tree_indices=tree_indices,
            ancestors=ancestors,
            offsets=offsets,
            roots=np.array(self.texts, dtype=np.int64)[:, None],
            steps=np.array(self.steps, dtype=np.int64),
        )
