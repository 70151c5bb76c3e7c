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
"""Holds arrays with one entry a row. The loop adds `row` numbers and a `mask` of real rows."""


class Term(NamedTuple):
    """Holds one part of a loss as a sum and a count, since those add up across devices."""

    total: Float[Array, ""]
    rows: Float[Array, ""]

    @classmethod
    def over(cls, losses: Float[Array, " rows"], mask: Bool[Array, " rows"]) -> "Term":
        return cls(jnp.sum(losses, where=mask), jnp.sum(mask, dtype=jnp.float32))


Plan = Callable[[np.random.Generator], list[np.ndarray]]
"""Draws an epoch's batches, as row numbers."""

Loss = Callable[[Params, Any, Batch, Key[Array, ""]], dict[str, Term]]
"""Takes the trained parameters, the constants, a batch and the step's key; returns named terms."""


class Table(NamedTuple):
    """Names a table that plain Adam trains, and that the loss reads only at a batch's `tokens`."""

    name: str
    learning_rate: float


@dataclasses.dataclass(frozen=True)
class Task:
    """Describes one gradient stage, which minimises Σ weights[name] · mean(term)."""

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
    start: str = ""  # joins the checkpoints' name, if a resume may start from other parameters
    table: Table | None = None  # if given, the loss must work on any subset of the table's rows

    @classmethod
    def of(cls, config: Any, name: str, params: Params, loss: Loss, **fields: Any) -> "Task":
        """Returns a task with Adam, a class loss and the config's schedule. `fields` override."""
        usual = {
            "constants": {},
            "weights": {"class": 1.0},
            "optimizer": optax.adam(config.learning_rate),
            **{k: getattr(config, k, None) for k in ("batch_size", "epochs", "patience", "seed")},
        }
        return cls(name=name, params=params, loss=loss, **usual | fields)
