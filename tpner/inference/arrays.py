"""Helpers for code that runs on NumPy arrays and on torch tensors alike."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = Any
"""A NumPy array or a torch tensor."""
type Ints = NDArray[np.int64]
type Floats = NDArray[np.float64]


def get_namespace(array: Array) -> Any:
    """Return the module that `array` belongs to: numpy or torch."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def to_numpy(array: Array) -> NDArray[Any]:
    """Copy a tensor to the host. A NumPy array is returned as it is."""
    return array if isinstance(array, np.ndarray) else np.asarray(array.detach().cpu().numpy())


def convert_like(values: NDArray[Any], reference: Array) -> Array:
    """Put `values` in the library and on the device of `reference`, and floats in its dtype."""
    dtype = reference.dtype if values.dtype.kind == "f" else None
    if isinstance(reference, np.ndarray):
        return np.asarray(values, dtype)
    tensor = get_namespace(reference).as_tensor(values, dtype=dtype)
    return tensor.to(reference.device, non_blocking=reference.is_cuda)


def compute_offsets(sizes: Ints) -> Ints:
    """Return (len(sizes) + 1,) the start index of each group, and the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def index_groups(starts: Ints, ends: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """Return the indices `starts[i]:ends[i]` as zero-padded rows, and a mask of the real ones."""
    indices = starts[:, None] + np.arange((ends - starts).max())
    mask = indices < ends[:, None]
    return indices * mask, mask
