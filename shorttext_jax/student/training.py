"""Training a student on its soft targets."""

import functools

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.dropout import dropout, row_keys
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features
from shorttext_jax.student.head import classify
from shorttext_jax.student.targets import soft_targets
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, repeated
from shorttext_jax.training.labels import log_partition, validator
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks

# Every step updates the whole table, so more rows make larger batches and not more steps.
_LEAST_BATCH, _LEAST_STEPS, _MOST_STEPS = 128, 40, 200
_MAX_FEATURES = 512  # of a text
_FIRST_SPREAD, _DECAY_PER_EPOCH = 0.01, 0.75


def train_student(
    name: str, config: StudentConfig, data: Dataset, workspace: Workspace, teacher: Earlier | None
) -> tuple[Features, np.ndarray, Params]:
    targets = soft_targets(f"{name}_targets", config, data, workspace, teacher)
    features, rows = Features.fit(targets.texts), np.arange(len(targets.texts))
    spelling = features.spelling()
    spelt = features.read(targets.texts).tocsr() @ spelling
    entries = Ragged(np.arange(spelt.nnz), spelt.indptr)
    batch_size = max(_LEAST_BATCH, len(rows) // _MOST_STEPS)
    buckets = Buckets(entries, rows, _MAX_FEATURES, batch_size)
    plan = repeated(buckets.plan, _LEAST_STEPS)

    def gather(rows: np.ndarray, _: np.random.Generator) -> Batch:
        places = buckets.tokens(rows)
        return {
            "features": spelt.indices[places],
            "values": spelt.data[places] * (places != PADDING),
            "classes": targets.classes[rows],
            "probabilities": targets.probabilities[rows],
            "weight": targets.weights[rows],
        }

    def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
        table = spelling @ params["table"]
        for block in blocks(rows):
            yield classify(params["head"], features.read(data.query(block).texts) @ table)

    steps = len(plan(np.random.default_rng(0)))
    task = Task.of(
        config,
        name=name,
        params=_initial_params(config, len(features), len(data.classes)),
        loss=functools.partial(_loss, config.dropout, data.multi_label),
        optimizer=optax.adam(
            optax.exponential_decay(config.learning_rate, steps, _DECAY_PER_EPOCH)
        ),
        batch_size=batch_size,
        plan=plan,
        gather=gather,
        validate=validator(data, score),
    )
    params = loop.train(task, workspace)
    return features, (spelling @ params["table"]).astype(np.float16), params["head"]


def _initial_params(config: StudentConfig, features: int, classes: int) -> Params:
    rng, width, hidden = (
        np.random.default_rng(config.seed),
        config.embedding_size,
        config.hidden_size,
    )

    def normal(spread: float, *shape: int) -> np.ndarray:
        return spread * rng.standard_normal(shape, np.float32)

    head = {
        "hidden": normal(width**-0.5, width, hidden),
        "hidden_bias": np.zeros(hidden, np.float32),
        "back": np.zeros((hidden, width), np.float32),
        "output": normal(width**-0.5, width, classes),
        "output_bias": np.zeros(classes, np.float32),
    }
    return {"table": normal(_FIRST_SPREAD, features, width), "head": head}


def _loss(
    rate: float, multi_label: bool, params: Params, _: Params, batch: Batch, key: Array
) -> dict[str, Term]:
    """Cross-entropy against soft targets. A class that a target does not list has a target of 0."""
    values = dropout(batch["values"], rate, row_keys(key, batch["row"]), site=0)
    vectors = jnp.einsum("rf,rfw->rw", values, params["table"][batch["features"]])
    logits = classify(params["head"], vectors)
    expected = jnp.sum(batch["probabilities"] * jnp.take_along_axis(logits, batch["classes"], 1), 1)
    total = log_partition(logits, multi_label)
    return {"class": Term.over(batch["weight"] * (total - expected), batch["mask"])}
