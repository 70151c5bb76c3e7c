"""Training the ranker, in Flax."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy import sparse

from shorttext_jax.evaluation.metrics import Metrics
from shorttext_jax.experts.ranker import Ranker
from shorttext_jax.experts.shortlist import Shortlist
from shorttext_jax.layers.dropout import RowKeys, dropout, row_keys
from shorttext_jax.training import loop
from shorttext_jax.training.batching import repeated, shuffled_batches
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.training.workspace import Workspace

_BATCH_SIZE, _LEAST_STEPS = 128, 50
_CORRECTION_PENALTY = 2.0  # This holds the network near the blend where rows are few.
_LEAST_SPREAD = 0.05
_WEIGHT_DECAY, _DECAY_PER_EPOCH = 0.05, 0.85


class Lessons(NamedTuple):
    """The rows that a ranker learns from."""

    kinds: list[str]  # The names of the shortlists' signals.
    views: Sequence[Shortlist]  # The rows as they are and, in a graph, without their edges.
    labels: sparse.csr_array
    weights: Float[np.ndarray, " rows"]
    multi_label: bool


class RankerNetwork(nn.Module):
    """Corrects the priors, from evidence that has been standardised. It starts at no correction."""

    hidden_size: int
    dropout: float

    @nn.compact
    def __call__(
        self,
        evidence: Float[Array, "rows candidates kinds"],
        priors: Float[Array, "rows ranked"],
        dropout_keys: RowKeys | None = None,
    ) -> Float[Array, "rows ranked"]:
        hidden = nn.gelu(nn.Dense(self.hidden_size, name="first")(evidence))
        hidden = dropout(hidden, self.dropout, dropout_keys, site=0)
        hidden = nn.gelu(nn.Dense(self.hidden_size, name="second")(hidden))
        features = jnp.concatenate([hidden, evidence], axis=-1)
        correction = functools.partial(nn.Dense, 1, kernel_init=nn.initializers.zeros)
        listed = correction(name="listed")(features)[..., 0]
        rest = correction(name="rest")(features.mean(axis=1))
        return priors + jnp.concatenate([listed, rest], axis=1)


def fit_ranker(
    name: str,
    config: Any,
    lessons: Lessons,
    workspace: Workspace,
    measure: Callable[[Ranker], Metrics] | None = None,
    penalty: float = _CORRECTION_PENALTY,
) -> Ranker:
    """Trains a ranker. Without a `measure` to stop it, it runs for all the epochs.

    It sees a share of the rows, `config.edge_dropout`, in their last view.
    """
    kinds, views, labels, weights, multi_label = lessons
    # One view is not copied, and the spread is taken a signal at a time, to save memory.
    evidence = views[0].evidence[:, None]
    if len(views) > 1:
        evidence = np.stack([view.evidence for view in views], axis=1)
    priors = np.stack([view.priors for view in views], axis=1)
    truth = np.stack([view.truth(labels) for view in views], axis=1)
    flat = evidence.reshape(-1, evidence.shape[-1])
    mean = flat.mean(axis=0, dtype=np.float64)
    spread = np.array([signal.std(dtype=np.float64) for signal in flat.T])
    # Evidence that hardly varied in training has taught little, and must not be magnified.
    scale = (spread > 1e-6) / np.maximum(spread, _LEAST_SPREAD)
    untrained = Ranker(kinds, mean.astype(np.float32), scale.astype(np.float32), {})
    network = RankerNetwork(config.hidden_size, config.dropout)
    plan = shuffled_batches(np.arange(len(truth)), _BATCH_SIZE)
    # Going over few rows again and again overfits them, unless validation rows stop it.
    plan = repeated(plan, _LEAST_STEPS) if measure else plan

    def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        view = (rng.random(len(rows)) < config.edge_dropout) * (len(views) - 1)
        return {
            "evidence": untrained.standardized(evidence[rows, view]),
            "priors": priors[rows, view],
            "truth": truth[rows, view].astype(np.float32),
            "weight": weights[rows],
        }

    def loss(params: Params, _: Params, batch: Batch, key: Array) -> dict[str, Term]:
        keys = row_keys(key, batch["row"])
        logits: Any = network.apply({"params": params}, batch["evidence"], batch["priors"], keys)
        if multi_label:
            losses = optax.sigmoid_binary_cross_entropy(logits, batch["truth"]).sum(axis=1)
        else:
            losses = optax.softmax_cross_entropy(logits, batch["truth"])
        corrections = jnp.mean((logits - batch["priors"]) ** 2, axis=1)
        return {
            "class": Term.over(batch["weight"] * losses, batch["mask"]),
            "correction": Term.over(corrections, batch["mask"]),
        }

    def having(params: Params) -> Ranker:
        return dataclasses.replace(untrained, params=params)

    steps = len(plan(np.random.default_rng(0)))
    rate = optax.exponential_decay(config.learning_rate, steps, _DECAY_PER_EPOCH)
    start = jax.jit(network.init)(jax.random.key(config.seed), evidence[:1, 0], priors[:1, 0])
    task = Task.of(
        config,
        name,
        start["params"],
        loss,
        weights={"class": 1.0, "correction": penalty / len(truth)},
        optimizer=optax.adamw(rate, weight_decay=_WEIGHT_DECAY),
        batch_size=_BATCH_SIZE,
        plan=plan,
        gather=gather,
        validate=(lambda params: measure(having(params))) if measure else None,
    )
    return having(loop.train(task, workspace))
