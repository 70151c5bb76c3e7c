"""A baseline's estimator class, which is made from its config."""

import functools
import types
from typing import Any

from shorttext_jax.estimator import Estimator, create
from shorttext_jax.models import MODELS


@functools.cache
def estimator_of(model: str, base: type[Estimator]) -> type[Estimator]:
    config = MODELS[model]()

    def by_name(self: Estimator) -> tuple[Any, ...]:
        """Pickle could not import this class."""
        return create, (model,), self.__getstate__()

    members = {"__reduce__": by_name, "__module__": __name__, "__doc__": config.__doc__}
    name = config.__name__.replace("Config", "Classifier")
    return types.new_class(name, (base,), {"config": config}, lambda body: body.update(members))
