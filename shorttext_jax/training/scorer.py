"""What a model has to provide. Everything above scores is written once, for all models."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.data.repeats import Keys
from shorttext_jax.evaluation.listed import Logits
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.util.blocks import ScoreBlocks

Noise = Callable[[Float[np.ndarray, "rows width"]], Float[np.ndarray, "rows width"]]
"""Disturbs texts' feature vectors."""


class Scorer(Protocol):
    """A fitted model: a frozen dataclass, which `util.storage` saves field by field.

    It is made by its class method `fit(config, data, workspace, earlier)`, or by the function
    that its line in `models.py` names.
    """

    def scores(self, query: Query) -> ScoreBlocks: ...

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]: ...

    def known_words(self) -> Vocabulary: ...

    # The other methods are optional.

    def listed_scores(self, query: Query) -> Iterator[Logits]:
        """Yields `scores`, but only for each row's shortlist of classes if the model makes one."""
        return self.scores(query)

    def reads(self, word: str) -> bool:
        """Returns whether it can use a word outside `known_words`, such as by its spelling."""
        return False

    def readable(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Returns whether each row has anything in it that the model can go by."""
        return readable(query.texts, self.known_words().index, self.reads)

    def pretrained(self) -> Any:
        """Returns the encoder whose vectors it reads, if any, for a student to start from."""
        return None

    def cached_in(self, workspace: Any) -> Self:
        """Returns a copy whose encoder reads only the texts that are new to `workspace`."""
        return self

    def generated_context(self, text: str, count: int) -> list[str]:
        return []

    def placed(self, query: Query, *, quiet: bool = False) -> Query:
        """Returns the query with its links resolved or its texts tokenised, for several uses.

        `quiet` passes over links that lead to absent rows.
        """
        return query


class GraphScorer(Scorer, Protocol):
    """What a model that reads a graph provides as well. `gcn_jax.graph_scorer` implements it."""

    def connected(self, query: Query) -> Bool[np.ndarray, " rows"]:
        """Returns whether each row has an edge."""

    def changes_graph(self, query: Query) -> bool:
        """Returns whether the query gives a known id another text."""

    def neighbours(self, query: Query, count: int) -> Query:
        """Returns the rows that the query's heaviest edges lead to."""

    def training_rows(self, classes: list[str], multi_label: bool) -> Dataset:
        """Returns the rows and links that it learnt from."""

    def warm_up(self, rows: int, edges: int) -> None:
        """Compiles whatever queries of up to this size need."""


class Earlier(NamedTuple):
    """A model that a new one starts from or learns from."""

    scorer: Any
    columns: Int[np.ndarray, " earlier_classes"]  # Where its classes are among the new ones.
    trained: Keys | None = None  # The rows that it learnt, if it recorded them.
    judged: Any = None  # A teacher's scorer from before it learnt its held-out rows.
    checks: Int[np.ndarray, " _checks"] | None = None  # Training rows that are to judge a student.


class Fitted(NamedTuple):
    """What a fit returns. A model that never learns its held-out rows is its own `judged`."""

    final: Scorer
    judged: Scorer  # It has seen no validation or test row, so those rows can score it.
    # Rows to calibrate on, each with logits from a model that had not seen it. Without them,
    # `judged` scores the validation rows.
    rows: Int[np.ndarray, " rows"] | None = None
    logits: Logits | None = None
    # Rows that stand in for those of the classes that have none, with logits from a model that
    # knew only the name of the row's class.
    stand_ins: tuple[Int[np.ndarray, " _rows"], Float[np.ndarray, "_rows classes"]] | None = None
    by_folds: bool = False  # Whether the logits are from folds, which keep near-copies together.
    learnt_share: float = 1.0  # The share of the final model's rows that those models had.

    @classmethod
    def of(cls, result: "Fitted | Scorer") -> "Fitted":
        """Takes what any model's fit returns, which may be a scorer alone."""
        return result if isinstance(result, Fitted) else cls(result, result)
