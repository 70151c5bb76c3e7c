"""What a model has to provide. Everything above scores is written once, for all models."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.util.blocks import ScoreBlocks

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

Noise = Callable[[Float[np.ndarray, "rows width"]], Float[np.ndarray, "rows width"]]
"""Disturbs texts' feature vectors."""


class Earlier(NamedTuple):
    """A model to start from."""

    scorer: Any
    columns: Int[np.ndarray, " earlier_classes"]  # where its classes are among the new ones
    before_held_out: Any = None  # its scorer before it learnt from the held-out rows, if it did


class HeldOut(NamedTuple):
    """What a fit knew before it saw the held-out labels."""

    scorer: "Scorer"
    rows: Int[np.ndarray, " rows"]  # to calibrate on
    logits: Float[np.ndarray, "rows classes"]  # each from a model that had not seen its row


class Scorer(Protocol):
    """A frozen dataclass, which `util.storage` saves field by field."""

    @classmethod
    def fit(
        cls, config: Any, data: Dataset, workspace: "Workspace", earlier: Earlier | None = None
    ) -> Self: ...

    def scores(self, query: Query) -> ScoreBlocks: ...

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]: ...

    def known_words(self) -> Vocabulary: ...

    # The rest is optional. From `placed` on, it is for a model with a graph.

    @staticmethod
    def fetch(config: Any) -> Any:
        """The encoder, for a model that has one. It refuses one that the model cannot run."""
        return None

    def held_out(self) -> "HeldOut | None":
        """Of a fit that went on to learn from the held-out rows: how those are to be scored."""
        return None

    def reads(self, word: str) -> bool:
        """Whether it can go by a word outside `known_words`: by its spelling, or an encoder."""
        return False

    def readable(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Whether each text has a word that it can go by."""
        return readable(query.texts, self.known_words().index, self.reads)

    def pretrained(self) -> Any:
        """The encoder whose vectors it reads, if any, for a student to start from."""
        return None

    def reusing_vectors(self, texts: list[str], workspace: "Workspace") -> Self:
        """A copy to score these texts with, whose encoder reads only what is new to `workspace`."""
        return self

    def warm_up(self, rows: int, edges: int) -> None:
        """Compiles what texts alone do not reach, for queries of up to these sizes."""

    def reads_cells(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Whether each row has a cell in `--feature_columns` that it can go by."""
        return np.zeros(len(query.texts), bool)

    def with_noise(self, noise: Noise) -> Self:
        """A copy that disturbs its features as it scores, if the config `takes_noise`."""
        return dataclasses.replace(self, noise=noise)  # type: ignore[type-var]

    def generated_context(self, text: str, count: int) -> list[str]:
        return []

    def placed(self, query: Query, *, quiet: bool = False) -> Query:
        """The query with its links resolved or its texts tokenised, for several uses to share.

        `quiet` passes over links that lead to absent rows.
        """
        return query

    def connected(self, query: Query) -> Bool[np.ndarray, " rows"]:
        return np.zeros(len(query.texts), bool)

    def changes_graph(self, query: Query) -> bool:
        """Whether it gives a known node another text, which that node's neighbours then read."""
        return False

    def neighbours(self, query: Query, count: int) -> Query:
        """The rows with the heaviest edges to the query's one row."""
        return Query([], [])

    def remembered(self, classes: list[str], multi_label: bool) -> Dataset | None:
        """The rows that the model holds, for a later model to train on."""
        return None
