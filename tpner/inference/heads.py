"""The weights that depend on a schema's types. They are inputs of the networks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from tpner.inference.arrays import Array, to_numpy
from tpner.inference.span_arithmetic import PARTS

HEADS_FILE = "heads.safetensors"


class HeadWeights(NamedTuple):
    """Depth 0 holds the outermost spans, and depth 1, if there is one, the innermost."""

    weight: Array
    """(types, depths, PARTS, hidden), the enumerator's."""
    bias: Array
    """(types, depths, PARTS)"""
    context: Array
    """(types, hidden), added to the decoder's inputs."""
    prompt_offset: Array
    """(types,), the log-likelihood at which a type's prompts stop raising a span's score."""
    width_bias: Array
    """(widths,)"""
    output_ids: Array
    """(vocabulary,) in ascending order: the ids that the decoder's softmax covers."""
    output_delta: Array
    """(vocabulary, hidden), added to their embeddings in the decoder's output layer."""
    word_feature_bias: Array | None = None
    """(types, features, PARTS). Only a model migrated from format 1 can have it."""

    @classmethod
    def create_empty(cls, hidden_size: int, width_bias: Array) -> Self:
        return cls(
            weight=np.zeros((0, 1, PARTS, hidden_size), np.float32),
            bias=np.zeros((0, 1, PARTS), np.float32),
            context=np.zeros((0, hidden_size), np.float32),
            prompt_offset=np.zeros(0, np.float32),
            width_bias=width_bias,
            output_ids=np.zeros(0, np.int64),
            output_delta=np.zeros((0, hidden_size), np.float32),
        )

    def map_arrays(self, function: Callable[[Array], Array]) -> Self:
        return type(self)(*(None if array is None else function(array) for array in self))

    def select_types(self, rows: Sequence[int], *, depth_count: int) -> Self:
        """Copy these types' rows, where -1 gives zeros. A new depth copies the last."""

        def take_rows(array: Array) -> Array:
            return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[rows]

        depths = np.minimum(np.arange(depth_count), self.weight.shape[1] - 1)
        features = self.word_feature_bias
        return self._replace(
            weight=take_rows(self.weight).take(depths, axis=1),
            bias=take_rows(self.bias).take(depths, axis=1),
            context=take_rows(self.context),
            prompt_offset=take_rows(self.prompt_offset),
            word_feature_bias=None if features is None else take_rows(features),
        )

    def extend_vocabulary(self, ids: Sequence[int]) -> Self:
        """Add `ids` to the decoder's softmax, with their embeddings as output rows."""
        output_ids = np.array(sorted({*self.output_ids.tolist(), *ids}), np.int64)
        delta = np.zeros((len(output_ids), self.output_delta.shape[1]), np.float32)
        delta[np.searchsorted(output_ids, self.output_ids)] = self.output_delta
        return self._replace(output_ids=output_ids, output_delta=delta)

    def save(self, directory: Path) -> None:
        arrays = self.map_arrays(lambda array: np.ascontiguousarray(to_numpy(array)))._asdict()
        save_file({k: v for k, v in arrays.items() if v is not None}, directory / HEADS_FILE)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(**read_arrays(directory / HEADS_FILE))


def read_arrays(path: Path) -> dict[str, NDArray[np.float32]]:
    """Read a safetensors file, with half precision widened to float32."""
    return {
        name: array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in load_file(path).items()
    }
