"""A linear CRF on feature templates. It decodes and scores as the neural taggers do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array

from tpner.baselines.features import extract_features
from tpner.baselines.lattice import Lattice
from tpner.baselines.settings import FeatureCrfSettings
from tpner.baselines.tags import TagSet
from tpner.baselines.transitions import Transitions
from tpner.config import read_json, write_json
from tpner.inference.arrays import Floats
from tpner.inference.batching import run_in_batches
from tpner.inference.recognizer import LoadRequest
from tpner.text.spans import Span
from tpner.text.tokens import Tokens

BATCH_EMISSIONS = 1 << 18
"""Tokens times tags in a batch, so that memory does not grow with the number of types."""


@dataclass(frozen=True, kw_only=True)
class FeatureCrf:
    settings: FeatureCrfSettings
    tags: TagSet
    feature_ids: dict[str, int]
    """Each feature's row of `weights`."""
    weights: csr_array
    """(features, tags)"""
    transition_scores: Floats
    """(tags + 1, tags + 1)"""

    def predict_spans(self, texts: Sequence[Tokens], min_score: float) -> list[list[Span]]:
        return run_in_batches(texts, self._decode_batch, budget=BATCH_EMISSIONS // len(self.tags))

    def save(self, model_directory: Path) -> None:
        weights = self.weights.tocoo()
        arrays = {
            "weights.values": weights.data,
            "weights.coordinates": np.stack(weights.coords),
            "transitions": self.transition_scores,
        }
        save_file(arrays, model_directory / "crf.safetensors")
        metadata = {"labels": self.tags.labels, "rows": self.feature_ids}
        write_json(model_directory / "crf.json", metadata)

    @classmethod
    def load(cls, model_directory: Path, settings: FeatureCrfSettings) -> Self:
        metadata = read_json(model_directory / "crf.json")
        arrays = load_file(model_directory / "crf.safetensors")
        tags = TagSet(metadata["labels"], settings.scheme)
        if "weights" in arrays:  # Format 1 stored a dense matrix.
            weights = csr_array(arrays["weights"])
        else:
            entries = arrays["weights.values"], tuple(arrays["weights.coordinates"])
            row_count = max(metadata["rows"].values(), default=0) + 1
            weights = csr_array(entries, shape=(row_count, len(tags)))
        return cls(
            settings=settings,
            tags=tags,
            feature_ids=metadata["rows"],
            weights=weights,
            transition_scores=arrays["transitions"],
        )

    @cached_property
    def _transitions(self) -> Transitions:
        return Transitions(self.transition_scores, self.tags)

    def _decode_batch(self, texts: Sequence[Tokens]) -> list[list[Span]]:
        features = encode_features(texts, self.feature_ids.get, words=self.settings.word_features)
        features.resize(features.shape[0], self.weights.shape[0])
        emissions = (features @ self.weights).toarray().reshape(len(texts), -1, len(self.tags))
        lengths = list(map(len, texts))
        return Lattice(emissions, lengths, self._transitions, self.tags).decode_spans()


def encode_features(
    texts: Sequence[Tokens], get_feature_id: Callable[[str], int | None], *, words: bool
) -> csr_array:
    """Return indicators (texts * padded length, highest id + 1). Padding rows are empty."""
    padded_length = max(map(len, texts))
    feature_ids: list[int] = []
    row_offsets = [0]
    for tokens in texts:
        for names in extract_features(tokens, words=words):
            feature_ids += [index for index in map(get_feature_id, names) if index is not None]
            row_offsets.append(len(feature_ids))
        row_offsets += [len(feature_ids)] * (padded_length - len(tokens))
    arrays = np.ones(len(feature_ids)), np.array(feature_ids, np.int32), np.int32(row_offsets)
    return csr_array(arrays, shape=(len(row_offsets) - 1, max(feature_ids, default=0) + 1))


def load_recognizer(request: LoadRequest, settings: FeatureCrfSettings) -> FeatureCrf:
    return FeatureCrf.load(request.directory, settings)
