"""Fine-tuning the encoder by contrasting texts with each other, as SetFit does on few rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.flax_bert import pooled
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fine_tuning import encoder_optimizer, top_layers
from shorttext_jax.training.task import Batch, Params, Plan, Task, Term
from shorttext_jax.util.vectors import unit_length

_TEMPERATURE = 0.1
_TEXTS_PER_CLASS = 4  # in a batch
LEAST_STEPS = 15  # of an epoch
_NEARNESS = 0.1  # the temperature at which a batch's classes are drawn near each other
# A batch's shortest three quarters are padded to the first quantile, and the rest to the second.
_PARTS, _QUANTILES = ("short", "long"), (0.8, 0.96)


def contrastive_loss(
    vectors: Float[Array, "rows width"], alike: Bool[Array, "rows rows"]
) -> Float[Array, " rows"]:
    """Returns the supervised contrastive loss: −mean log p(another row that shares a class)."""
    unit = vectors / optax.safe_norm(vectors, 1e-12, axis=1, keepdims=True)
    others = ~jnp.eye(len(alike), dtype=bool)
    log_chances = jax.nn.log_softmax(jnp.where(others, unit @ unit.T / _TEMPERATURE, -1e9))
    positives = others & alike
    return -jnp.sum(log_chances, axis=1, where=positives) / jnp.maximum(positives.sum(axis=1), 1)


def contrastive_task(name: str, encoder: BertEncoder, fold: Fold) -> Task:
    """Returns the task that trains the `encoder` on the fold's rows, names and descriptions."""
    # `fold.rows.vectors` would hold on to these, which are from before the training.
    vectors, config = fold.features.keep(fold.rows.texts), fold.config
    kept = np.flatnonzero(fold.useful(vectors))
    labels, weights = fold.labels[kept], fold.weights[kept]
    members = [rows for rows in labels.T.tolil().rows if rows]
    means = unit_length(np.stack([vectors[kept[rows]].mean(axis=0) for rows in members]))
    count = int(np.clip(config.batch_size // _TEXTS_PER_CLASS, 2, len(members)))
    each = min(max(config.batch_size // count, 2), max(2, *map(len, members)))
    steps = max(LEAST_STEPS, len(kept) // (count * each))
    reader = BatchReader(encoder, fold.rows.query.take(kept).texts, config.max_length)

    def gather(_: np.ndarray, rng: np.random.Generator) -> Batch:
        """Classes that are alike teach the most, so a batch is drawn around one."""
        nearness = means @ means[rng.integers(len(means))] / _NEARNESS
        classes = np.argsort(-nearness - rng.gumbel(size=len(means)))[:count]
        drawn = [np.resize(rng.permutation(members[label]), each) for label in classes]
        rows, tokens = reader.read(np.concatenate(drawn))
        return tokens | {
            "alike": (labels[rows] @ labels[rows].T).toarray(),
            "weight": weights[rows],
        }

    def loss(params: Params, frozen: Params, batch: Batch) -> Float[Array, " rows"]:
        vectors = reader.vectors(frozen | params, batch)
        return batch["weight"] * contrastive_loss(vectors, batch["alike"])

    trained, frozen = trained_layers(encoder, config.fine_tune_layers)
    optimizer = encoder_optimizer(config.fine_tune_rate, config.fine_tune_epochs * steps)
    batches = list(np.arange(steps)[:, None])
    return tuning_task(name, config, trained, frozen, loss, optimizer, lambda _: batches, gather)


class BatchReader:
    """Pads a batch of texts to two fixed lengths, so that a training step is compiled once."""

    def __init__(self, encoder: BertEncoder, texts: list[str], max_length: int) -> None:
        self._config, self._tokens = encoder.config, encoder.tokenize(texts)
        self._widths = np.ceil(np.quantile(self._tokens.lengths, _QUANTILES)).clip(max=max_length)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, Batch]:
        """Returns the rows from the shortest to the longest, and their tokens in that order."""
        rows = rows[np.argsort(self._tokens.lengths[rows], kind="stable")]
        parts = zip(_PARTS, np.split(rows, [3 * len(rows) // 4]), self._widths, strict=True)
        return rows, {part: self._tokens.padded(some, int(width)) for part, some, width in parts}

    def vectors(self, weights: Params, batch: Batch) -> Float[Array, "rows width"]:
        return jnp.concatenate([pooled(self._config, weights, batch[part]) for part in _PARTS])


def trained_layers(encoder: BertEncoder, count: int) -> tuple[Params, Params]:
    """Returns the weights that are trained, and the others, which include the word table."""
    top = top_layers(encoder, count)
    trained = {name: array for name, array in top.items() if not name.startswith("words/")}
    return trained, {name: array for name, array in encoder.weights.items() if name not in trained}


def tuning_task(
    name: str,
    config: PlusConfig,
    params: Params,
    frozen: Params,
    loss: Callable[[Params, Params, Batch], Array],
    optimizer: optax.GradientTransformation,
    plan: Plan,
    gather: Callable[[np.ndarray, np.random.Generator], Batch],
) -> Task:
    """The texts of a batch share their contrasts, so to the loop it is one row, on one device."""

    def as_one_row(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        return {key: value[None] for key, value in gather(rows[0], rng).items()}

    def mean_loss(params: Params, frozen: Params, batch: Batch, _: Array) -> dict[str, Term]:
        losses = loss(params, frozen, {key: value[0] for key, value in batch.items()})
        return {"contrastive": Term.over(losses.mean()[None], batch["mask"])}

    return Task.of(
        config,
        name,
        params,
        mean_loss,
        constants=frozen,
        weights={"contrastive": 1.0},
        optimizer=optimizer,
        batch_size=1,
        plan=lambda rng: [rows[None] for rows in plan(rng)],
        gather=as_one_row,
        validate=None,
        epochs=config.fine_tune_epochs,
    )
