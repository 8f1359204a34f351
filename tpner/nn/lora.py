"""Low-rank adaptation (Hu et al. 2022): train a small change to each weight matrix, then add it.

With few labels it scores as well as changing every weight. A step costs about half as much, since
the matrices need no gradient, no optimizer state and no conversion to half precision.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.bart.modeling_bart import BartAttention

from tpner.nn.device import get_training_precision
from tpner.settings import NetworkSettings


class LoraLinear(nn.Module):
    """A frozen linear layer, held in `dtype`, plus a trained one of low rank.

    Outside training, the latter is multiplied by `scale`.
    """

    def __init__(self, linear: nn.Linear, *, rank: int, dtype: torch.dtype, scale: float) -> None:
        super().__init__()
        self.original = linear.state_dict()
        self.weight, self.bias = linear.weight.detach().to(dtype), linear.bias.detach().to(dtype)
        self.rank, self.scale = rank, scale
        # Attention is slow in half precision on a CPU, where only the wide layer's result keeps it.
        keeps_dtype = self.weight.is_cuda or linear.out_features > linear.in_features
        self.result_dtype = dtype if keeps_dtype else torch.float32
        if rank:
            bound = linear.in_features**-0.5
            self.down = nn.Parameter(linear.weight.new_empty(rank, linear.in_features))
            self.up = nn.Parameter(linear.weight.new_zeros(linear.out_features, rank))
            nn.init.uniform_(self.down, -bound, bound)

    def forward(self, rows: Tensor) -> Tensor:
        """Map (rows, inputs) to (rows, outputs)."""
        rows = rows.to(self.weight.dtype)
        result: Tensor = nn.functional.linear(rows, self.weight, self.bias)
        if self.rank:
            scale = 1.0 if self.training else self.scale
            result = result.addmm(rows @ self.down.to(rows).T, self.up.to(rows).T, alpha=scale)
        return result.to(self.result_dtype)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Save the state of the equivalent plain layer."""
        change = self.scale * (self.up @ self.down).detach() if self.rank else 0.0
        destination[f"{prefix}weight"] = self.original["weight"] + change
        destination[f"{prefix}bias"] = self.original["bias"]


@contextmanager
def attach_adapters(
    layers: Sequence[nn.Module], settings: NetworkSettings, scale: float = 1.0
) -> Iterator[None]:
    """Make adapters the only trainable weights of `layers`, and merge them, scaled, on exit.

    Frozen layers get none. With an `adapter_rank` of 0 nothing happens.
    """
    replacements = []
    for layer in layers if settings.adapter_rank else ():
        weight = next(layer.parameters())
        rank = settings.adapter_rank if weight.requires_grad else 0
        is_half = settings.precision == "auto" and get_training_precision(weight.device) == "bf16"
        layer.requires_grad_(False)
        for name, module in list(layer.named_modules()):
            if isinstance(module, nn.Linear):
                dtype = torch.bfloat16 if is_half else torch.float32
                adapter = LoraLinear(module, rank=rank, dtype=dtype, scale=scale)
                layer.set_submodule(name, adapter)
                replacements.append((layer, name, module, adapter))
            elif isinstance(module, BartAttention):
                module.dropout = 0.0  # It rules out the fused kernel, and adapters do without.
    yield
    for layer, name, linear, adapter in replacements:
        linear.load_state_dict(adapter.state_dict())
        layer.set_submodule(name, linear)
