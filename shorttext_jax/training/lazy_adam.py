"""Adam on a large table of word vectors, without a pass over all of it in every step.

A row that a batch lacks has no gradient, yet Adam moves it by its momentum. Here those moves wait
until the row is read, and are then made at once.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.step import Stepper
from shorttext_jax.training.task import Batch, Params, Task, Term

_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-8  # optax's
# All rows catch up this often. Checkpoints wait for that, so they do not change the result.
_PERIOD = 64
_LEAST_ROWS = 8000


class AdamTable(NamedTuple):
    """Holds rows of the table, with Adam's two moments for each of their weights."""

    values: Float[Array, "rows width"]
    first: Float[Array, "rows width"]
    second: Float[Array, "rows width"]


def stepper_for(task: Task, state: dict[str, Any]) -> Stepper:
    """Returns a `LazyStepper` for a large table on one CPU, and a plain `Stepper` elsewhere."""
    on_one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    if on_one_cpu and task.table and len(state["params"][task.table.name]) >= _LEAST_ROWS:
        return LazyStepper(task, state)
    return Stepper(task, state)


class LazyStepper(Stepper):
    """Gives each update a small table that holds only the words of its batch."""

    def __init__(self, task: Task, state: dict[str, Any]) -> None:
        super().__init__(task, state)
        assert task.table is not None
        self._name, self._rate = task.table
        self._table = self._stored_table()
        self._count = int(state["optimizer"][0].count)
        self._current = np.full(len(self._table.values), self._count)  # each row's last update

    @property
    def can_save(self) -> bool:
        return bool((self._current == self._count).all())

    def step(self, rows: np.ndarray, batch: Batch, number: int) -> dict[str, Term]:
        tokens = batch["tokens"]
        words, places = np.unique(tokens.clip(min=0), return_inverse=True)
        # One size for each padded length. The rows beyond the table's end are never written.
        spare = len(self._current) + np.arange(self._task.batch_size * tokens.shape[1] - len(words))
        padded = np.concatenate([words, spare])
        waits = self._count - self._current.take(padded, mode="clip")
        batch_table, spare_gradient = _read(self._table, padded, self._factors()[waits])
        self._put(batch_table)
        self._state["gradient"][self._name] = spare_gradient
        places = np.where(tokens == PADDING, PADDING, places).astype(np.int32)
        terms = super().step(rows, batch | {"tokens": places}, number)
        self._table = _written(self._table, padded, self._stored_table())
        self._count += 1
        self._current[words] = self._count
        if self._count % _PERIOD == 0:
            self._catch_up()
        return terms

    def params(self) -> Params:
        self._catch_up()
        return super().params()

    def state(self) -> dict[str, Any]:
        self._catch_up()
        return super().state()

    def _catch_up(self) -> None:
        if not self.can_save:
            self._table = _all_caught_up(self._table, self._factors()[self._count - self._current])
            self._current[:] = self._count
        self._put(self._table)

    def _factors(self) -> Float[np.ndarray, "waits 4"]:
        """Returns, for each number of missed updates, both moments' decay and the move's A and S.

        Update j moves a weight by m·a_j / (√v·s_j + ε). Their sum is taken as m·A / (√v·S + ε),
        which is exact where √v is far from ε, and close where it is not.
        """
        waits = np.arange(min(self._count, _PERIOD) + 1)[:, None]
        steps = np.arange(1, _PERIOD + 1)
        counts, missed = self._count - waits + steps, steps <= waits
        moves = missed * _FIRST_DECAY**steps / (1 - _FIRST_DECAY**counts)
        spreads = np.sqrt(_SECOND_DECAY**steps / (1 - _SECOND_DECAY**counts))
        total = moves.sum(axis=1)
        spread = total / np.maximum((moves / spreads).sum(axis=1), 1e-30)
        decays = _FIRST_DECAY**waits, _SECOND_DECAY**waits
        return np.column_stack([*decays, self._rate * total, spread]).astype(np.float32)

    def _trees(self) -> tuple[Params, Params, Params]:
        adam = self._state["optimizer"][0]
        return self._state["params"], adam.mu, adam.nu

    def _stored_table(self) -> AdamTable:
        return AdamTable(*(tree[self._name] for tree in self._trees()))

    def _put(self, rows: AdamTable) -> None:
        for tree, array in zip(self._trees(), rows, strict=True):
            tree[self._name] = array


def _caught_up(rows: AdamTable, factors: Float[Array, "rows 4"]) -> AdamTable:
    first_decay, second_decay, move, spread = jnp.split(factors, 4, axis=1)
    values = rows.values - move * rows.first / (spread * jnp.sqrt(rows.second) + _EPSILON)
    return AdamTable(values, first_decay * rows.first, second_decay * rows.second)


_all_caught_up = jax.jit(_caught_up, donate_argnums=0)


@jax.jit
def _read(
    table: AdamTable, numbers: Int[Array, " read"], factors: Float[Array, "read 4"]
) -> tuple[AdamTable, Array]:
    """Returns these rows after their missed updates, and an array to hold their gradient."""
    rows = _caught_up(AdamTable(*(array.at[numbers].get(mode="clip") for array in table)), factors)
    return rows, jnp.zeros_like(rows.values)


@functools.partial(jax.jit, donate_argnums=0)
def _written(table: AdamTable, numbers: Int[Array, " read"], rows: AdamTable) -> AdamTable:
    pairs = zip(table, rows, strict=True)
    return AdamTable(
        *(array.at[numbers].set(new, mode="drop", unique_indices=True) for array, new in pairs)
    )
