"""Finding a text's nearest entries, by n-grams or by vectors, without reading every entry."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.sparse_rows import from_columns, largest, only, row_numbers

_LONGEST_LIST = 2000  # A feature lists only this many entries: those in which it weighs the most.
# A query reads this many listed entries for each that it returns, however many there are.
_READ_PER_FOUND, _LEAST_READ = 200, 5000
_SCORES_PER_BLOCK = 1 << 23
_VECTORS_PER_CELL, _CELLS_READ = 256, 24


@dataclasses.dataclass(frozen=True)
class NgramIndex:
    """An inverted index: for each feature, the entries that have it."""

    lists: sparse.csr_array  # features × entries

    @classmethod
    def of(cls, entries: sparse.csr_array) -> Self:
        return cls(largest(sparse.csr_array(entries.T), _LONGEST_LIST))

    def nearest(self, queries: sparse.csr_array, count: Any) -> sparse.csr_array:
        """Returns queries × entries, with each query's `count` highest dot products.

        A query's commonest features are passed over if they would take too long to read, so a
        product may be too low.
        """
        counts, found = np.broadcast_to(count, queries.shape[:1]), []
        for rows in blocks(np.arange(queries.shape[0]), 256):
            read = self._affordable(
                queries[rows], np.maximum(_READ_PER_FOUND * counts[rows], _LEAST_READ)
            )
            found.append(largest(read @ self.lists, counts[rows]))
        nothing = sparse.csr_array((0, self.lists.shape[1]), dtype=np.float32)
        return sparse.vstack([nothing, *found], format="csr")

    def _affordable(self, queries: sparse.csr_array, most: np.ndarray) -> sparse.csr_array:
        """Keeps each query's features that weigh the most for the length of their lists."""
        starts, rows = self.lists.indptr, row_numbers(queries)
        lengths = starts[queries.indices + 1] - starts[queries.indices]
        costs = np.log1p(lengths / np.maximum(queries.data**2, 1e-12))
        order = np.argsort(rows * (costs.max(initial=0) + 1.0).astype(float) + costs)
        read = np.concatenate([[0], np.cumsum(lengths[order])])
        fits = read[1:] - read[queries.indptr[rows]] <= most[rows]
        return only(queries, np.sort(order[fits]))


@dataclasses.dataclass(frozen=True)
class VectorIndex:
    """Vectors of length 1. Many are divided into cells, of which Faiss reads the nearest few."""

    vectors: Float[np.ndarray, "entries width"]  # in 16 bits
    centres: Float[np.ndarray, "cells width"] | None
    cells: Int[np.ndarray, " entries"] | None

    @classmethod
    def of(cls, vectors: Vectors, most_exact: int) -> Self:
        if len(vectors) <= most_exact:
            return cls(vectors.astype(np.float16), None, None)
        import faiss

        count = -(-len(vectors) // _VECTORS_PER_CELL)
        settings = {"niter": 6, "spherical": True, "max_points_per_centroid": 64}
        means = faiss.Kmeans(vectors.shape[1], count, min_points_per_centroid=1, **settings)
        means.train(vectors)
        centres = np.asarray(means.centroids)
        cells = [(block @ centres.T).argmax(axis=1) for block in blocks(vectors)]
        return cls(vectors.astype(np.float16), centres, np.concatenate(cells))

    def nearest(self, queries: Vectors, count: int) -> sparse.csr_array:
        """Returns queries × entries, with each query's `count` highest cosines if above 0."""
        size = len(self.vectors)
        count = min(count, size)
        if self.centres is not None:
            cosines, entries = self._faiss.search(queries, count)  # A missing entry is -1.
        else:
            cosines = np.zeros((len(queries), count), np.float32)
            entries = np.zeros(cosines.shape, int)
            for rows in blocks(np.arange(len(queries)), _SCORES_PER_BLOCK // size + 1):
                every = queries[rows] @ self.precise.T
                entries[rows] = [row.argpartition(-count)[-count:].copy() for row in every]
                cosines[rows] = np.take_along_axis(every, entries[rows], axis=1)
        found = from_columns(entries.clip(min=0), cosines.clip(min=0), size)
        found.eliminate_zeros()
        return found

    def cosines(
        self, queries: Vectors, chosen: Int[np.ndarray, "rows chosen"]
    ) -> Float[np.ndarray, "rows chosen"]:
        """Returns each query's cosines with its own `chosen` entries."""
        found = np.zeros(chosen.shape, np.float32)
        for row, query in enumerate(queries):
            found[row] = self.precise[chosen[row]] @ query
        return found

    @functools.cached_property
    def precise(self) -> Float[np.ndarray, "entries width"]:
        return self.vectors.astype(np.float32)

    @functools.cached_property
    def _faiss(self) -> Any:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        assert self.centres is not None and self.cells is not None
        count, width = self.centres.shape
        centres = faiss.IndexFlatIP(width)
        centres.add(self.centres)
        form = faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        index = faiss.IndexIVFScalarQuantizer(centres, width, count, *form, False)
        index.is_trained, index.nprobe = True, _CELLS_READ
        add_preassigned(index, self.vectors.astype(np.float32), self.cells.astype(np.int64))
        return index
