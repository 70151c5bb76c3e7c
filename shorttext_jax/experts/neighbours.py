"""The graph of each row's nearest rows, and the places that a random walk on it gives them."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.vectors import unit_length

_ROWS_PER_BLOCK = 1024
_ROWS_PER_NEIGHBOUR, _FEWEST_NEIGHBOURS = 200, 20
_HUB_NEIGHBOURS, _HUB_PENALTY = 10, 0.5
_WALK_STEPS = 3
_SHIFT = 0.5  # This makes the largest eigenvalues those of largest size, which an SVD finds.


class Nearest(NamedTuple):
    """Holds each row's nearest rows, the nearest first, and their cosines."""

    rows: Int[np.ndarray, "rows count"]
    cosines: Float[np.ndarray, "rows count"]


def nearest(
    vectors: Vectors,
    count: int,
    among: Vectors | None = None,
    families: np.ndarray | None = None,
    penalties: np.ndarray | float = 0.0,
) -> Nearest:
    """Searches `among`, or else `vectors` without each row itself and those of its family.

    `penalties` are subtracted from the cosines, one for each row that may be found.
    """
    others, found = vectors if among is None else among, []
    families = np.arange(len(vectors)) if families is None else families
    count = min(count, len(others) - (among is None))
    for rows in blocks(np.arange(len(vectors)), _ROWS_PER_BLOCK):
        cosines = vectors[rows] @ others.T - penalties
        if among is None:
            cosines[families[rows, None] == families] = -2
        best = np.argpartition(cosines, -count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(cosines, best, axis=1), axis=1, kind="stable")
        best = np.take_along_axis(best, order, axis=1)
        found.append((best, np.take_along_axis(cosines, best, axis=1)))
    return Nearest(*map(np.concatenate, zip(*found, strict=True)))


def neighbour_graph(vectors: Vectors) -> sparse.csr_array:
    """Returns a symmetric graph in which a nearer neighbour has a heavier edge.

    More rows get more neighbours, so that the size of a file does not change its number of groups.
    """
    size = len(vectors)
    count = max(size // _ROWS_PER_NEIGHBOUR, min(_FEWEST_NEIGHBOURS, max(size // 4, 2)))
    # A vague text is near to everything, and would join groups that have nothing else in common.
    hubness = nearest(vectors, _HUB_NEIGHBOURS).cosines.mean(axis=1)
    rows = nearest(vectors, count, penalties=_HUB_PENALTY * hubness).rows
    weights = np.tile(1 / (np.arange(count, dtype=np.float32) + max(count / 10, 2)), size)
    graph = sparse.csr_array((weights, rows.ravel(), np.arange(size + 1) * count), (size, size))
    return graph + graph.T


class Spectrum(NamedTuple):
    """Holds the leading eigenvectors of a normalised graph. A value near 1 marks a tight group."""

    values: Float[np.ndarray, " count"]
    vectors: Float[np.ndarray, "rows count"]

    @classmethod
    def of(cls, graph: sparse.csr_array, count: int) -> Self:
        # The teacher's module imports this one, and predicting must not load scikit-learn.
        from sklearn.utils.extmath import randomized_svd

        scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
        shifted = (scale @ graph @ scale + _SHIFT * sparse.eye_array(graph.shape[0])).tocsr()
        count = min(count, graph.shape[0] - 1)
        vectors, values, _ = randomized_svd(
            shifted.astype(np.float32), count, n_oversamples=30, n_iter=12, random_state=0
        )
        return cls((values - _SHIFT).clip(0), vectors)

    def places(self, count: int) -> Vectors:
        """Returns a diffusion map: rows are near if short walks from them reach the same rows."""
        return unit_length(self.vectors[:, :count] * self.values[:count] ** _WALK_STEPS)
