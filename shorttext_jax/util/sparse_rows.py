"""Work on each row of a sparse matrix, in time that does not grow with its number of columns."""

import numpy as np
from jaxtyping import Float, Int, Real, Shaped
from scipy import sparse

Columns = Int[np.ndarray, "rows chosen"]

_PAIRED_ROWS = 16


def row_numbers(matrix: sparse.csr_array) -> Int[np.ndarray, " entries"]:
    """Returns the row of each stored entry."""
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(np.diff(matrix.indptr))


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def scaled_rows(matrix: sparse.csr_array, factors: Shaped[np.ndarray, " rows"]) -> sparse.csr_array:
    return with_values(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))


def row_shares(matrix: sparse.csr_array) -> sparse.csr_array:
    """Divides each row by its sum. An empty row stays empty."""
    return scaled_rows(matrix, (1 / np.maximum(matrix.sum(axis=1), 1e-30)).astype(np.float32))


def only(matrix: sparse.csr_array, entries: Int[np.ndarray, " kept"]) -> sparse.csr_array:
    """Keeps the stored entries with these numbers, which are in rising order."""
    starts = entries.searchsorted(matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[entries], matrix.indices[entries], starts), matrix.shape)


def largest(matrix: sparse.csr_array, count: int | Int[np.ndarray, " rows"]) -> sparse.csr_array:
    """Keeps the `count` entries of each row that are furthest from zero."""
    counts, sizes = np.broadcast_to(count, matrix.shape[:1]), np.abs(matrix.data)
    kept = np.ones(len(sizes), bool)
    for row in np.flatnonzero(np.diff(matrix.indptr) > counts):
        start, stop = matrix.indptr[row : row + 2]
        surplus = stop - start - counts[row]
        kept[start:stop][sizes[start:stop].argpartition(surplus - 1)[:surplus]] = False
    return only(matrix, np.flatnonzero(kept))


def from_columns(
    columns: Columns, values: Real[np.ndarray, "rows chosen"], width: int
) -> sparse.csr_array:
    """Returns rows × `width`, with each row's `values` in its `columns`."""
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    arrays = values.flatten(), columns.astype(np.int32).ravel(), starts
    return sparse.csr_array(arrays, (len(columns), width))


def at_columns(matrix: sparse.csr_array, columns: Columns) -> np.ndarray:
    """Returns each row's values in its own `columns`."""
    if not columns.size:
        return np.zeros(columns.shape, matrix.dtype)
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return matrix.sorted_indices()[rows, columns.ravel()].reshape(columns.shape)


def paired_products(
    queries: sparse.csr_array, others: sparse.csr_array, chosen: Columns
) -> Float[np.ndarray, "rows chosen"]:
    """Returns each query's dot products with its own `chosen` rows of `others`."""
    found, slots = np.zeros(chosen.shape, np.float32), np.zeros(queries.shape[1], np.int32)
    for start in range(0, len(chosen), _PAIRED_ROWS):
        here = slice(start, start + _PAIRED_ROWS)
        block, partners = queries[here], others[chosen[here].ravel()]
        # The queries become a dense table of the columns that they use. Slot 0 is all the others.
        slots[block.indices] = np.arange(1, block.nnz + 1)
        table = np.zeros((block.shape[0], block.nnz + 1), np.float32)
        table[row_numbers(block), slots[block.indices]] = block.data
        places = slots.take(partners.indices, mode="clip")
        bounds = partners.indptr[:: chosen.shape[1]]
        for row in range(1, len(table)):
            places[bounds[row] : bounds[row + 1]] += row * table.shape[1]
        shape = partners.shape[0], table.size
        products = sparse.csr_array((partners.data, places, partners.indptr), shape) @ table.ravel()
        found[here], slots[block.indices] = products.reshape(len(table), -1), 0
    return found
