"""Finds the likeliest node at each depth of the tree, and the deepest that is sure enough."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.data.tree import Level
from shorttext_jax.evaluation.listed import Listed, Logits
from shorttext_jax.evaluation.ranking import listed_probabilities
from shorttext_jax.inference.precision import fewest_rows, lowest_passing, required_threshold

Chances = Float[np.ndarray, "rows levels"]

_ABOVE_EVEN = 0.02  # of the way from a node's share of the classes to 1
_CANDIDATES = 400


def likeliest_nodes(
    levels: Sequence[Level], logits: Logits
) -> tuple[Int[np.ndarray, "rows levels"], Chances]:
    """Returns each row's likeliest node at each level, and that node's probability.

    A node's probability is the sum of its classes'. It is set to 0 where it is hardly above what
    even odds would give, since a large node would otherwise take every unreadable text.
    """
    nodes, found = [], []
    for level, (best, highest) in zip(levels, _best_nodes(levels, logits), strict=True):
        even = np.bincount(level.of_class) / len(level.of_class)
        nodes.append(best)
        found.append(highest * (highest - even[best] > _ABOVE_EVEN * (1 - even[best])))
    return np.stack(nodes, axis=1), np.stack(found, axis=1)


def _best_nodes(levels: Sequence[Level], logits: Logits) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if not isinstance(logits, Listed):
        chances = special.softmax(logits.astype(np.float64), axis=1)
        for level in levels:
            node_chances = (chances @ level.members).clip(max=1)
            yield node_chances.argmax(axis=1), node_chances.max(axis=1)
        return
    listed, other = listed_probabilities(logits, False)
    rows = np.arange(len(listed))
    for level in levels:
        nodes = level.of_class[logits.classes]
        together = nodes[:, :, None] == nodes[:, None]
        sums = np.einsum("rij,rj->ri", together, listed - other)
        sums += other * np.bincount(level.of_class)[nodes]
        yield nodes[rows, sums.argmax(axis=1)], sums.max(axis=1).clip(max=1)


def deepest(chances: Chances, least: float) -> Int[np.ndarray, " rows"]:
    """Returns each row's deepest level whose probability reaches `least`, or -1 if none does."""
    reached = (chances >= least) & (chances > 0)
    return np.where(reached, np.arange(chances.shape[1]), -1).max(axis=1)


@dataclasses.dataclass(frozen=True)
class NodeRecord:
    """Records how sure each level's likeliest node was on held-out rows, and if it was right."""

    chances: Chances
    correct: Bool[np.ndarray, "rows levels"]

    @classmethod
    def of(
        cls,
        levels: Sequence[Level],
        logits: Logits,
        truth: sparse.csr_array,
    ) -> Self:
        nodes, chances = likeliest_nodes(levels, logits)
        rows = np.arange(len(nodes))
        correct = [
            (truth @ level.members)[rows, nodes[:, at]] > 0 for at, level in enumerate(levels)
        ]
        return cls(chances, np.stack(correct, axis=1))

    def threshold_for(self, precision: float) -> float:
        """Returns a threshold at which the answers reach `precision`, with 95% confidence."""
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
        """Returns candidate thresholds, and each one's answers: count, precision and confidence.

        A lower threshold gives more answers, and also deeper ones, so each is worked out afresh.
        """
        given = self.chances[self.chances > 0]
        thresholds = np.unique(np.quantile(given, np.linspace(0, 1, _CANDIDATES), method="lower"))
        found = []
        for threshold in thresholds[::-1]:
            depths = deepest(self.chances, threshold)
            answers = np.flatnonzero(depths >= 0), depths[depths >= 0]
            right, claimed = self.correct[answers].mean(), self.chances[answers].mean()
            found.append((threshold, len(answers[0]), right, claimed))
        return tuple(map(np.array, zip(*found, strict=True)))
