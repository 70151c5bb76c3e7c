"""Answers at any depth of the tree: each level's likeliest node, and the deepest sure enough."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.data.tree import Level
from shorttext_jax.inference.precision import fewest_rows, lowest_passing, required_threshold

Chances = Float[np.ndarray, "rows levels"]

_ABOVE_EVEN = 0.02  # of the way from a node's share of the classes to 1
_CANDIDATES = 400


def likeliest_nodes(
    levels: Sequence[Level], logits: Float[np.ndarray, "rows classes"]
) -> tuple[Int[np.ndarray, "rows levels"], Chances]:
    """A node's probability is the sum of its classes'.

    It is 0 where even odds would give as much, or a large node would take every unreadable text.
    """
    chances, nodes, found = special.softmax(logits.astype(np.float64), axis=1), [], []
    for level in levels:
        own, even = (
            (chances @ level.members).clip(max=1),
            np.bincount(level.of_class) / len(level.of_class),
        )
        nodes.append(best := own.argmax(axis=1))
        highest = own.max(axis=1)
        found.append(highest * (highest - even[best] > _ABOVE_EVEN * (1 - even[best])))
    return np.stack(nodes, axis=1), np.stack(found, axis=1)


def deepest(chances: Chances, least: float) -> Int[np.ndarray, " rows"]:
    """Each row's last level that reaches `least`, or -1."""
    reached = (chances >= least) & (chances > 0)
    return np.where(reached, np.arange(chances.shape[1]), -1).max(axis=1)


@dataclasses.dataclass(frozen=True)
class NodeRecord:
    """How each level's likeliest node fared on held-out rows."""

    chances: Chances
    correct: Bool[np.ndarray, "rows levels"]

    @classmethod
    def of(
        cls,
        levels: Sequence[Level],
        logits: Float[np.ndarray, "rows classes"],
        truth: sparse.csr_array,
    ) -> Self:
        nodes, chances = likeliest_nodes(levels, logits)
        rows = np.arange(len(nodes))
        correct = [(truth @ own.members)[rows, nodes[:, at]] > 0 for at, own in enumerate(levels)]
        return cls(chances, np.stack(correct, axis=1))

    def threshold_for(self, precision: float) -> float:
        """At it, all depths' answers together reach `precision`, for 19 in 20 such records."""
        rows = int(self.chances.any(axis=1).sum())
        return required_threshold(self._test, precision, rows)

    def _test(self, precision: float) -> float | None:
        thresholds, counts, shares, claimed = self._curve
        if precision <= 0 or not (enough := counts >= fewest_rows(precision)).any():
            return float(thresholds[-1]) if precision <= 0 else None
        return lowest_passing(
            thresholds[enough], counts[enough], shares[enough], claimed[enough], precision
        )

    @functools.cached_property
    def _curve(self) -> tuple[np.ndarray, ...]:
        """A lower threshold gives more answers, and deeper ones, so each is worked out afresh."""
        given = self.chances[self.chances > 0]
        thresholds = np.unique(np.quantile(given, np.linspace(0, 1, _CANDIDATES), method="lower"))
        found = []
        for threshold in thresholds[::-1]:
            depths = deepest(self.chances, threshold)
            answers = np.flatnonzero(depths >= 0), depths[depths >= 0]
            right, claimed = self.correct[answers].mean(), self.chances[answers].mean()
            found.append((threshold, len(answers[0]), right, claimed))
        return tuple(map(np.array, zip(*found, strict=True)))
