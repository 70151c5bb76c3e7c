"""ONNX's message classes, without the rest of the `onnx` package.

Importing that package also imports `ml_dtypes`, which takes longer than loading a whole model. The
module that defines the classes needs only protobuf, so it is loaded by itself.
"""

import importlib.machinery
import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as schema
else:
    _package = importlib.util.find_spec("onnx").submodule_search_locations
    _spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", _package)
    schema = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(schema)

__all__ = ["schema"]
