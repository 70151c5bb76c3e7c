"""Training an expert that is a network: once on the training rows, then briefly on all rows."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
import optax
from jaxtyping import Array

from shorttext_jax.experts.expert import Fold
from shorttext_jax.layers.context_network import ContextNetwork, Output
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.batching import repeated
from shorttext_jax.training.labels import Targets, class_loss, validator
from shorttext_jax.training.task import Batch, Params, Plan, Task, Term
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.digest import digest

_LEAST_STEPS = 40  # An epoch repeats the rows until it has this many steps.
_WEIGHT_DECAY, _DECAY_PER_EPOCH = 0.05, 0.75
_LAST_RATE = 0.15  # The pass over all the rows starts at this share of the learning rate.
_CONTEXT_SCALE = 5.0  # This brings one minus a cosine to the size of a cross-entropy.


def network_task(
    fold: Fold,
    name: str,
    plan: Plan,
    inputs: Callable[[np.ndarray, np.random.Generator], Batch],
    score: Callable[[Params, np.ndarray], ScoreBlocks],
    example: np.ndarray | None = None,
) -> Task:
    """Returns the task. `inputs` gives a batch its `inputs`, and perhaps a context `excerpt`."""
    config, data, words = fold.config, fold.data, fold.features.word_vectors
    network = ContextNetwork(len(data.classes), config.network_size, config.dropout)
    targets, plan = Targets(data, config.class_weight), repeated(plan, _LEAST_STEPS)
    generates = config.context_weight and has_training_context(data)
    contexts = words.mean(fold.context_tokens) if generates else None

    def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        batch = targets.gather(rows) | inputs(rows, rng)
        return batch if contexts is None else batch | {"context": contexts[rows]}

    rng = np.random.default_rng(0)
    if fold.start:
        params = fold.start.params
    else:
        example = inputs(fold.training[:1], rng)["inputs"] if example is None else example
        key = jax.random.key(config.seed)
        params = jax.jit(network.init)(key, example, words.vectors)["params"]
    steps = len(plan(rng))
    rate = optax.exponential_decay(config.learning_rate, steps, _DECAY_PER_EPOCH)
    task = Task.of(
        config,
        name,
        params,
        functools.partial(_loss, network, data.multi_label),
        constants=words.vectors,
        weights={
            "class": 1.0,
            "excerpt": config.context_rows,
            "context": _CONTEXT_SCALE * config.context_weight,
        },
        optimizer=optax.adamw(rate, weight_decay=_WEIGHT_DECAY),
        plan=plan,
        gather=gather,
        validate=validator(data, score),
    )
    if fold.start is None:
        return task
    rate = optax.linear_schedule(_LAST_RATE * config.learning_rate, 0, steps)
    return dataclasses.replace(
        task,
        name=f"{name}_on_all_rows",
        start=digest(*jax.tree.leaves(params))[:8],
        optimizer=optax.adamw(rate, weight_decay=_WEIGHT_DECAY),
        epochs=1,
    )


def _loss(
    network: ContextNetwork,
    multi_label: bool,
    params: Params,
    table: Array,
    batch: Batch,
    key: Array,
) -> dict[str, Term]:
    def classify(inputs: Array, mask: Array, key: Array) -> tuple[Output, Term]:
        output: Output = network.apply(  # type: ignore[assignment]
            {"params": params}, inputs, table, row_keys(key, batch["row"])
        )
        losses = batch["weight"] * class_loss(output.logits, batch["labels"], multi_label)
        return output, Term.over(losses, mask)

    text_key, excerpt_key = jax.random.split(key)
    output, term = classify(batch["inputs"], batch["mask"], text_key)
    terms = {"class": term}
    if "excerpt" in batch:
        present = batch["mask"] & (batch["excerpt"][:, 0] != PADDING)
        terms["excerpt"] = classify(batch["excerpt"], present, excerpt_key)[1]
    if "context" in batch:
        distances = optax.cosine_distance(output.context, batch["context"], epsilon=1e-6)
        terms["context"] = Term.over(distances, batch["mask"] & batch["context"].any(axis=1))
    return terms
