"""Fine-tuning the encoder on few rows, as SetFit and FastFit do: by contrasting them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.flax_bert import pooled
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fine_tuning import encoder_optimizer, top_layers
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.util.vectors import unit_length

_TEMPERATURE = 0.1
_TEXTS_PER_CLASS = 4  # in a batch
_LEAST_STEPS = 15  # of an epoch
_NEARNESS = 0.1  # the temperature at which a batch's classes are drawn near each other
# A batch's shortest three quarters are padded to the first quantile, and the rest to the second.
_QUANTILES = 0.8, 0.96


def contrastive_loss(
    vectors: Float[Array, "rows width"], labels: Int[Array, " rows"]
) -> Float[Array, " rows"]:
    """Returns the supervised contrastive loss: −mean log p(another row of the class)."""
    unit = vectors / optax.safe_norm(vectors, 1e-12, axis=1, keepdims=True)
    others = ~jnp.eye(len(labels), dtype=bool)
    log_chances = jax.nn.log_softmax(jnp.where(others, unit @ unit.T / _TEMPERATURE, -1e9))
    positives = others & (labels[:, None] == labels[None])
    return -jnp.sum(log_chances, axis=1, where=positives) / jnp.maximum(positives.sum(axis=1), 1)


def contrastive_task(name: str, encoder: BertEncoder, fold: Fold) -> Task:
    """Returns the task that trains the encoder on the fold's rows, names and descriptions."""
    config = fold.config
    # `fold.rows.vectors` would hold on to these, which are from before the training.
    vectors = fold.features.keep(fold.rows.texts)
    kept = np.flatnonzero(fold.useful(vectors))
    tokens, labels = encoder.tokenize([fold.rows.texts[row] for row in kept]), fold.labels[kept]
    members = [rows for rows in labels.T.tolil().rows if rows]
    means = unit_length(np.stack([vectors[kept[rows]].mean(axis=0) for rows in members]))
    count = int(np.clip(config.batch_size // _TEXTS_PER_CLASS, 2, len(members)))
    each = min(max(config.batch_size // count, 2), max(2, *map(len, members)))
    widths = np.ceil(np.quantile(tokens.lengths, _QUANTILES)).clip(max=config.max_length)
    weights = fold.weights[kept]

    def gather(_: np.ndarray, rng: np.random.Generator) -> Batch:
        """Classes that are alike teach the most, so a batch is drawn around one."""
        nearness = means @ means[rng.integers(len(means))] / _NEARNESS
        classes = np.argsort(-nearness - rng.gumbel(size=len(means)))[:count]
        rows = np.concatenate([np.resize(rng.permutation(members[c]), each) for c in classes])
        order = np.argsort(tokens.lengths[rows], kind="stable")
        short, long = np.split(rows[order], [3 * len(rows) // 4])
        batch = {
            "short": tokens.padded(short, int(widths[0])),
            "long": tokens.padded(long, int(widths[1])),
            "labels": np.repeat(classes, each)[order],
            "weight": weights[rows[order]],
        }
        return {key: value[None] for key, value in batch.items()}

    def loss(params: Params, frozen: Params, batch: Batch, _: Array) -> dict[str, Term]:
        parts = [pooled(encoder.config, frozen | params, batch[k][0]) for k in ("short", "long")]
        losses = batch["weight"][0] * contrastive_loss(jnp.concatenate(parts), batch["labels"][0])
        return {"contrastive": Term.over(losses.mean()[None], batch["mask"])}

    steps = max(_LEAST_STEPS, len(kept) // (count * each))
    trained = top_layers(encoder, config.fine_tune_layers)
    trained = {key: array for key, array in trained.items() if not key.startswith("words/")}
    return Task.of(
        config,
        name,
        trained,
        loss,
        constants={key: array for key, array in encoder.weights.items() if key not in trained},
        weights={"contrastive": 1.0},
        optimizer=encoder_optimizer(config.fine_tune_rate, config.fine_tune_epochs * steps),
        # The rows of a batch meet each other, so to the loop it is one row, on one device.
        batch_size=1,
        plan=lambda _: list(np.arange(steps)[:, None]),
        gather=gather,
        validate=None,
        epochs=config.fine_tune_epochs,
    )
