"""The network that weighs the evidence. All classes share it, so rare ones learn from the rest."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from gcn_jax.plus.config import GRGCNPlusConfig
from gcn_jax.plus.shortlist import Shortlist
from shorttext_jax.evaluation.metrics import Metrics
from shorttext_jax.layers.dropout import RowKeys, dropout, row_keys
from shorttext_jax.storage import Parts
from shorttext_jax.training.batching import in_fixed_batches, repeated, shuffled_batches
from shorttext_jax.training.task import Batch, Params, Task, Term

_BATCH_SIZE, _LEAST_STEPS = 128, 50
_CAUTION = 2.0  # holds the network near the priors where cases are few
_LEAST_SPREAD = 0.05
_WEIGHT_DECAY, _DECAY_PER_EPOCH = 0.05, 0.85


class Ranker(nn.Module):
    """Corrects the priors, from evidence that has been standardised. It starts at no correction."""

    hidden_size: int
    dropout: float

    @nn.compact
    def __call__(
        self,
        evidence: Float[Array, "rows candidates kinds"],
        priors: Float[Array, "rows candidates+1"],
        dropout_keys: RowKeys | None = None,
    ) -> Float[Array, "rows candidates+1"]:
        hidden = nn.gelu(nn.Dense(self.hidden_size, name="first")(evidence))
        hidden = dropout(hidden, self.dropout, dropout_keys, site=0)
        hidden = nn.gelu(nn.Dense(self.hidden_size, name="second")(hidden))
        features = jnp.concatenate([hidden, evidence], axis=-1)
        correction = functools.partial(nn.Dense, 1, kernel_init=nn.initializers.zeros)
        listed = correction(name="listed")(features)[..., 0]
        rest = correction(name="rest")(features.mean(axis=1))
        return priors + jnp.concatenate([listed, rest], axis=1)


def standardizer(evidence: Float[np.ndarray, "*cases kinds"]) -> Parts:
    flat = evidence.reshape(-1, evidence.shape[-1])
    spread = flat.std(axis=0, dtype=np.float64)
    # Evidence that hardly varied in training has taught little, and must not be magnified.
    scale = (spread > 1e-6) / np.maximum(spread, _LEAST_SPREAD)
    mean = flat.mean(axis=0, dtype=np.float64)
    return {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}


def ranker_task(
    config: GRGCNPlusConfig,
    cases: Parts,
    scaling: Parts,
    multi_label: bool,
    validate: Callable[[Params], Metrics] | None,
) -> Task:
    """`cases` holds `weight`, and `evidence`, `priors` and `truth` with edges and without."""
    network = Ranker(config.hidden_size, config.dropout)
    plan = repeated(shuffled_batches(np.arange(len(cases["weight"])), _BATCH_SIZE), _LEAST_STEPS)
    steps = len(plan(np.random.default_rng(0)))

    def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        alone = (rng.random(len(rows)) < config.edge_dropout).astype(int)
        views = {name: cases[name][rows, alone] for name in ("evidence", "priors", "truth")}
        return views | {"weight": cases["weight"][rows]}

    def loss(params: Params, scaling: Parts, batch: Batch, key: Array) -> dict[str, Term]:
        keys = row_keys(key, batch["row"])
        logits = _forward(network, params, scaling, batch["evidence"], batch["priors"], keys)
        truth = batch["truth"].astype(jnp.float32)
        if multi_label:
            losses = optax.sigmoid_binary_cross_entropy(logits, truth).sum(axis=1)
        else:
            losses = optax.softmax_cross_entropy(logits, truth)
        corrections = jnp.mean((logits - batch["priors"]) ** 2, axis=1)
        return {
            "class": Term.over(batch["weight"] * losses, batch["mask"]),
            "correction": Term.over(corrections, batch["mask"]),
        }

    schedule = optax.exponential_decay(config.learning_rate, steps, _DECAY_PER_EPOCH)
    example = cases["evidence"][:1, 0], cases["priors"][:1, 0]
    return Task(
        name="ranker",
        params=jax.jit(network.init)(jax.random.key(config.seed), *example)["params"],
        constants=scaling,
        loss=loss,
        weights={"class": 1.0, "correction": _CAUTION / len(cases["weight"])},
        optimizer=optax.adamw(schedule, weight_decay=_WEIGHT_DECAY),
        batch_size=_BATCH_SIZE,
        plan=plan,
        gather=gather,
        validate=validate,
        epochs=config.epochs,
        patience=config.patience,
        seed=config.seed,
    )


def rank(
    config: GRGCNPlusConfig, params: Params, scaling: Parts, shortlist: Shortlist
) -> Float[np.ndarray, "rows candidates+1"]:
    forward = functools.partial(_forward, Ranker(config.hidden_size, 0.0), params, scaling)
    return in_fixed_batches(forward, shortlist.evidence, shortlist.priors)


@functools.partial(jax.jit, static_argnums=0)
def _forward(
    network: Ranker,
    params: Params,
    scaling: Parts,
    evidence: Float[Array, "rows candidates kinds"],
    priors: Float[Array, "rows candidates+1"],
    dropout_keys: RowKeys | None = None,
) -> Float[Array, "rows candidates+1"]:
    standardized = (evidence - scaling["mean"]) * scaling["scale"]
    return jnp.asarray(network.apply({"params": params}, standardized, priors, dropout_keys))
