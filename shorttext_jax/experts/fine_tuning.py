"""Training the encoder's top layers together with the network that reads it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.flax_bert import pooled
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.network import EncoderNetwork, vector_logits
from shorttext_jax.experts.network_training import network_task
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.batching import Buckets
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.devices import by_backend
from shorttext_jax.util.vectors import unit_length

_BATCHES_PER_BUCKET = 4  # a step is so dear that padding soon costs more than compiling
_WARM_UP = 0.1  # of the steps; a new head's first gradients would harm the encoder
_WEIGHT_DECAY, _LONGEST_GRADIENT = 0.01, 1.0


def fine_tuning_task(encoder: BertEncoder, fold: Fold) -> Task:
    """Returns a task whose parameters are `head`, and the trained weights of the `encoder`."""
    config, data = fold.config, fold.data
    tokens, training = encoder.tokenize(data.texts), fold.training
    buckets = Buckets(tokens, training, config.max_length, config.batch_size, _BATCHES_PER_BUCKET)

    packs = by_backend(cpu=jax.device_count() == 1, accelerator=False)

    def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
        vectors = encoder.with_weights(params["encoder"]).embed(data.query(rows).texts)
        yield vector_logits(params["head"], unit_length(vectors))

    def inputs(rows: np.ndarray, _: np.random.Generator) -> Batch:
        # A GPU pads more and compiles less. The rows stay the same, so a run can change devices.
        padded = buckets.tokens(rows, least=by_backend(cpu=1, accelerator=64))
        # Its width tells the compiled step how many real tokens a row has at most, on average.
        mean = -(-np.sum(padded != PADDING) // config.batch_size) if packs else 0
        return {"tokens": padded, "mean_length": np.zeros((len(rows), mean), bool)}

    example = np.zeros((1, encoder.width), np.float32)
    head = network_task(fold, EncoderNetwork.name, buckets.plan, inputs, score, example)

    def loss(params: Params, constants: Params, batch: Batch, key: Array) -> dict[str, Term]:
        weights, capacity = constants["frozen"] | params["encoder"], batch["mean_length"].size
        vectors = pooled(encoder.config, weights, batch["tokens"], capacity)
        inputs = vectors / optax.safe_norm(vectors, 1e-12, axis=1, keepdims=True)
        return head.loss(params["head"], constants["head"], batch | {"inputs": inputs}, key)

    trained = top_layers(encoder, config.fine_tune_layers)
    frozen = {name: array for name, array in encoder.weights.items() if name not in trained}
    steps = config.fine_tune_epochs * len(head.plan(np.random.default_rng(0)))
    rates = {"encoder": config.fine_tune_rate, "head": config.learning_rate}
    return dataclasses.replace(
        head,
        name="fine_tuning",
        params={"encoder": trained, "head": head.params},
        constants={"frozen": frozen, "head": head.constants},
        loss=loss,
        optimizer=encoder_optimizer(rates, steps),
        # The schedule runs down to zero, so --epochs, which may grow on resume, has no say.
        epochs=config.fine_tune_epochs,
        patience=config.fine_tune_epochs,
    )


def top_layers(encoder: BertEncoder, count: int) -> Params:
    bert = encoder.config.bert
    if count >= (layers := bert.layers):
        rounded = ("words/", "word_scales/") if bert.scaled_words else ()
        return {
            name: array for name, array in encoder.weights.items() if not name.startswith(rounded)
        }
    top = ("dense_", *(f"layer_{index}/" for index in range(layers - count, layers)))
    return {name: array for name, array in encoder.weights.items() if name.startswith(top)}


def encoder_optimizer(rate: float | dict[str, float], steps: int) -> optax.GradientTransformation:
    """`rate` is the highest step size: of all the parameters, or of each named part of them."""
    if isinstance(rate, dict):
        parts = {part: _adam(own, steps) for part, own in rate.items()}
        adam = optax.partition(parts, {part: part for part in parts})
    else:
        adam = _adam(rate, steps)
    return optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), adam)


def _adam(rate: float, steps: int) -> optax.GradientTransformation:
    def rise_and_fall(step: Array) -> Array:
        done = (step + 0.5) / steps
        return rate * jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    return optax.adamw(rise_and_fall, weight_decay=_WEIGHT_DECAY)
