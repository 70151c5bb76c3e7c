"""Training a student on its soft targets."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.encoders.subwords import subword_texts
from shorttext_jax.experts.features import VectorCache
from shorttext_jax.layers.dropout import dropout, row_keys
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features, PieceTokenizer
from shorttext_jax.student.head import classify
from shorttext_jax.student.knowledge import kept_transformer, piece_vectors
from shorttext_jax.student.pieces import counted_rows, fit_pieces, spelling
from shorttext_jax.student.targets import soft_targets
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, repeated
from shorttext_jax.training.labels import class_loss, log_partition, validator
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks

# Every step updates the whole table, so more rows make larger batches and not more steps.
_LEAST_BATCH, _LEAST_STEPS, _MOST_STEPS = 128, 80, 200
_MAX_FEATURES = 512  # of a text
_FIRST_SPREAD, _DECAY_PER_EPOCH = 0.01, 0.75
_ENCODER_SCALE = 3.0  # brings a unit vector to the size of the rest
# How fast the table learns beside the rest, on few texts: the more an encoder knows, the slower.
_PACE_WITH_WORDS, _PACE_WITH_TRANSFORMER, _TEXTS_FOR_FULL_PACE = (
    0.2,
    0.02,
    200_000,
)
_FEWEST_STOPPING_ROWS = 500  # with fewer, the best epoch is one of chance


class _Inputs:
    """Texts as the student learns them: sparse features, and vectors that an encoder gives."""

    def __init__(
        self,
        texts: list[str],
        data: Dataset,
        encoder: StoredBert | None,
        teacher: Any,
        workspace: Workspace,
    ) -> None:
        self._cache = VectorCache(encoder, workspace) if encoder else None
        source = teacher.pretrained() if teacher and not encoder else None
        pretrained = source.subwords() if source else None
        if encoder:
            features = Features.of(subword_texts(encoder.library))
        else:
            features = Features.of(*fit_pieces(texts, counted_rows(data), pretrained))
        pieces = features.pieces
        spelt = sparse.eye_array(len(pieces), dtype=np.float32) if encoder else spelling(pieces)
        self.tokenizer = encoder or PieceTokenizer(features)
        # One column of zeros stands for none, since a checkpoint holds no empty array.
        none = np.zeros((len(pieces), 1), np.float32)
        self.words = piece_vectors(pieces, pretrained) if pretrained else none
        tokens = self.tokenizer.tokenize(texts)
        self.features = features.with_pairs(tokens)
        self.read = self.features.read(tokens)
        pairs = sparse.eye_array(len(self.features.pairs), dtype=np.float32)
        spelt = sparse.block_diag([spelt, pairs], format="csr")
        # Features × rows of the trained table, which has none for what no text holds.
        self.spelling = spelt[:, np.unique(spelt[np.unique(self.read.indices)].indices)]

    def vectors(self, texts: list[str], read: sparse.csr_array) -> Float[np.ndarray, "texts width"]:
        if self._cache:
            return _ENCODER_SCALE * self._cache.keep(texts)
        return read[:, : len(self.words)] @ self.words


def train_student(
    name: str, config: StudentConfig, data: Dataset, workspace: Workspace, teacher: Earlier | None
) -> tuple[Features, np.ndarray, Params, StoredBert | None, np.ndarray | None]:
    """Trains a student, and returns the fields of its `StudentScorer`."""
    scorer = teacher and teacher.scorer
    encoder = kept_transformer(config, scorer, workspace.encoder)
    targets = soft_targets(f"{name}_targets", config, data, workspace, teacher)
    inputs = _Inputs(targets.texts, data, encoder, scorer, workspace)
    rows = np.arange(len(targets.texts))
    pace = _PACE_WITH_TRANSFORMER if encoder else _PACE_WITH_WORDS if inputs.words.any() else 1
    spelt = inputs.spelling * np.float32(np.clip(len(rows) / _TEXTS_FOR_FULL_PACE, pace, 1))
    read, vectors = inputs.read @ spelt, inputs.vectors(targets.texts, inputs.read)
    # An encoder's vectors share a direction, which would slow the learning of the rest.
    centre = vectors.mean(axis=0) * bool(encoder)
    batch_size = max(_LEAST_BATCH, len(rows) // _MOST_STEPS)
    buckets = Buckets(Ragged(np.arange(read.nnz), read.indptr), rows, _MAX_FEATURES, batch_size)
    plan = repeated(buckets.plan, _LEAST_STEPS)
    per_row = {key: values for key, values in targets._asdict().items() if key != "texts"}

    def gather(rows: np.ndarray, _: np.random.Generator) -> Batch:
        places = buckets.tokens(rows)
        return {key: values[rows] for key, values in per_row.items()} | {
            "features": read.indices[places],
            "values": read.data[places] * (places != PADDING),
            "vectors": vectors[rows] - centre,
        }

    def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
        for texts in (data.query(block).texts for block in blocks(rows)):
            features = inputs.features.read(inputs.tokenizer.tokenize(texts))
            projected = (inputs.vectors(texts, features) - centre) @ params["projection"]
            yield config.temperature * classify(
                params["head"], features @ spelt @ params["table"] + projected
            )

    stops = not teacher or len(data.rows(Split.VALIDATION)) >= _FEWEST_STOPPING_ROWS
    steps = len(plan(np.random.default_rng(0)))
    rate = optax.exponential_decay(config.learning_rate, steps, _DECAY_PER_EPOCH)
    task = Task.of(
        config,
        name=name,
        params=_initial_params(config, spelt.shape[1], len(centre), len(data.classes)),
        loss=functools.partial(_loss, config, data.multi_label),
        optimizer=optax.adam(rate),
        batch_size=batch_size,
        plan=plan,
        gather=gather,
        validate=validator(data, score) if stops else None,
    )
    params = loop.train(task, workspace)
    table, projection = spelt @ params["table"], params["projection"]
    head = _folded(config, params["head"], -centre @ projection)
    if not encoder:
        table[: len(inputs.words)] += inputs.words @ projection
        return inputs.features, table.astype(np.float16), head, None, None
    return inputs.features, table.astype(np.float16), head, encoder, _ENCODER_SCALE * projection


def _folded(config: StudentConfig, head: Params, shift: Float[np.ndarray, " width"]) -> Params:
    """Returns the head that adds `shift` to its input, and gives logits at a temperature of 1."""
    return head | {
        "hidden_bias": head["hidden_bias"] + shift @ head["hidden"],
        "output": config.temperature * head["output"],
        "output_bias": config.temperature * (head["output_bias"] + shift @ head["output"]),
    }


def _initial_params(config: StudentConfig, features: int, given: int, classes: int) -> Params:
    rng, (width, hidden) = np.random.default_rng(config.seed), config.widths(classes)

    def normal(spread: float, *shape: int) -> np.ndarray:
        return spread * rng.standard_normal(shape, np.float32)

    head = {
        "hidden": normal(width**-0.5, width, hidden),
        "hidden_bias": np.zeros(hidden, np.float32),
        "back": np.zeros((hidden, width), np.float32),
        "output": normal(width**-0.5, width, classes),
        "output_bias": np.zeros(classes, np.float32),
    }
    sizes = {"table": features, "projection": given}
    return {name: normal(_FIRST_SPREAD, size, width) for name, size in sizes.items()} | {
        "head": head
    }


def _loss(
    config: StudentConfig, multi_label: bool, params: Params, _: Params, batch: Batch, key: Array
) -> dict[str, Term]:
    """Returns cross-entropy against the teacher's probabilities and against any labels."""
    values = dropout(batch["values"], config.dropout, row_keys(key, batch["row"]), site=0)
    vectors = jnp.einsum("rf,rfw->rw", values, params["table"][batch["features"]])
    logits = classify(params["head"], vectors + batch["vectors"] @ params["projection"])
    listed, chances = jnp.take_along_axis(logits, batch["classes"], 1), batch["probabilities"]
    expected = jnp.sum(chances * listed, axis=1)
    if not multi_label and (others := logits.shape[1] - listed.shape[1]):
        # The classes that a target does not list share what is left.
        expected += (1 - chances.sum(1)) * (logits.sum(1) - listed.sum(1)) / others
    taught = config.temperature * (log_partition(logits, multi_label) - expected)
    labelled, shares = (
        class_loss(config.temperature * logits, batch["labels"], multi_label),
        batch["label_shares"],
    )
    losses = batch["weights"] * (shares * labelled + (1 - shares) * taught)
    return {"class": Term.over(losses, batch["mask"])}
