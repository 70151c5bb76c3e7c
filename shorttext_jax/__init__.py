"""What the models share. `create` makes any model by name, and `load` opens any saved one."""

import os
from typing import TYPE_CHECKING

from shorttext_jax.util import lazy
from shorttext_jax.util.errors import InputError, InputWarning

if TYPE_CHECKING:
    from shorttext_jax.estimator import create, load
    from shorttext_jax.functions import ask, discover, drift
    from shorttext_jax.serving.app import create_app
    from shorttext_jax.serving.onnx_export import export
    from shorttext_jax.serving.predictor import Predictor

# These libraries report on their use unless told otherwise, and read this as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
# Transformers would ask a service on the hub to convert a model that has no safetensors file.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

__all__ = [
    "InputError",
    "InputWarning",
    "Predictor",
    "ask",
    "create",
    "create_app",
    "discover",
    "drift",
    "export",
    "load",
]
__getattr__ = lazy.exports(
    __name__,
    __all__,
    ["estimator", "functions", "serving.predictor", "serving.onnx_export", "serving.app"],
)
