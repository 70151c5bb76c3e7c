"""Turns logits into probabilities, and probabilities into labels."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.evaluation.listed import Listed, Logits

MAX_LABELS = 100
"""No row is given more labels than this."""


def probabilities(
    logits: Float[np.ndarray, "rows classes"], multi_label: bool
) -> Float[np.ndarray, "rows classes"]:
    """Returns the softmax of each row, or each sigmoid if a row may have several labels."""
    precise = logits.astype(np.float64)
    return special.expit(precise) if multi_label else special.softmax(precise, axis=1)


@dataclasses.dataclass(frozen=True)
class Ranking:
    """Holds each row's likeliest classes and their probabilities, the likeliest first."""

    classes: Int[np.ndarray, "rows ranks"]
    probabilities: Float[np.ndarray, "rows ranks"]

    @classmethod
    def of(cls, blocks: Iterable[Logits], multi_label: bool, top_k: int = 1) -> "Ranking":
        """Ranks blocks of logits, keeping `top_k` classes a row, or more for several labels."""
        depth = max(top_k, MAX_LABELS if multi_label else 1)
        classes, chances = [], []
        for logits in blocks:
            if isinstance(logits, Listed):
                order, found = _of_listed(logits, multi_label, depth)
                chances.append(found)
            elif depth == 1:  # only the best class's probability is needed
                order = logits.argmax(axis=1)[:, None]
                odds = np.exp(logits - np.take_along_axis(logits, order, axis=1))
                chances.append(1 / odds.sum(axis=1, keepdims=True, dtype=np.float64))
            else:
                order = _highest(logits, depth)
                chances.append(
                    np.take_along_axis(probabilities(logits, multi_label), order, axis=1)
                )
            classes.append(order.astype(np.int32))
        return cls(np.concatenate(classes), np.concatenate(chances))

    def __getitem__(self, rows: np.ndarray) -> "Ranking":
        return Ranking(self.classes[rows], self.probabilities[rows])

    def followed_by(self, other: "Ranking") -> "Ranking":
        return Ranking(
            np.concatenate([self.classes, other.classes]),
            np.concatenate([self.probabilities, other.probabilities]),
        )

    def chosen(self, threshold: float | None) -> Bool[np.ndarray, "rows ranks"]:
        """Marks the classes that reach the threshold or, without one, the likeliest class."""
        if threshold is not None:
            return self.probabilities >= threshold
        chosen = np.zeros(self.classes.shape, bool)
        chosen[:, 0] = True
        return chosen

    def correct(self, truth: sparse.csr_array) -> Bool[np.ndarray, "rows ranks"]:
        """Marks the ranked classes that are among their row's true labels."""
        rows = np.broadcast_to(np.arange(len(self.classes))[:, None], self.classes.shape)
        if not rows.size:
            return np.zeros(rows.shape, bool)
        return truth[rows.ravel(), self.classes.ravel()].reshape(rows.shape)

    def indicator(self, threshold: float | None, columns: int) -> sparse.csr_array:
        """Returns the chosen classes as a sparse matrix of rows × `columns`."""
        rows, ranks = np.nonzero(self.chosen(threshold))
        entries = (np.ones(len(rows), bool), (rows, self.classes[rows, ranks]))
        return sparse.csr_array(entries, shape=(len(self.classes), columns))


def listed_probabilities(
    logits: Listed, multi_label: bool
) -> tuple[Float[np.ndarray, "rows candidates"], Float[np.ndarray, "rows 1"]]:
    """Returns the probabilities of the listed classes, and that of any one class off the list."""
    listed, other = (part.astype(np.float64) for part in logits.shared())
    if multi_label:
        return special.expit(listed), special.expit(other)
    total = np.logaddexp.reduce(logits.logits.astype(np.float64), axis=1, keepdims=True)
    return np.exp(listed - total).clip(max=1), np.exp(other - total)


def _of_listed(logits: Listed, multi_label: bool, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Ranks the listed classes and, if they are too few, the first of the others after them."""
    listed, other = listed_probabilities(logits, multi_label)
    order = np.argsort(-logits.logits[:, :-1], axis=1, kind="stable")[:, :depth]
    classes, chances = (
        np.take_along_axis(each, order, axis=1) for each in (logits.classes, listed)
    )
    depth = min(depth, logits.class_count)
    if (missing := depth - order.shape[1]) <= 0:
        return classes, chances
    is_listed = np.zeros((len(order), depth + 1), bool)
    np.put_along_axis(is_listed, logits.classes.clip(max=depth), True, axis=1)
    others = np.argsort(is_listed[:, :depth], axis=1, kind="stable")[:, :missing]
    return np.hstack([classes, others]), np.hstack([chances, other.repeat(missing, axis=1)])


def _highest(logits: Float[np.ndarray, "rows classes"], depth: int) -> np.ndarray:
    """Returns each row's first `depth` classes. Of equal ones, the earlier class comes first."""
    if logits.shape[1] <= 8 * depth or not len(logits):
        return np.argsort(-logits, axis=1, kind="stable")[:, :depth]
    least = np.partition(logits, -depth, axis=1)[:, -depth, None]
    rows, classes = np.nonzero(~(logits < least))
    order = np.lexsort((-logits[rows, classes], rows))
    return classes[order][rows.searchsorted(np.arange(len(logits)))[:, None] + np.arange(depth)]


def best_threshold(ranking: Ranking, truth: sparse.csr_array) -> float:
    """Returns the threshold with the best micro F1. A tie goes to the one nearest to 0.5."""
    if not truth.nnz:
        return 0.5
    correct = ranking.correct(truth)

    def merit(threshold: float) -> tuple[float, float]:
        chosen = ranking.chosen(threshold)
        return (chosen & correct).sum() / (chosen.sum() + truth.nnz), -abs(threshold - 0.5)

    return max((step / 50 for step in range(1, 50)), key=merit)
