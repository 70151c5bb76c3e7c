"""Each row's likeliest classes, with their evidence. All other classes count as one: the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.evaluation.listed import listed_truth
from shorttext_jax.experts.expert import Scores
from shorttext_jax.util.sparse_rows import from_columns, largest, row_numbers, with_values

IMPOSSIBLE = -1e4
"""A logit with no probability, that still adds and subtracts as infinity would not."""

_PLACE_OFFSET = 8  # With less, being first in one search would outweigh being high in all.


class Shortlist(NamedTuple):
    classes: Int[np.ndarray, "rows candidates"]
    evidence: Float[np.ndarray, "rows candidates kinds"]
    priors: Float[np.ndarray, "rows ranked"]  # rough logits of the candidates, then of the rest

    @classmethod
    def of(cls, priors: Scores, rough: Scores, kinds: list[Scores], size: int) -> "Shortlist":
        size = min(size, priors.shape[1])
        classes = np.argpartition(-rough, size - 1, axis=1)[:, :size]
        evidence = [np.take_along_axis(kind, classes, axis=1) for kind in kinds]
        rest = priors.copy()
        np.put_along_axis(rest, classes, IMPOSSIBLE, axis=1)
        listed = np.take_along_axis(priors, classes, axis=1)
        return cls(
            classes.astype(np.int32),
            np.stack(evidence, axis=-1, dtype=np.float32),
            np.column_stack([listed, special.logsumexp(rest, axis=1)]).astype(np.float32),
        )

    def truth(self, labels: sparse.csr_array) -> Bool[np.ndarray, "rows ranked"]:
        return listed_truth(self.classes, labels)

    def spread(self, logits: Float[np.ndarray, "rows ranked"], priors: Scores) -> Scores:
        """Returns a logit for every class. Those off the list keep their order in `priors`."""
        everyone = priors + (logits[:, -1:] - self.priors[:, -1:])
        np.put_along_axis(everyone, self.classes, logits[:, :-1], axis=1)
        return everyone


def with_rest(logits: Float[np.ndarray, "rows candidates"]) -> Float[np.ndarray, "rows ranked"]:
    """Adds a logit for the classes that no search found: that of the list's worse half."""
    worse = np.sort(logits, axis=1)[:, : (logits.shape[1] + 1) // 2]
    return np.column_stack([logits, special.logsumexp(worse, axis=1) + 1]).astype(np.float32)


def merged(searches: Sequence[sparse.csr_array], size: int) -> Int[np.ndarray, "rows candidates"]:
    """Returns the classes with the highest sums of 1 / place, over searches of rows × classes.

    A row for which too few are found is filled up with the first classes.
    """
    rows, classes = searches[0].shape
    first = np.broadcast_to(np.arange(size), (rows, size))
    total = from_columns(first, 1e-6 / (1 + first), classes)
    for found in searches:
        numbers = row_numbers(found)
        order, places = np.lexsort((found.indices, -found.data, numbers)), np.empty(found.nnz)
        places[order] = np.arange(found.nnz) - found.indptr[numbers]
        total += with_values(found, 1 / (_PLACE_OFFSET + places)).sorted_indices()
    return largest(total, size).indices.reshape(rows, size)
