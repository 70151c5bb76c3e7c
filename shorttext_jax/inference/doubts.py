"""The rule by which a label is likely wrong, which `review` and the report share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Real
from scipy import sparse

from shorttext_jax.evaluation.listed import Listed, Logits
from shorttext_jax.evaluation.ranking import listed_probabilities, probabilities
from shorttext_jax.util.blocks import blocks

_LEAST_ODDS = 4.0  # of the suggestion against the given label
_LISTED_ROWS = 32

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
    columns: Int[np.ndarray, " _columns"] | None = None  # The matrices' classes, if not all.


def blocks_of(
    rows: Int[np.ndarray, " rows"],
    logits: Logits,
    truth: sparse.csr_array,
    classes: list[str],
    class_sizes: Real[np.ndarray, " classes"],
    multi_label: bool,
) -> Iterator[Block]:
    """Yields the rows as blocks. With shortlists, a block has only the classes of its own rows."""
    if not isinstance(logits, Listed):
        yield Block(rows, probabilities(logits, multi_label), truth.toarray(), classes, class_sizes)
        return
    listed, other = listed_probabilities(logits, multi_label)
    for here in blocks(np.arange(len(rows)), _LISTED_ROWS):
        labels = truth[here]
        columns = np.union1d(logits.classes[here], labels.indices)
        chances = other[here].repeat(len(columns), axis=1)
        np.put_along_axis(chances, columns.searchsorted(logits.classes[here]), listed[here], axis=1)
        yield Block(
            rows[here], chances, labels[:, columns].toarray(), classes, class_sizes, columns
        )


def doubted(blocks: Iterable[Block], multi_label: bool) -> list[Suggestion]:
    """Returns the rows whose labels are in doubt, the most contradicted first."""
    found = []
    for block in blocks:
        columns = np.arange(len(block.classes)) if block.columns is None else block.columns
        verdicts = (
            _against_each(block.chances, block.truth)
            if multi_label
            else _against_best(block.chances, block.truth, block.class_sizes, columns)
        )
        for row, against, suggested, chance in zip(block.rows, *verdicts, strict=True):
            if against > 0:
                labels = [block.classes[label] for label in columns[suggested]]
                found.append((-against, Suggestion(int(row), labels, float(chance))))
    return [suggestion for _, suggestion in sorted(found)]


def _against_best(
    chances: Chances, truth: Truth, sizes: Real[np.ndarray, " _sizes"], columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's doubt (0 for none), its suggested class, and that class's probability.

    A label is in doubt if it is far behind the best class, and less likely than a guess.
    """
    best_class, best = chances.argmax(axis=1), chances.max(axis=1)
    # A model knows a rare class less well and expects it less, which is no fault of the label.
    rarity = (np.median(sizes[sizes > 0]) if sizes.any() else 1) / np.maximum(
        truth @ sizes[columns], 1
    )
    given = ((chances * truth).sum(axis=1) * np.maximum(rarity, 1) ** 2).clip(1e-300)
    in_doubt = (best >= _LEAST_ODDS * given) & (given < 1 / len(sizes)) & truth.any(axis=1)
    return in_doubt * -np.log(given), np.arange(chances.shape[1]) == best_class[:, None], best


def _against_each(chances: Chances, truth: Truth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the same as `_against_best` for several labels a row, judging each class alone."""
    wrong = np.abs(chances - truth)
    in_doubt = wrong >= _LEAST_ODDS / (1 + _LEAST_ODDS)
    return (in_doubt * wrong).max(axis=1), truth ^ in_doubt, wrong.max(axis=1)
