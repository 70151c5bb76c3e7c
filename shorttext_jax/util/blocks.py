"""Working a block of rows at a time."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

ScoreBlocks = Iterator[Float[np.ndarray, "rows classes"]]
"""Yields logits for consecutive blocks of rows, so that rows × classes is never held whole."""

BLOCK_ROWS = 4096


def blocks(rows: np.ndarray, size: int = BLOCK_ROWS) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
