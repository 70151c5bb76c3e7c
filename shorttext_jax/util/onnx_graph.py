"""Writing an ONNX graph as expressions, and running one on the CPU."""

import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from shorttext_jax.util.forks import at_fork
from shorttext_jax.util.onnx_schema import schema

_OPSET, _IR_VERSION = 20, 9  # ONNX Runtime has read these since 1.17
_LARGE_BYTES = 4096


@dataclasses.dataclass(frozen=True)
class Value:
    """Stands for a tensor in a graph. Its operators also take NumPy arrays and numbers."""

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
        return self.op("Cast", to=schema.TensorProto.FLOAT)

    def rows_of(self, table: np.ndarray) -> "Value":
        """Returns `table[self]`."""
        return self.graph.op("Gather", table, self)

    def column(self) -> "Value":
        """Returns `self[..., None]`."""
        return self.op("Unsqueeze", [-1])


class Graph:
    """Collects the nodes, inputs and constants that expressions of `Value`s add."""

    def __init__(self) -> None:
        self._nodes: list[schema.NodeProto] = []
        self._inputs: list[schema.ValueInfoProto] = []
        self._arrays: dict[str, np.ndarray] = {}

    def tokens(self, name: str) -> Value:
        """Adds an input of whole numbers, texts × tokens."""
        self._inputs.append(_matrix(name, schema.TensorProto.INT64, dim_param="tokens"))
        return Value(self, name)

    def op(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> Value:
        """Adds a node, and returns its output."""
        name = f"{operator}_{len(self._nodes)}"
        node = schema.NodeProto(op_type=operator, domain=domain, name=name, output=[name])
        node.input.extend(map(self._name_of, operands))
        node.attribute.extend(_attribute(key, value) for key, value in attributes.items())
        self._nodes.append(node)
        return Value(self, name)

    def model(self, name: str, output: Value, width: int) -> schema.ModelProto:
        """Returns a model that holds its weights, and has one output of texts × `width`."""
        return self._model(name, output, width, {})

    def session(self, output: Value, width: int, threads: int) -> "Session":
        """Returns a session that reads the weights where they lie, so they may pass 2 GB."""
        large = {name: array for name, array in self._arrays.items() if array.nbytes > _LARGE_BYTES}
        model = self._model("output", output, width, large)
        return Session(model.SerializeToString(), threads, large)

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand, order="C")
        name = f"constant_{len(self._arrays)}"
        self._arrays[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def _model(
        self, name: str, output: Value, width: int, outside: Mapping[str, np.ndarray]
    ) -> schema.ModelProto:
        model = schema.ModelProto(ir_version=_IR_VERSION, producer_name="shorttext-jax")
        for domain in sorted({"", *(node.domain for node in self._nodes)}):
            model.opset_import.add(domain=domain, version=1 if domain else _OPSET)
        graph = model.graph
        graph.name = name
        graph.input.extend(self._inputs)
        graph.node.extend(self._nodes)
        graph.node.add(op_type="Identity", input=[output.name], output=[name])
        graph.output.append(_matrix(name, schema.TensorProto.FLOAT, dim_value=width))
        for key, array in self._arrays.items():
            kind = "FLOAT" if array.dtype == np.float32 else array.dtype.name.upper()
            data_type = schema.TensorProto.DataType.Value(kind)
            tensor = graph.initializer.add(name=key, data_type=data_type, dims=array.shape)
            if key in outside:
                tensor.data_location = schema.TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value=key)
            else:
                tensor.raw_data = array.tobytes()
        return model


def _matrix(name: str, element_type: int, **columns: Any) -> schema.ValueInfoProto:
    """Describes an input or an output that has a row for each text."""
    described = schema.ValueInfoProto(name=name)
    described.type.tensor_type.elem_type = element_type
    described.type.tensor_type.shape.dim.add(dim_param="texts")
    described.type.tensor_type.shape.dim.add(**columns)
    return described


def _attribute(name: str, value: str | float | list[int]) -> schema.AttributeProto:
    attribute = schema.AttributeProto
    if isinstance(value, str):
        return attribute(name=name, type=attribute.STRING, s=value.encode())
    if isinstance(value, int):
        return attribute(name=name, type=attribute.INT, i=value)
    if isinstance(value, float):
        return attribute(name=name, type=attribute.FLOAT, f=value)
    return attribute(name=name, type=attribute.INTS, ints=value)


class Session:
    """Runs an ONNX model on the CPU, in a forked process too.

    `model` may be a path. `weights` are the arrays that it names but does not hold.
    """

    def __init__(
        self, model: bytes | str, threads: int, weights: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.threads, self._model = threads, model
        self._buffers = {
            name: array.ravel().view(np.uint8) for name, array in (weights or {}).items()
        }
        self._running: onnxruntime.InferenceSession | None = self._start()
        if threads > 1:
            _THREADED_SESSIONS.add(self)

    def run(self, outputs: list[str] | None, inputs: Mapping[str, np.ndarray]) -> Any:
        """Returns a list of the named outputs, or of all of them."""
        self._running = running = self._running or self._start()
        return running.run(outputs, inputs)

    def stop(self) -> None:
        """Ends the session's threads. The next `run` starts new ones."""
        self._running = None

    def _start(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        # Idle threads would otherwise spin, on the cores that NumPy needs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if buffers := list(self._buffers.values()):
            # Without this entry, ONNX Runtime would copy every weight.
            options.add_session_config_entry(
                "session.use_external_initializer_file_buffers_directly", "1"
            )
            options.add_external_initializers_from_files_in_memory(
                list(self._buffers), buffers, list(map(len, buffers))
            )
        return onnxruntime.InferenceSession(
            self._model, options, providers=["CPUExecutionProvider"]
        )


start_session = Session

_THREADED_SESSIONS = weakref.WeakSet[Session]()


def _stop_threaded_sessions() -> None:
    """A forked process would wait for ever for the threads of a session that it inherited."""
    for session in list(_THREADED_SESSIONS):
        session.stop()


at_fork(before=_stop_threaded_sessions)
