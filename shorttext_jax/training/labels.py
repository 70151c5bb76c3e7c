"""Labels as a batch carries them, and the loss on them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.splits import group_labels
from shorttext_jax.evaluation.metrics import Metrics, validate
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.training.task import Batch, Params
from shorttext_jax.util.blocks import ScoreBlocks


class Targets:
    """Holds the training rows' labels and weights, for gathering into batches."""

    def __init__(self, data: Dataset, class_weight: str) -> None:
        rows = data.rows(Split.TRAIN)
        self._labels = Ragged(data.labels.indices, data.labels.indptr)
        self._width = int(self._labels.lengths[rows].max(initial=1))
        self.weights = np.ones(len(data.texts), np.float32)
        if class_weight == "balanced" and len(rows):
            # A row with several labels takes the mean of their weights. Having none is a class.
            labels = group_labels(data.labels[rows], np.arange(len(rows))).astype(np.float32)
            shares = 1 / np.maximum(labels.sum(axis=0), 1)
            self.weights[rows] = labels @ shares / labels.sum(axis=1)
        if data.weights is not None:
            self.weights *= data.weights
        self.weights /= self.weights[rows].mean() if len(rows) else 1

    def labels(self, rows: Int[np.ndarray, " rows"]) -> Int[np.ndarray, "rows labels"]:
        return self._labels.padded(rows, self._width)

    def gather(self, rows: Int[np.ndarray, " rows"]) -> Batch:
        return {"labels": self.labels(rows), "weight": self.weights[rows]}


def class_loss(
    logits: Float[Array, "rows classes"], labels: Int[Array, "rows labels"], multi_label: bool
) -> Float[Array, " rows"]:
    """Returns softmax cross-entropy or, for multi-label, the sum of binary cross-entropies."""
    true_logits = jnp.take_along_axis(logits, labels, axis=1).sum(axis=1, where=labels != PADDING)
    return log_partition(logits, multi_label) - true_logits


def log_partition(logits: Float[Array, "rows classes"], multi_label: bool) -> Float[Array, " rows"]:
    return jax.nn.softplus(logits).sum(axis=1) if multi_label else jax.nn.logsumexp(logits, axis=1)


def validator(
    data: Dataset, score: Callable[[Params, np.ndarray], ScoreBlocks]
) -> Callable[[Params], Metrics] | None:
    """Returns a task's `validate` function, or None if there are no validation rows.

    `score` takes the parameters and row numbers, and yields those rows' logits.
    """
    rows = data.rows(Split.VALIDATION)
    if not len(rows):
        return None
    truth = data.labels[rows]
    return lambda params: validate(score(params, rows), truth, data.multi_label)
