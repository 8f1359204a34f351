"""What runs TP-NER's networks: ONNX Runtime or torch. All else is the same for both."""

import ctypes
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from tpner.inference.arrays import Array
from tpner.inference.batching import BatchFunction
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PrefixTreeBatch
from tpner.inference.subwords import SubwordBatch, SubwordTokenizer
from tpner.text.tokens import Tokens


class Encoding(NamedTuple):
    """The encoder's output, in the backend's own arrays."""

    batch: SubwordBatch
    states: Array
    """(subwords, hidden)"""
    projections: Array
    """(subwords, columns), the states times `HeadWeights.weight`, if heads were given."""


class Backend(Protocol):
    subwords: SubwordTokenizer
    node_budget: int
    """Prefix tree nodes that the decoder should read at once."""

    def map_batches[Result](
        self, texts: Sequence[Tokens], function: BatchFunction[Result]
    ) -> list[Result]:
        """Call `function` on batches that suit the device, and return the results in order."""

    def convert_heads(self, heads: HeadWeights) -> HeadWeights:
        """Move NumPy weights to where this backend computes."""

    def encode_texts(self, texts: Sequence[Tokens], heads: HeadWeights | None = None) -> Encoding:
        """Run the encoder."""

    def score_prompts(
        self, encoding: Encoding, trees: PrefixTreeBatch, heads: HeadWeights
    ) -> Array:
        """Return (queries,) log-likelihoods."""


def resolves_to_cpu(device: str) -> bool:
    """Resolve `auto` without importing torch, which takes seconds, unless a GPU may be usable."""
    if device == "auto" and _has_cuda_device() and find_spec("torch"):
        from tpner.nn.device import select_device

        return select_device(device).type == "cpu"
    return device in ("auto", "cpu")


def _has_cuda_device() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)
