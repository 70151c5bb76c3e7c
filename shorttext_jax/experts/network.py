"""Experts that are networks, for many rows. Each trains once, then goes on over all the rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar, Self

import jax
import numpy as np
import optax
from jaxtyping import Array

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import FEW_ROWS, Evidence, Expert, Fold, tunes_a_classifier
from shorttext_jax.experts.rows import Features, Rows
from shorttext_jax.layers.context_network import ContextNetwork, Output
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training import loop
from shorttext_jax.training.batching import in_fixed_batches, repeated, shuffled_batches
from shorttext_jax.training.labels import Targets, class_loss, validator
from shorttext_jax.training.task import Batch, Params, Plan, Task, Term
from shorttext_jax.training.warm_start import with_new_classes
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.digest import digest
from shorttext_jax.util.storage import Tree

_LEAST_STEPS = 40  # of an epoch
_WEIGHT_DECAY, _DECAY_PER_EPOCH = 0.05, 0.75
_LAST_RATE = 0.15  # of the learning rate, for the pass over all the rows
_CONTEXT_SCALE = 5.0  # brings one minus a cosine to the size of a cross-entropy


@dataclasses.dataclass(frozen=True)
class EncoderNetwork(Expert):
    name: ClassVar[str] = "encoder_network"
    weights: ClassVar[dict[str, float]] = {"logit": 0.5}
    reads_vectors: ClassVar[bool] = True
    is_network: ClassVar[bool] = True

    params: Tree

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        # With a graph, the ranker gains more from several folds than a network would give.
        many = len(data.rows(Split.TRAIN)) > FEW_ROWS and "graph" not in config.uses
        return tunes_a_classifier(config, data) or (many and config.encoder != "none")

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        def embedded(rows: np.ndarray) -> np.ndarray:
            return fold.features.embed(fold.data.query(rows).texts)

        def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
            run = logits_of(params, fold.features)
            return (in_fixed_batches(run, embedded(block)) for block in blocks(rows))

        plan = shuffled_batches(fold.training, fold.config.batch_size)
        task = network_task(fold, cls.name, plan, lambda rows, _: {"inputs": embedded(rows)}, score)
        return cls(loop.train(task, fold.workspace))

    def score(self, rows: Rows) -> Evidence:
        return {"logit": in_fixed_batches(logits_of(self.params, rows.features), rows.vectors)}


def logits_of(params: Params, features: Features) -> Callable[[np.ndarray], np.ndarray]:
    """The network with these parameters, as a function of a batch of tokens or of vectors."""
    hidden, classes = params["output"]["kernel"].shape
    network = ContextNetwork(classes, hidden // 2, 0.0)
    return functools.partial(_logits, network, params, features.word_vectors.on_device)


def network_task(
    fold: Fold,
    name: str,
    plan: Plan,
    inputs: Callable[[np.ndarray, np.random.Generator], Batch],
    score: Callable[[Params, np.ndarray], ScoreBlocks],
    example: np.ndarray | None = None,
) -> Task:
    """`inputs` gives `inputs` for some rows, and perhaps an `excerpt` of their contexts."""
    config, data, words = fold.config, fold.data, fold.features.word_vectors
    network = ContextNetwork(len(data.classes), config.network_size, config.dropout)
    targets, plan = Targets(data, config.class_weight), repeated(plan, _LEAST_STEPS)
    generates = config.context_weight and has_training_context(data)
    contexts = words.mean(fold.context_tokens) if generates else None

    def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        batch = targets.gather(rows) | inputs(rows, rng)
        return batch if contexts is None else batch | {"context": contexts[rows]}

    rng = np.random.default_rng(0)
    if earlier := fold.earlier.get(name):
        output = with_new_classes(earlier.params["output"], fold.columns, network.classes)
        params = earlier.params | {"output": output}
    else:
        example = inputs(fold.training[:1], rng)["inputs"] if example is None else example
        params = jax.jit(network.init)(jax.random.key(config.seed), example, words.vectors)[
            "params"
        ]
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
    if not (fold.last and earlier):
        return task
    rate = optax.linear_schedule(_LAST_RATE * config.learning_rate, 0, steps)
    return dataclasses.replace(
        task,
        name=f"{name}_on_all_rows",
        start=digest(*jax.tree.leaves(params))[:8],
        optimizer=optax.adamw(rate, weight_decay=_WEIGHT_DECAY),
        epochs=1,
    )


@functools.partial(jax.jit, static_argnums=0)
def _logits(network: ContextNetwork, params: Params, word_vectors: Array, inputs: Array) -> Array:
    return network.apply({"params": params}, inputs, word_vectors).logits  # type: ignore[union-attr]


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
