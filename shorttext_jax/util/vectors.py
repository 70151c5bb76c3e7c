"""Scaling vectors to a length of 1, and rounding them to 8 bits."""

import numpy as np
from jaxtyping import Float


def unit_length(vectors: Float[np.ndarray, "*rows width"]) -> Float[np.ndarray, "*rows width"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def in_8_bits(matrix: np.ndarray, axis: int, largest: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrix as whole numbers, and the scales along `axis` that restore it."""
    scales = np.maximum(abs(matrix).max(axis=axis, keepdims=True), 1e-12) / largest
    return np.rint(matrix / scales).astype(np.int8), scales
