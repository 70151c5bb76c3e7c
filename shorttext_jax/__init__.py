"""What the models share. `create` makes any model by name, and `load` opens any saved one."""

from typing import TYPE_CHECKING

from shorttext_jax.util import lazy
from shorttext_jax.util.errors import InputError, InputWarning

if TYPE_CHECKING:
    from shorttext_jax.estimator import create, load

__all__ = ["InputError", "InputWarning", "create", "load"]
__getattr__ = lazy.exports(__name__, __all__, ["estimator"])
