"""Ordering rows within their classes."""

import numpy as np
from jaxtyping import Int, Real


def ranks_in_class(
    classes: Int[np.ndarray, " rows"], keys: Real[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """Returns each row's place among those of its class, from 0 for the lowest key."""
    order, ranks = np.lexsort((keys, classes)), np.empty(len(classes), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return ranks
