"""Scaling vectors to a length of 1."""

import numpy as np
from jaxtyping import Float


def unit_length(vectors: Float[np.ndarray, "*rows width"]) -> Float[np.ndarray, "*rows width"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
