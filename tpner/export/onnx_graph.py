"""Writing ONNX graphs of Transformer layers, over unpadded rows and with 8-bit weights."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
_OPSETS = {"": 23, "com.microsoft": 1}
_IR_VERSION = 11
_MIN_EXTERNAL_BYTES = _ALIGNMENT = 4096

type Value = str
"""The name of a tensor in a graph."""
type StateDict = Mapping[str, NDArray[Any]]


class WeightFile:
    """The external data of several graphs. A tensor with a key is written once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[str | None, int] = {}

    def add_tensor(self, name: Value, array: NDArray[Any], key: str | None) -> TensorProto:
        if array.nbytes < _MIN_EXTERNAL_BYTES:
            return numpy_helper.from_array(array, name)
        if key is None or key not in self._offsets:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            self._offsets[key] = self._file.tell()
            self._file.write(array.tobytes())
        data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(
            name=name, data_type=data_type, dims=array.shape, data_location=TensorProto.EXTERNAL
        )
        location = {"location": Path(self._file.name).name, "offset": self._offsets[key]}
        for field, value in (location | {"length": array.nbytes}).items():
            tensor.external_data.add(key=field, value=str(value))
        return tensor


class Graph:
    """Each method adds nodes and returns their result. Rows are (rows, features) throughout.

    Layers and tables are named by their keys in `weights`.
    """

    def __init__(
        self,
        weights: StateDict,
        data: WeightFile,
        *,
        quantized: bool,
        counter: Iterator[int] | None = None,
    ) -> None:
        self.weights, self._data, self._quantized = weights, data, quantized
        self._counter = counter or count()
        self._nodes: list[NodeProto] = []
        self._inputs: list[Any] = []
        self._constants: list[TensorProto] = []
        self._tables: dict[str, Value] = {}

    def add_input(self, name: str, data_type: int, rank: int) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, data_type, [None] * rank))
        return name

    def add_node(self, operator: str, *arguments: Any, **attributes: Any) -> Value:
        """Arguments that are not `Value`s become constants."""
        inputs = [a if isinstance(a, str) else self._add_constant(a) for a in arguments]
        output = self._create_name()
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_lookup(self, table: str, indices: Value) -> Value:
        if table not in self._tables:
            rows = self.weights[f"{table}.weight"]
            stored = rows.astype(np.float16) if self._quantized else rows
            self._tables[table] = self._add_constant(stored, key=table)
        return self.add_node(
            "Cast", self.add_node("Gather", self._tables[table], indices), to=FLOAT
        )

    def add_linear(self, rows: Value, *layers: str) -> list[Value]:
        """Apply each of `layers` to the same rows."""
        node = self.add_node
        parameters = [(self.weights[f"{x}.weight"], self.weights[f"{x}.bias"]) for x in layers]
        if not self._quantized:
            return [node("Add", node("MatMul", rows, w.T), bias) for w, bias in parameters]
        # One scale a row. ONNX Runtime's own quantization has one for the whole batch, which
        # makes a text's scores depend on its neighbours.
        peak = node("ReduceMax", node("Abs", rows), [1])
        row_scale = node("Max", node("Mul", peak, 1 / 127), 1e-12)
        zero_point = np.uint8(128)
        levels = node("QuantizeLinear", node("Div", rows, row_scale), 1.0, zero_point)
        results = []
        for weight, bias in parameters:
            weight_levels, scales = quantize_weight(weight)
            arguments = levels, weight_levels.T, 1.0, scales, zero_point
            product = node("MatMulIntegerToFloat", *arguments, domain="com.microsoft")
            results.append(node("Add", node("Mul", product, row_scale), bias))
        return results

    def add_layer_norm(self, rows: Value, layer: str, *, epsilon: float) -> Value:
        weight, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        return self.add_node("LayerNormalization", rows, weight, bias, epsilon=epsilon)

    def add_attention(
        self, inputs: Sequence[Value], groups: Value, *, heads: int, size: int, mask: Value = ""
    ) -> Value:
        """Attend within each sequence, in a loop over groups of sequences of one length.

        Args:
            inputs: The rows of queries, keys and values, each of `size` features.
            groups: (groups, 5) the start and end row of the queries, the same of the keys, and the
                number of sequences.
            mask: (query rows, most keys of a group), true where a query may attend.
        """
        body = Graph(self.weights, self._data, quantized=False, counter=self._counter)
        node = body.add_node
        iteration = body.add_input(self._create_name(), INT, 0)
        condition = body.add_input(self._create_name(), BOOL, 0)
        results = self._create_name()
        body._inputs.append(helper.make_tensor_sequence_value_info(results, FLOAT, None))
        group = node("Gather", groups, iteration)
        shape = node("Concat", node("Gather", group, [4]), [-1, size], axis=0)
        queries, keys = ([node("Gather", group, [i]) for i in pair] for pair in [(0, 1), (2, 3)])
        arguments = [
            node("Reshape", node("Slice", rows, *bounds), shape)
            for rows, bounds in zip(inputs, [queries, keys, keys], strict=True)
        ]
        if mask:
            key_count = node("Sub", *keys[::-1])
            arguments.append(node("Slice", node("Slice", mask, *queries), [0], key_count, [1]))
        attended = node("Attention", *arguments, q_num_heads=heads, kv_num_heads=heads)
        extended = node("SequenceInsert", results, node("Reshape", attended, [-1, size]))
        outputs = [
            helper.make_tensor_value_info(node("Identity", condition), BOOL, []),
            helper.make_tensor_sequence_value_info(extended, FLOAT, None),
        ]
        group_count = self.add_node("Gather", self.add_node("Shape", groups), 0)
        empty = self.add_node("SequenceEmpty")
        sequence = self.add_node("Loop", group_count, True, empty, body=body._build_proto(outputs))
        return self.add_node("ConcatFromSequence", sequence, axis=0)

    def serialize(self, *outputs: Value) -> bytes:
        graph = self._build_proto([helper.make_tensor_value_info(x, FLOAT, None) for x in outputs])
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add_constant(self, value: Any, key: str | None = None) -> Value:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(self._data.add_tensor(name := self._create_name(), array, key))
        return name

    def _build_proto(self, outputs: list[Any]) -> GraphProto:
        name = self._create_name()
        return helper.make_graph(self._nodes, name, self._inputs, outputs, self._constants)

    def _create_name(self) -> Value:
        return f"v{next(self._counter)}"


def quantize_weight(weight: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return 8-bit levels for `weight` (outputs, inputs), and each output's scale (outputs,).

    CPUs without VNNI add neighbouring products in 16 bits, which saturates if two neighbouring
    levels sum to over 128. The scale rules that out, so a model gives the same results on them.
    """
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    peak = np.maximum(np.abs(pair_sums).max(axis=1), np.abs(weight).max(axis=1))
    scale = (peak / 127).clip(min=1e-12)
    return np.rint(weight / scale[:, None]).astype(np.int8), scale
