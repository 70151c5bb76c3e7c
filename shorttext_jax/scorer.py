"""What a model has to provide. Everything above scores is written once, for all models."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.storage import Parts
from shorttext_jax.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

ScoreBlocks = Iterator[Float[np.ndarray, "rows classes"]]
"""Logits for consecutive runs of rows, so that rows × classes is never held whole."""

Noise = Callable[[Float[np.ndarray, "rows width"]], Float[np.ndarray, "rows width"]]
"""Disturbs texts' feature vectors."""

BLOCK_ROWS = 4096


class Earlier(NamedTuple):
    """A model to start from."""

    scorer: Any
    columns: Int[np.ndarray, " earlier_classes"]  # where its classes are among the new ones


class Scorer(Protocol):
    @classmethod
    def fit(
        cls, config: Any, data: Dataset, workspace: "Workspace", earlier: Earlier | None = None
    ) -> Self: ...

    @classmethod
    def from_parts(cls, config: Any, parts: Parts) -> Self: ...

    def parts(self) -> Parts:
        """All that `from_parts` needs."""

    def scores(self, query: Query) -> ScoreBlocks: ...

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]: ...

    def known_words(self) -> Vocabulary: ...

    # The rest is optional. From `placed` on, it is for a model with a graph.

    def reads(self, word: str) -> bool:
        """Whether it can go by a word outside `known_words`: by its spelling, or an encoder."""
        return False

    def with_noise(self, noise: Noise) -> Self:
        """A copy that disturbs its features as it scores, if the config `takes_noise`."""
        return dataclasses.replace(self, noise=noise)  # type: ignore[type-var]

    def generated_context(self, text: str, count: int) -> list[str]:
        return []

    def placed(self, query: Query, *, quiet: bool = False) -> Query:
        """The query with its links resolved, so that several uses of it do that once.

        `quiet` passes over links that lead to absent rows.
        """
        return query

    def connected(self, query: Query) -> Bool[np.ndarray, " rows"]:
        return np.zeros(len(query.texts), bool)

    def neighbours(self, query: Query, count: int) -> Query:
        """The rows with the heaviest edges to the query's one row."""
        return Query([], [])

    def remembered(self, classes: list[str], multi_label: bool) -> Dataset | None:
        """The rows that the model holds, for a later model to train on."""
        return None


def blocks(rows: np.ndarray, size: int = BLOCK_ROWS) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
