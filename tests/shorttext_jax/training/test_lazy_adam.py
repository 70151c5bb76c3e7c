import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from shorttext_jax.training import lazy_adam, loop
from shorttext_jax.training.batching import shuffled_batches
from shorttext_jax.training.task import Table, Task, Term
from shorttext_jax.training.workspace import Workspace

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a CPU's shortcut")

rng = np.random.default_rng(0)
TOKENS = np.minimum(rng.zipf(1.3, (301, 3)), 200) - 2  # some pad, and many are rare
TARGETS = rng.normal(size=(301, 4)).astype(np.float32)


def loss(params, _, batch, key):
    vectors = params["table"][batch["tokens"].clip(0)] * (batch["tokens"] >= 0)[..., None]
    errors = jnp.tanh(vectors.sum(axis=1) + params["bias"]) - batch["target"]
    return {"class": Term.over(jnp.sum(errors**2, axis=1), batch["mask"])}


TASK = Task(
    name="toy",
    params={"table": rng.normal(size=(200, 4)).astype(np.float32), "bias": np.zeros(4, np.float32)},
    constants={},
    loss=loss,
    weights={"class": 1.0},
    optimizer=optax.adam(0.01),
    batch_size=3,
    plan=shuffled_batches(np.arange(301), 3),
    gather=lambda rows, _: {"tokens": TOKENS[rows], "target": TARGETS[rows]},
    validate=None,
    epochs=2,
    patience=2,
    seed=0,
    table=Table("table", 0.01),
)


@pytest.fixture(autouse=True)
def small_tables_too(monkeypatch):
    monkeypatch.setattr(lazy_adam, "_LEAST_ROWS", 1)


def test_it_takes_the_updates_of_dense_adam():
    lazy, dense = (
        loop.train(own, Workspace()) for own in (TASK, dataclasses.replace(TASK, table=None))
    )
    moved = abs(dense["table"] - TASK.params["table"]).max(axis=1)
    assert np.sum(moved > 0.02) > 50
    assert 0 < abs(lazy["table"] - dense["table"]).max() < 2e-5


def test_a_resume_in_the_middle_of_an_epoch_ends_as_an_undisturbed_run(tmp_path):
    calls = []

    def gather(rows, generator):
        calls.append(rows)
        if len(calls) == 80:
            raise KeyboardInterrupt
        return TASK.gather(rows, generator)

    task = dataclasses.replace(TASK, gather=gather)
    with pytest.raises(KeyboardInterrupt):
        loop.train(task, Workspace(tmp_path, checkpoint_seconds=0))
    resumed = loop.train(task, Workspace(tmp_path))
    assert len(calls) == 80 + 202 - 64
    np.testing.assert_array_equal(resumed["table"], loop.train(TASK, Workspace())["table"])
