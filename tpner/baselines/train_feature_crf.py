"""Training the feature CRF: maximum likelihood with L1 and L2 penalties.

A (feature, tag) pair or a transition has a weight only if it occurs in the training data. That
keeps the cost of a token linear in the number of types, where crfsuite's is quadratic.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tpner.baselines.feature_crf import BATCH_EMISSIONS, FeatureCrf, encode_features
from tpner.baselines.lattice import Lattice
from tpner.baselines.owlqn import minimize_with_l1
from tpner.baselines.settings import FeatureCrfSettings
from tpner.baselines.tags import OUTSIDE, TagSet
from tpner.baselines.transitions import Transitions
from tpner.inference.arrays import Floats, Ints
from tpner.inference.batching import batch_by_length
from tpner.inference.subwords import pad_rows
from tpner.progress import create_progress_bar
from tpner.text.examples import Example
from tpner.training.augmentation import augment_examples, collect_mentions
from tpner.training.inputs import TrainingInputs

_UNSEEN_TAG_SCORE = -100.0
"""The score of a transition to a tag that does not occur in the training data."""


class _Batch(NamedTuple):
    lengths: list[int]
    features: csr_array
    """(texts * padded length, features of this batch)"""
    parameter_ids: Ints
    """The state weights of these features."""
    weight_indices: Ints
    """Their indices in a flattened (features of this batch, tags) matrix."""


class CrfObjective:
    """The negative log-likelihood plus `l2 * |parameters|²`. State weights precede transitions."""

    def __init__(
        self, examples: Sequence[Example], tags: TagSet, settings: FeatureCrfSettings
    ) -> None:
        self._tags, self._settings = tags, settings
        feature_ids: defaultdict[str, int] = defaultdict(count().__next__)
        transition_counts = np.zeros(tags.allowed.shape)
        encoded, gold_features, gold_tags = [], [], []
        texts = [example.tokens for example in examples]
        for indices in batch_by_length(texts, budget=BATCH_EMISSIONS // len(tags)):
            batch = [texts[index] for index in indices]
            features = encode_features(batch, feature_ids.__getitem__, words=settings.word_features)
            encoded.append((list(map(len, batch)), features))
            paths = [[tags.border, *tags.encode(examples[i]), tags.border] for i in indices]
            gold = pad_rows(paths, tags.border)
            np.add.at(transition_counts, (gold[:, :-1], gold[:, 1:]), 1)
            gold_features.append(features.indices)
            gold_tags.append(gold[:, 1:-1].ravel().repeat(np.diff(features.indptr)))
        self._feature_names = list(feature_ids)

        coordinates = np.concatenate(gold_features), np.concatenate(gold_tags)
        shape = len(feature_ids), len(tags)
        self._state_counts = csr_array((np.ones(len(coordinates[0])), coordinates), shape=shape)
        self._batches = [self._create_batch(*batch) for batch in encoded]

        self._is_seen = transition_counts.any(axis=0)
        self._pairs = self._select_transitions(transition_counts)
        self._gold_counts = np.concatenate(
            [self._state_counts.data, transition_counts[self._pairs]]
        )
        self.parameter_count = len(self._gold_counts)

    def compute_loss(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient, the expected counts minus the gold counts."""
        l2, tag_count = self._settings.l2, len(self._tags)
        loss = float(parameters @ (l2 * parameters - self._gold_counts))
        gradient = 2 * l2 * parameters - self._gold_counts
        transitions = Transitions(self._build_transition_scores(parameters), self._tags)
        for lengths, features, parameter_ids, weight_indices in self._batches:
            weights = np.zeros((features.shape[1], tag_count))
            weights.ravel()[weight_indices] = parameters[parameter_ids]
            emissions = (features @ weights).reshape(len(lengths), -1, tag_count)
            lattice = Lattice(emissions, lengths, transitions, self._tags)
            expected = lattice.compute_expectations(self._pairs)
            loss += expected.log_partition.sum()
            state_counts = features.T @ expected.tags.reshape(-1, tag_count)
            gradient[parameter_ids] += state_counts.ravel()[weight_indices]
            gradient[self._state_counts.nnz :] += expected.transitions
        return loss, gradient

    def build_recognizer(self, parameters: Floats) -> FeatureCrf:
        """Features whose weights are all zero are dropped."""
        weights = self._state_counts.copy()
        weights.data = parameters[: weights.nnz].copy()
        weights.eliminate_zeros()
        kept = np.flatnonzero(np.diff(weights.indptr)).tolist() or [0]
        return FeatureCrf(
            settings=self._settings,
            tags=self._tags,
            feature_ids={self._feature_names[old]: new for new, old in enumerate(kept)},
            weights=weights[kept],
            transition_scores=self._build_transition_scores(parameters),
        )

    def _create_batch(self, lengths: list[int], features: csr_array) -> _Batch:
        """Renumber the features, so that the batch's weights fit in a small dense matrix."""
        feature_ids, columns = np.unique(features.indices, return_inverse=True)
        arrays = features.data, columns.astype(np.int32), features.indptr
        starts = self._state_counts.indptr[feature_ids]
        sizes = self._state_counts.indptr[feature_ids + 1] - starts
        parameter_ids = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
        rows = np.arange(len(feature_ids)).repeat(sizes)
        return _Batch(
            lengths,
            csr_array(arrays, shape=(features.shape[0], len(feature_ids))),
            parameter_ids,
            rows * len(self._tags) + self._state_counts.indices[parameter_ids],
        )

    def _select_transitions(self, counts: Floats) -> tuple[Ints, Ints]:
        """Return every allowed transition but those between entities that were never adjacent."""
        tags = self._tags
        starts_entity = ~tags.continues
        starts_entity[[OUTSIDE, tags.border]] = False
        is_selected = (counts > 0) | ~np.outer(tags.ends_entity, starts_entity)
        is_selected &= tags.allowed & np.outer(self._is_seen, self._is_seen)
        is_selected[tags.border, tags.border] = False
        sources, targets = np.nonzero(is_selected)
        return sources, targets

    def _build_transition_scores(self, parameters: Floats) -> Floats:
        scores = np.tile(np.where(self._is_seen, 0.0, _UNSEEN_TAG_SCORE), (len(self._is_seen), 1))
        scores[self._pairs] = parameters[self._state_counts.nnz :]
        return scores


def fit(inputs: TrainingInputs, settings: FeatureCrfSettings) -> FeatureCrf:
    examples, rng = list(inputs.examples), Random(inputs.seed)
    mentions = collect_mentions(inputs.examples, inputs.schema)
    augments = settings.swap_rate or settings.crop_rate
    while augments and len(examples) + len(inputs.examples) <= settings.min_texts:
        examples += augment_examples(inputs.examples, mentions, settings, inputs.window_size, rng)
    with create_progress_bar(shown=inputs.progress) as bar:
        task = bar.add_task("Training", total=settings.iterations)
        objective = CrfObjective(examples, TagSet(inputs.schema.labels, settings.scheme), settings)
        parameters = minimize_with_l1(
            objective.compute_loss,
            objective.parameter_count,
            l1=settings.l1,
            max_iterations=settings.iterations,
            on_iteration=lambda: bar.advance(task),
        )
    recognizer = objective.build_recognizer(parameters)
    inputs.on_epoch_end(recognizer)
    return recognizer
