"""The rule by which a label is likely wrong, which `review` and the report share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Real

_LEAST_ODDS = 4.0  # of the suggestion against the given label

Chances = Float[np.ndarray, "rows classes"]
Truth = Bool[np.ndarray, "rows classes"]


class Suggestion(NamedTuple):
    """Holds the labels that the model proposes for one row, and how sure it is."""

    row: int
    labels: list[str]
    probability: float


class Block(NamedTuple):
    """Labelled rows, with probabilities from a model that has not seen them."""

    rows: Int[np.ndarray, " rows"]
    chances: Chances
    truth: Truth
    classes: list[str]
    class_sizes: Real[np.ndarray, " classes"]  # The rows that the model had of each class.


def doubted(blocks: Iterable[Block], multi_label: bool) -> list[Suggestion]:
    """Returns the rows whose labels are in doubt, the most contradicted first."""
    found = []
    for rows, chances, truth, classes, sizes in blocks:
        verdicts = (
            _against_each(chances, truth) if multi_label else _against_best(chances, truth, sizes)
        )
        for row, against, suggested, chance in zip(rows, *verdicts, strict=True):
            if against > 0:
                labels = [classes[label] for label in np.flatnonzero(suggested)]
                found.append((-against, Suggestion(int(row), labels, float(chance))))
    return [suggestion for _, suggestion in sorted(found)]


def _against_best(
    chances: Chances, truth: Truth, sizes: Real[np.ndarray, " classes"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's doubt (0 for none), its suggested class, and that class's probability.

    A label is in doubt if it is far behind the best class, and less likely than a guess.
    """
    best_class, best = chances.argmax(axis=1), chances.max(axis=1)
    # A model knows a rare class less well and expects it less, which is no fault of the label.
    rarity = np.median(sizes[sizes > 0]) / np.maximum(truth @ sizes, 1) if sizes.any() else 1
    given = ((chances * truth).sum(axis=1) * np.maximum(rarity, 1) ** 2).clip(1e-300)
    in_doubt = (best >= _LEAST_ODDS * given) & (given < 1 / chances.shape[1]) & truth.any(axis=1)
    return in_doubt * -np.log(given), np.arange(chances.shape[1]) == best_class[:, None], best


def _against_each(chances: Chances, truth: Truth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the same as `_against_best` for several labels a row, judging each class alone."""
    wrong = np.abs(chances - truth)
    in_doubt = wrong >= _LEAST_ODDS / (1 + _LEAST_ODDS)
    return (in_doubt * wrong).max(axis=1), truth ^ in_doubt, wrong.max(axis=1)
