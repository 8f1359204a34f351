"""BART's sublayers over unpadded rows. Only attention sees padding.

The stock forward passes pad every layer, and the decoder's ignores position ids.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from tpner.inference.arrays import Ints, index_groups
from tpner.nn.device import to_device

# cuDNN's kernel is left out, because it plans anew for every shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class AttentionLayout(NamedTuple):
    query_rows: Tensor
    """(sequences, queries)"""
    key_rows: Tensor
    """(sequences, keys)"""
    mask: Tensor
    """(sequences, 1, queries or 1, keys), true where a query may attend."""
    unpadded: Tensor
    """(rows,) the real queries, as indices into the flattened `query_rows`."""


def build_layout(
    offsets: Ints,
    device: torch.device,
    *,
    key_ranges: tuple[Ints, Ints] | None = None,
    row_mask: NDArray[np.bool_] | None = None,
) -> AttentionLayout:
    """Lay out the sequences of rows that start at `offsets` (sequences + 1,).

    Args:
        key_ranges: Each sequence's start and end among the keys. By default it attends to itself.
        row_mask: (rows, keys), true where a row may attend. By default, to every key.
    """
    query_rows, is_query = index_groups(offsets[:-1], offsets[1:])
    key_rows, is_key = index_groups(*key_ranges) if key_ranges else (query_rows, is_query)
    mask = is_key[:, None] if row_mask is None else row_mask[query_rows]
    arrays = query_rows, key_rows, mask[:, None], np.flatnonzero(is_query)
    return AttentionLayout(*(to_device(array, device) for array in arrays))


def embed_rows(stack: Any, ids: Ints, positions: Ints, addend: Tensor | float = 0.0) -> Tensor:
    """Return (rows, hidden), the input of the encoder's or decoder's first layer."""
    table = stack.embed_positions
    rows = stack.embed_tokens(to_device(ids, table.weight.device)) + addend
    rows = rows + table.weight[to_device(positions + table.offset, table.weight.device)]
    return nn.functional.dropout(stack.layernorm_embedding(rows), stack.dropout, stack.training)


def apply_attention(
    layer: Any, name: str, rows: Tensor, source: Tensor, layout: AttentionLayout
) -> Tensor:
    """Apply the attention sublayer `name` of `layer` to `rows`, with keys from `source`."""
    module = getattr(layer, name)

    def pad_heads(values: Tensor, indices: Tensor) -> Tensor:
        padded = values.index_select(0, indices.flatten())
        return padded.view(*indices.shape, module.num_heads, -1).transpose(1, 2)

    with sdpa_kernel(_KERNELS):
        attended = nn.functional.scaled_dot_product_attention(
            pad_heads(module.q_proj(rows), layout.query_rows),
            pad_heads(module.k_proj(source), layout.key_rows),
            pad_heads(module.v_proj(source), layout.key_rows),
            layout.mask,
            module.dropout if layer.training else 0.0,
        )
    attended = attended.transpose(1, 2).reshape(-1, rows.shape[1]).index_select(0, layout.unpadded)
    return _add_residual(layer, f"{name}_layer_norm", module.out_proj(attended), rows)


def apply_feed_forward(layer: Any, rows: Tensor) -> Tensor:
    wide = layer.activation_fn(layer.fc1(rows))
    wide = nn.functional.dropout(wide, layer.activation_dropout, layer.training)
    return _add_residual(layer, "final_layer_norm", layer.fc2(wide), rows)


def _add_residual(layer: Any, layer_norm: str, rows: Tensor, residual: Tensor) -> Tensor:
    rows = residual + nn.functional.dropout(rows, layer.dropout, layer.training)
    normalized: Tensor = getattr(layer, layer_norm)(rows)
    return normalized
