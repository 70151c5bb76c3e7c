"""The output graph, between labels (the paper's §3.1)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

LabelGraph = Bool[np.ndarray, "classes classes"]


def cosine_label_graph(
    features: Float[np.ndarray, "rows width"], labels: sparse.csr_array, threshold: float
) -> LabelGraph:
    """Joins labels whose rows' mean features have a cosine above `threshold`."""
    sums = labels.T.astype(np.float32) @ features  # they point where the means do
    directions = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    upper = np.triu(directions @ directions.T > threshold, k=1)
    return upper | upper.T


def taxonomy_label_graph(paths: Sequence[Sequence[str]]) -> LabelGraph:
    """Joins siblings, and a label with its parent where that is a label too."""
    numbers: dict[tuple[str, ...], int] = {(): -1}
    own, parent = (
        np.array([numbers.setdefault(tuple(path[:end]), len(numbers)) for path in paths])
        for end in (None, -1)
    )
    related = (parent[:, None] == parent) | (parent[:, None] == own)
    related &= parent[:, None] >= 0  # sharing no parent relates nothing
    np.fill_diagonal(related, False)
    return related | related.T


def laplacian(graph: LabelGraph) -> Float[np.ndarray, "classes classes"]:
    """L = D − A, with every edge weighing 1."""
    return np.diag(graph.sum(axis=1, dtype=np.float32)) - graph
