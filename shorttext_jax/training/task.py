"""What a model hands to the training loop."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Key

from shorttext_jax.evaluation.metrics import Metrics

Params = dict[str, Any]
Batch = dict[str, Any]
"""Arrays with one leading entry a row. The loop adds `row` (its number) and `mask` (is it real)."""


class Term(NamedTuple):
    """One part of a loss. A sum and a count add up over devices, as a mean would not."""

    total: Float[Array, ""]
    rows: Float[Array, ""]

    @classmethod
    def over(cls, losses: Float[Array, " rows"], mask: Bool[Array, " rows"]) -> "Term":
        return cls(jnp.sum(losses, where=mask), jnp.sum(mask, dtype=jnp.float32))


Plan = Callable[[np.random.Generator], list[np.ndarray]]
"""Draws an epoch's batches, as row numbers."""

Loss = Callable[[Params, Any, Batch, Key[Array, ""]], dict[str, Term]]
"""From trained parameters, constants, a batch and the step's key, to named terms."""


class Table(NamedTuple):
    """A parameter that the loss reads only at the batch's `tokens`, trained by plain Adam."""

    name: str
    learning_rate: float


@dataclasses.dataclass(frozen=True)
class Task:
    """One gradient stage. It minimises Σ weights[name] · mean(term)."""

    name: str
    params: Params
    constants: Any  # frozen weights, a graph: arrays that every device holds whole
    loss: Loss
    weights: Mapping[str, float]
    optimizer: optax.GradientTransformation
    batch_size: int
    plan: Plan
    gather: Callable[[np.ndarray, np.random.Generator], Batch]
    validate: Callable[[Params], Metrics] | None  # without it, every epoch runs
    epochs: int
    patience: int
    seed: int
    start: str = ""  # names the checkpoints too, where a resume may change the first parameters
    table: Table | None = None  # the loss must then work on any number of its rows

    @classmethod
    def of(cls, config: Any, name: str, params: Params, loss: Loss, **fields: Any) -> "Task":
        """With the config's schedule and batch size, Adam and a class loss, unless `fields` say."""
        usual = {
            "constants": {},
            "weights": {"class": 1.0},
            "optimizer": optax.adam(config.learning_rate),
            **{k: getattr(config, k, None) for k in ("batch_size", "epochs", "patience", "seed")},
        }
        return cls(name=name, params=params, loss=loss, **usual | fields)
