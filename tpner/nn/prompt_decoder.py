"""BART's decoder over prefix trees: the log-likelihood of prompts (equations 1-4 of the paper)."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tpner.inference.backend import Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PrefixTreeBatch
from tpner.inference.span_arithmetic import PARTS, pool_spans
from tpner.inference.weights import POINTER_FILE
from tpner.nn.backbone import Bart
from tpner.nn.device import to_device
from tpner.nn.layers import apply_attention, apply_feed_forward, build_layout, embed_rows

_VOCABULARY_BLOCK = 4096


class Pointer(nn.Module):
    """Fills the span slot with a projection of the span's first, last and mean states."""

    center: Tensor
    """The mean token state. Unless it is subtracted, it outweighs the prompt's own embeddings."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(hidden_size))
        self.projection = nn.Linear(PARTS * hidden_size, hidden_size)
        # The result is added to token embeddings, which are far smaller than encoder states.
        nn.init.normal_(self.projection.weight, std=5e-4)
        nn.init.zeros_(self.projection.bias)

    def forward(self, pooled: Tensor) -> Tensor:
        """Map (spans, PARTS, hidden) to (spans, hidden)."""
        pointers: Tensor = self.projection((pooled - self.center).flatten(1))
        return pointers


class SpanDecoder(nn.Module):
    """Is pointed at a span and a type. Its softmax covers only the ids that prompts use."""

    def __init__(self, bart: Bart) -> None:
        super().__init__()
        self.decoder: Any = bart.model.decoder
        self.pointer = Pointer(bart.model.shared.embedding_dim)

    def forward(self, encoding: Encoding, trees: PrefixTreeBatch, heads: HeadWeights) -> Tensor:
        """Return (queries,) log-likelihoods."""
        device, first_indices = encoding.states.device, encoding.batch.first_subword_indices
        pointers = self.pointer(pool_spans(encoding.states, first_indices, trees.roots[:, :3]))
        pointers = pointers + heads.context[to_device(trees.roots[:, 3].copy(), device)]
        addend = pointers.index_select(0, to_device(trees.tree_indices, device))
        states = _decode_trees(self.decoder, encoding, trees, addend)
        query, node, target_ids = to_device(trees.steps.T.copy(), device)
        output_rows = self.decoder.embed_tokens.weight[heads.output_ids] + heads.output_delta
        # Half precision can round close prompts into a tie.
        log_probabilities = (states @ output_rows.T).float().log_softmax(dim=-1)
        chosen: Tensor = log_probabilities[node, torch.searchsorted(heads.output_ids, target_ids)]
        return chosen.new_zeros(trees.query_count).index_add(0, query, chosen)

    def save_pointer(self, directory: Path) -> None:
        if self.decoder.layers:
            save_file(self.pointer.state_dict(), directory / POINTER_FILE)

    def load_pointer(self, directory: Path) -> None:
        if self.decoder.layers:
            self.pointer.load_state_dict(load_file(directory / POINTER_FILE))


class GenerativeDecoder(nn.Module):
    """Generates the span as part of the prompt, over BART's whole vocabulary."""

    def __init__(self, bart: Bart) -> None:
        super().__init__()
        self.bart = bart

    def forward(self, encoding: Encoding, trees: PrefixTreeBatch, _: None = None) -> Tensor:
        """Return (queries,) log-likelihoods."""
        states = _decode_trees(self.bart.model.decoder, encoding, trees)
        query, node, target_ids = to_device(trees.steps.T.copy(), states.device)
        weight, bias = self.bart.lm_head.weight, self.bart.get_buffer("final_logits_bias")[0]
        # One block of the vocabulary at a time, so that the logits stay in the CPU's cache.
        blocks = zip(weight.split(_VOCABULARY_BLOCK), bias.split(_VOCABULARY_BLOCK), strict=True)
        totals = [nn.functional.linear(states, *block).float().logsumexp(-1) for block in blocks]
        logits = (states[node].float() * weight[target_ids]).sum(dim=-1) + bias[target_ids]
        chosen: Tensor = logits - torch.stack(totals).logsumexp(dim=0)[node]
        return chosen.new_zeros(trees.query_count).index_add(0, query, chosen)


def _decode_trees(
    decoder: Any, encoding: Encoding, trees: PrefixTreeBatch, addend: Tensor | float = 0.0
) -> Tensor:
    """Return (nodes, hidden). A node attends to its ancestors and to its own text."""
    rows = embed_rows(decoder, trees.ids, trees.depths, addend)
    offsets, texts = encoding.batch.offsets, trees.roots[:, 0]
    first, last = int(offsets[texts.min()]), int(offsets[texts.max() + 1])
    source, key_ranges = encoding.states[first:last], (offsets[texts], offsets[texts + 1])
    key_ranges = key_ranges[0] - first, key_ranges[1] - first
    self_layout = build_layout(trees.offsets, rows.device, row_mask=trees.ancestors)
    cross_layout = build_layout(trees.offsets, rows.device, key_ranges=key_ranges)
    for layer in decoder.layers:
        rows = apply_attention(layer, "self_attn", rows, rows, self_layout)
        rows = apply_attention(layer, "encoder_attn", rows, source, cross_layout)
        rows = apply_feed_forward(layer, rows)
    return rows
