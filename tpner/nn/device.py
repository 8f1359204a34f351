"""Where networks run, and in what precision."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from tpner.cpu import count_usable_cores
from tpner.errors import ConfigError
from tpner.inference.batching import BatchFunction, run_in_batches
from tpner.text.tokens import Tokens


def select_device(name: str) -> torch.device:
    """`auto` is a CUDA GPU if there is one, and otherwise the CPU.

    Under `accelerate launch`, each process takes the GPU of its rank.
    """
    _limit_threads()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ConfigError(f"Cannot use device {name!r}: {cause}. Try --device cpu.") from None


def get_training_precision(device: torch.device) -> str:
    """Return the fastest precision that `device` computes natively, as accelerate names it."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return "bf16" if native else "no"


def get_token_budget(device: torch.device) -> int:
    """Return the tokens in a prediction batch. A CPU is fastest when they stay in its caches."""
    return 512 if device.type == "cpu" else 16384


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    # A copy that does not block is safe without synchronization only towards CUDA.
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def run_on_device[Result](
    texts: Sequence[Tokens],
    function: BatchFunction[Result],
    device: torch.device,
    *,
    budget: int,
    full_precision: bool,
) -> list[Result]:
    """Run in batches with no gradients, halving any batch that exceeds the device's memory."""

    def run_within_memory(batch: Sequence[Tokens]) -> list[Result]:
        try:
            return function(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        # Outside the handler, the traceback no longer holds the failed batch's tensors.
        half = len(batch) // 2
        return run_within_memory(batch[:half]) + run_within_memory(batch[half:])

    half_precision = device.type == "cuda" and not full_precision
    with (
        report_out_of_memory("predicting one text"),
        torch.no_grad(),
        torch.autocast("cuda", torch.float16) if half_precision else nullcontext(),
    ):
        return run_in_batches(texts, run_within_memory, budget=budget)


@contextmanager
def report_out_of_memory(activity: str, remedy: str = "Free some") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise ConfigError(
            f"The GPU ran out of memory while {activity}. {remedy}, or use --device cpu."
        ) from None


@cache
def _limit_threads() -> None:
    """torch counts the host's cores, not a container's CPU quota."""
    torch.set_num_threads(min(torch.get_num_threads(), count_usable_cores()))
