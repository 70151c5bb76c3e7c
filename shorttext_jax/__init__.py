"""What the models share. `load` opens any saved model."""

from typing import TYPE_CHECKING

from shorttext_jax import lazy
from shorttext_jax.errors import InputError, InputWarning

if TYPE_CHECKING:
    from shorttext_jax.estimator import load

__all__ = ["InputError", "InputWarning", "load"]
__getattr__ = lazy.exports(__name__, __all__, ["estimator"])
