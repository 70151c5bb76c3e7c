"""The graph between texts (the paper's §3), and its normalised form for Jraph."""

import jraph
import numpy as np
from jaxtyping import Float
from scipy import sparse


def interaction_graph(counts: sparse.csr_array, neighbours: int = 32) -> sparse.csr_array:
    """Returns the adjacency A_ij = Σ_item min(count_i, count_j), from counts of rows × items.

    An item shared by more than `neighbours` + 1 rows would add quadratically many edges. Its rows
    are put in a scrambled ring instead, and each is joined to the `neighbours` nearest.
    """
    log = sparse.coo_array(counts)
    log.sum_duplicates()
    order = np.lexsort((_scramble(log.row, log.col), log.col))
    rows, items, amounts = log.row[order], log.col[order], log.data[order].astype(np.float32)
    sizes = np.bincount(items)
    size, first = sizes[items], (np.cumsum(sizes) - sizes)[items]
    place = np.arange(len(rows)) - first

    shape = (counts.shape[0], counts.shape[0])
    one_way = sparse.csr_array(shape, dtype=np.float32)
    for step in range(1, min(neighbours, sizes.max(initial=0)) // 2 + 1):
        # Opposite places in a ring of even size would otherwise meet twice.
        here = np.flatnonzero((2 * step < size) | ((2 * step == size) & (place < step)))
        there = first[here] + (place[here] + step) % size[here]
        common = np.minimum(amounts[here], amounts[there])
        one_way += sparse.csr_array((common, (rows[here], rows[there])), shape)
    return sparse.csr_array(one_way + one_way.T)


def normalized_graph(
    adjacency: sparse.csr_array,
    features: Float[np.ndarray, "nodes width"],
    degrees: Float[np.ndarray, " nodes"] | None = None,
) -> jraph.GraphsTuple:
    """Returns a graph with `features` on its nodes, and Â = D^-1/2 (A + I) D^-1/2 on its edges.

    `degrees` are A's row sums. Pass them when `adjacency` is cut out of a larger graph.
    """
    nodes = adjacency.shape[0]
    degrees = adjacency.sum(axis=1, dtype=np.float64) if degrees is None else degrees
    scale = (1 / np.sqrt(degrees + 1)).astype(np.float32)
    looped = sparse.coo_array(adjacency + sparse.eye_array(nodes, dtype=np.float32, format="csr"))
    return jraph.GraphsTuple(
        nodes=np.asarray(features, np.float32),
        edges=(looped.data * scale[looped.row] * scale[looped.col]).astype(np.float32),
        receivers=looped.row.astype(np.int32),
        senders=looped.col.astype(np.int32),
        globals=None,
        n_node=np.array([nodes]),
        n_edge=np.array([looped.nnz]),
    )


def _scramble(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Hashes each row and item. Unlike a random draw, it keeps a ring's order as data is added."""
    mixed = (rows.astype(np.uint64) << 32) | items.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # These are SplitMix64's.
        mixed = (mixed ^ (mixed >> 30)) * np.uint64(multiplier)
    return mixed
