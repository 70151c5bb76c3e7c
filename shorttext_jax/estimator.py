"""Making any model's estimator by name, and opening any saved model."""

import functools
import types
from pathlib import Path
from typing import Any

from shorttext_jax.estimators.base import Estimator, Folder
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.models import MODELS
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.util.errors import InputError


def create(model: str, **settings: Any) -> Any:
    """An unfitted estimator of any `--model`, with `launch.train`'s flags for arguments."""
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    return estimator_class(model)(**settings)


@naming_arguments()
def load(folder: Folder) -> Estimator:
    """Opens any model's folder, as the estimator that it belongs to."""
    model = load_model(Path(folder), with_held_out=True)
    return estimator_class(model.config.name).of(model)


@functools.cache
def estimator_class(model: str) -> type[Estimator]:
    base, config = MODELS[model].estimator(), MODELS[model].config()
    if hasattr(base, "_config_class"):
        return base

    def by_name(self: Estimator) -> tuple[Any, ...]:
        """Pickle could not import this class."""
        return create, (model,), self.__getstate__()

    members = {"__reduce__": by_name, "__module__": __name__, "__doc__": config.__doc__}
    name = config.__name__.replace("Config", "Classifier")
    return types.new_class(name, (base,), {"config": config}, lambda body: body.update(members))
