"""TP-NER's encoder, enumerator and decoder as the graphs that `OnnxBackend` runs.

They are written out, not traced, because they take unpadded rows and must not need torch. The
tests compare them with the torch modules.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tpner.config import read_json
from tpner.export.onnx_graph import BOOL, FLOAT, INT, Graph, Value, WeightFile
from tpner.inference.heads import read_arrays
from tpner.inference.span_arithmetic import PARTS
from tpner.inference.weights import (
    BART_CONFIG,
    BART_WEIGHTS,
    DECODER_GRAPH,
    ENCODER_GRAPH,
    GRAPH_DATA,
    POINTER_FILE,
)

ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
}
_POSITION_OFFSET = 2
"""BART's position table starts with two unused rows."""


def export_graphs(directory: Path, *, quantized: bool) -> None:
    """Write the graphs of the full-precision weights in `directory` beside them."""
    config = read_json(directory / BART_CONFIG)
    weights = read_arrays(directory / BART_WEIGHTS)
    with (directory / GRAPH_DATA).open("wb") as file:
        data = WeightFile(file)
        encoder = _Stack(Graph(weights, data, quantized=quantized), config, "encoder")
        (directory / ENCODER_GRAPH).write_bytes(_build_encoder(encoder))
        if config["decoder_layers"]:
            weights |= read_arrays(directory / POINTER_FILE)
            decoder = _Stack(Graph(weights, data, quantized=quantized), config, "decoder")
            (directory / DECODER_GRAPH).write_bytes(_build_decoder(decoder))


@dataclass(frozen=True)
class _Stack:
    """Adds the sublayers of BART's encoder or decoder to a graph."""

    graph: Graph
    config: dict[str, Any]
    name: str

    def list_layers(self) -> list[str]:
        return [f"model.{self.name}.layers.{i}" for i in range(self.config[f"{self.name}_layers"])]

    def add_embeddings(self, *addends: Value) -> Value:
        graph, prefix = self.graph, f"model.{self.name}"
        rows = graph.add_lookup("model.shared", graph.add_input("ids", INT, 1))
        if self.config["scale_embedding"]:
            rows = graph.add_node("Mul", rows, self.config["d_model"] ** 0.5)
        positions = graph.add_node("Add", graph.add_input("positions", INT, 1), _POSITION_OFFSET)
        for addend in addends:
            rows = graph.add_node("Add", rows, addend)
        embedded = graph.add_lookup(f"{prefix}.embed_positions", positions)
        return self._add_residual(rows, embedded, f"{prefix}.layernorm_embedding")

    def add_attention(
        self, module: str, rows: Value, source: Value, groups: Value, mask: Value = ""
    ) -> Value:
        query, key, value, output = (f"{module}.{name}_proj" for name in ("q", "k", "v", "out"))
        if source == rows:
            inputs = self.graph.add_linear(rows, query, key, value)
        else:
            inputs = self.graph.add_linear(rows, query) + self.graph.add_linear(source, key, value)
        heads, size = self.config[f"{self.name}_attention_heads"], self.config["d_model"]
        attended = self.graph.add_attention(inputs, groups, heads=heads, size=size, mask=mask)
        (projected,) = self.graph.add_linear(attended, output)
        return self._add_residual(projected, rows, f"{module}_layer_norm")

    def add_feed_forward(self, layer: str, rows: Value) -> Value:
        operator, attributes = ACTIVATIONS[self.config["activation_function"]]
        (wide,) = self.graph.add_linear(rows, f"{layer}.fc1")
        activated = self.graph.add_node(operator, wide, **attributes)
        (projected,) = self.graph.add_linear(activated, f"{layer}.fc2")
        return self._add_residual(projected, rows, f"{layer}.final_layer_norm")

    def _add_residual(self, rows: Value, residual: Value, layer_norm: str) -> Value:
        total = self.graph.add_node("Add", rows, residual)
        epsilon = self.config.get("layer_norm_eps", 1e-5)
        return self.graph.add_layer_norm(total, layer_norm, epsilon=epsilon)


def _build_encoder(stack: _Stack) -> bytes:
    graph, groups = stack.graph, stack.graph.add_input("groups", INT, 2)
    rows = stack.add_embeddings()
    for layer in stack.list_layers():
        rows = stack.add_attention(f"{layer}.self_attn", rows, rows, groups)
        rows = stack.add_feed_forward(layer, rows)
    projections = graph.add_node("Gemm", rows, graph.add_input("head_weight", FLOAT, 2), transB=1)
    return graph.serialize(rows, projections)


def _build_decoder(stack: _Stack) -> bytes:
    graph, node, add_input = stack.graph, stack.graph.add_node, stack.graph.add_input
    spans = node("Sub", add_input("spans", FLOAT, 2), np.tile(graph.weights["center"], PARTS))
    pointers = node("Add", *graph.add_linear(spans, "projection"), add_input("context", FLOAT, 2))
    rows = stack.add_embeddings(node("Gather", pointers, add_input("tree_indices", INT, 1)))
    encoder_states, ancestors = (
        add_input("encoder_states", FLOAT, 2),
        add_input("ancestors", BOOL, 2),
    )
    self_groups, cross_groups = add_input("self_groups", INT, 2), add_input("cross_groups", INT, 2)
    for layer in stack.list_layers():
        rows = stack.add_attention(f"{layer}.self_attn", rows, rows, self_groups, ancestors)
        rows = stack.add_attention(f"{layer}.encoder_attn", rows, encoder_states, cross_groups)
        rows = stack.add_feed_forward(layer, rows)
    embeddings = graph.add_lookup("model.shared", add_input("output_ids", INT, 1))
    output_rows = node("Add", embeddings, add_input("output_delta", FLOAT, 2))
    return graph.serialize(node("LogSoftmax", node("Gemm", rows, output_rows, transB=1)))
