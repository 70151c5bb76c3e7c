"""Writing an ONNX graph as expressions, and running one on the CPU."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_OPSET, _IR_VERSION = 20, 9  # ONNX Runtime has read these since 1.17
_LARGE_BYTES = 4096


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor in a graph. An operand may be a NumPy array or a number too."""

    graph: "Graph"
    name: str

    def op(self, operator: str, *operands: Any, **attributes: Any) -> "Value":
        return self.graph.op(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def floats(self) -> "Value":
        return self.op("Cast", to=onnx.TensorProto.FLOAT)

    def rows_of(self, table: np.ndarray) -> "Value":
        """`table[self]`."""
        return self.graph.op("Gather", table, self)

    def column(self) -> "Value":
        """`self[..., None]`."""
        return self.op("Unsqueeze", [-1])


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._arrays: dict[str, np.ndarray] = {}

    def tokens(self, name: str) -> Value:
        """An input of whole numbers, texts × tokens."""
        kind = helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["texts", "tokens"])
        self._inputs.append(kind)
        return Value(self, name)

    def op(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        name = f"{operator}_{len(self._nodes)}"
        inputs = list(map(self._name_of, operands))
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Value(self, name)

    def model(self, name: str, output: Value, width: int) -> onnx.ModelProto:
        """With its weights inside, and one output of texts × `width`."""
        return self._model(name, output, width, {})

    def session(self, output: Value, width: int, threads: int) -> onnxruntime.InferenceSession:
        """The weights stay outside the model's bytes, which may not pass 2 GB."""
        large = {name: own for name, own in self._arrays.items() if own.nbytes > _LARGE_BYTES}
        model = self._model("output", output, width, large)
        return start_session(model.SerializeToString(), threads, large)

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand, order="C")
        name = f"constant_{len(self._arrays)}"
        self._arrays[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def _model(
        self, name: str, output: Value, width: int, outside: Mapping[str, np.ndarray]
    ) -> onnx.ModelProto:
        tensors = [
            _placeholder(own, array) if own in outside else numpy_helper.from_array(array, own)
            for own, array in self._arrays.items()
        ]
        nodes = [*self._nodes, helper.make_node("Identity", [output.name], [name])]
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["texts", width])
        domains = {node.domain for node in nodes}
        return helper.make_model(
            helper.make_graph(nodes, name, self._inputs, [result], tensors),
            opset_imports=[
                helper.make_opsetid(own, 1 if own else _OPSET) for own in sorted(domains)
            ],
            ir_version=_IR_VERSION,
            producer_name="shorttext-jax",
        )


def _placeholder(name: str, array: np.ndarray) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=name,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        dims=array.shape,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[onnx.StringStringEntryProto(key="location", value=name)],
    )


def start_session(
    model: bytes | str, threads: int, weights: Mapping[str, np.ndarray] | None = None
) -> onnxruntime.InferenceSession:
    """`model` may be a path. `weights` are those that it names and does not hold."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin, on the cores that NumPy needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(own) for own in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
