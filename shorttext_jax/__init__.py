"""What the models share. `create` makes any model by name, and `load` opens any saved one."""

from typing import TYPE_CHECKING

from shorttext_jax.util import lazy
from shorttext_jax.util.errors import InputError, InputWarning

if TYPE_CHECKING:
    from shorttext_jax.estimator import create, load
    from shorttext_jax.serving.app import create_app
    from shorttext_jax.serving.onnx_export import export
    from shorttext_jax.serving.predictor import Predictor

__all__ = ["InputError", "InputWarning", "Predictor", "create", "create_app", "export", "load"]
__getattr__ = lazy.exports(
    __name__, __all__, ["estimator", "serving.predictor", "serving.onnx_export", "serving.app"]
)
