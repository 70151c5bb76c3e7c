"""The output graph, between labels (the paper's §3.1)."""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from gcn_jax.config import LabelGraphConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.util.errors import warn

_log = logging.getLogger(__name__)

LabelGraph = Bool[np.ndarray, "classes classes"]


def cosine_label_graph(
    features: Float[np.ndarray, "rows width"], labels: sparse.csr_array, threshold: float
) -> LabelGraph:
    """Joins labels whose rows' mean features have a cosine above `threshold`."""
    sums = labels.T.astype(np.float32) @ features  # A sum has the same direction as a mean.
    directions = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    upper = np.triu(directions @ directions.T > threshold, k=1)
    return upper | upper.T


def taxonomy_label_graph(paths: Sequence[Sequence[str]]) -> LabelGraph:
    """Joins siblings, and a label with its parent where that is a label too."""
    numbers: dict[tuple[str, ...], int] = {(): -1}
    node, parent = (
        np.array([numbers.setdefault(tuple(path[:end]), len(numbers)) for path in paths])
        for end in (None, -1)
    )
    related = (parent[:, None] == parent) | (parent[:, None] == node)
    related &= parent[:, None] >= 0  # Labels at the top of the taxonomy are not siblings.
    np.fill_diagonal(related, False)
    return related | related.T


def laplacian(graph: LabelGraph) -> Float[np.ndarray, "classes classes"]:
    """Returns L = D − A, where every edge weighs 1."""
    return np.diag(graph.sum(axis=1, dtype=np.float32)) - graph


def label_laplacian(
    config: LabelGraphConfig, data: Dataset, features: Float[np.ndarray, "rows width"]
) -> Float[np.ndarray, "classes classes"] | None:
    """Returns the Laplacian of the configured label graph, or None if the regulariser is off."""
    if not config.graph_regularization:
        return None
    if config.label_graph == "taxonomy":
        joined = taxonomy_label_graph(data.taxonomy or ())
        if not joined.any():
            warn("No two classes are related in the taxonomy, so the regulariser has no effect.")
    else:
        rows = data.rows(Split.TRAIN)
        joined = cosine_label_graph(features[rows], data.labels[rows], config.label_threshold)
    _log.info("Label graph: %d edges between %d classes", joined.sum() // 2, len(joined))
    return laplacian(joined)
