"""The listed classes that have no labelled row, and what their having none means."""

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.class_texts import class_paths


def labelled_below(data: Dataset, sizes: np.ndarray) -> sparse.csr_array:
    """Returns classes × classes: for a class with no rows, those below it that have some."""
    paths = class_paths(data)
    empty = {path: label for label, path in enumerate(paths) if not sizes[label]}
    pairs = [
        (empty[paths[label][:depth]], label)
        for label in np.flatnonzero(sizes)
        for depth in range(1, len(paths[label]))
        if paths[label][:depth] in empty
    ]
    above, below = np.array(pairs, int).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(pairs), bool), (above, below)), (len(paths),) * 2)


def awaiting_rows(data: Dataset) -> Bool[np.ndarray, " classes"]:
    """Returns which classes have no row, although new rows are expected to belong to them.

    A department whose rows all went to the classes below it is not one of them.
    """
    sizes = data.labels[:, : len(data.classes)].sum(axis=0)
    return (sizes == 0) & (labelled_below(data, sizes).sum(axis=1) == 0)
