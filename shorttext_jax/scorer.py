"""What a model has to provide. Everything above scores is written once, for all models."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.storage import Parts

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

ScoreBlocks = Iterator[Float[np.ndarray, "rows classes"]]
"""Logits for consecutive runs of rows, so that rows × classes is never held whole."""

BLOCK_ROWS = 4096


class Scorer(Protocol):
    @classmethod
    def fit(cls, config: Any, data: Dataset, workspace: "Workspace") -> Self: ...

    @classmethod
    def from_parts(cls, config: Any, parts: Parts) -> Self: ...

    def parts(self) -> Parts:
        """All that `from_parts` needs."""

    def scores(self, query: Query) -> ScoreBlocks: ...


def blocks(rows: np.ndarray, size: int = BLOCK_ROWS) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
