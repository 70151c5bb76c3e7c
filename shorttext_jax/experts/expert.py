"""What an expert provides, and what it is given to learn from."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.rows import Features, Rows
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.workspace import Workspace

Scores = Float[np.ndarray, "rows classes"]
Evidence = dict[str, Scores]

FEW_ROWS = 12_000
"""Up to here, closed forms are quick. Beyond, networks have enough rows to do better."""


@dataclasses.dataclass(frozen=True)
class Fold:
    """One fit's view of the data, in which the rows that it will score have no labels."""

    config: PlusConfig
    data: Dataset
    features: Features
    workspace: Workspace
    extras: Mapping[str, Any]  # the stack's own fields, such as its graph
    transform: Callable[[list[str]], sparse.csr_array]  # to n-grams, remembered for all folds
    earlier: Mapping[str, Any]  # the experts to start from, by name
    columns: Int[np.ndarray, " earlier_classes"]  # where their classes are among these
    last: bool = False  # the fit that is saved

    @functools.cached_property
    def training(self) -> Int[np.ndarray, " rows"]:
        return self.data.rows(Split.TRAIN)

    @functools.cached_property
    def names(self) -> list[str]:
        return class_texts(self.data, 2) if self.config.label_sharing else []

    @functools.cached_property
    def rows(self) -> Rows:
        """The training rows, and then each class's name as one more row of it."""
        return Rows(Query(self.data.query(self.training).texts + self.names), self.features)

    @functools.cached_property
    def context_tokens(self) -> Ragged:
        """Of all the data's rows."""
        return self.features.word_vectors.vocabulary.encode(self.data.contexts or [])

    @functools.cached_property
    def labels(self) -> sparse.csr_array:
        names = sparse.eye_array(len(self.names), len(self.data.classes), dtype=bool)
        return sparse.vstack([self.data.labels[self.training], names], format="csr")

    @functools.cached_property
    def weights(self) -> Float[np.ndarray, " examples"]:
        own = Targets(self.data, self.config.class_weight).weights[self.training]
        return np.pad(own, (0, len(self.names)), constant_values=1)


class Expert(Protocol):
    """A frozen dataclass that gives evidence for each class. Its fields are saved."""

    name: ClassVar[str]
    # The kinds of its evidence that the stack adds up, each with the weight that it has until
    # out-of-fold rows say otherwise. A weight keeps its sign. A ranker reads the other kinds too.
    weights: ClassVar[dict[str, float]]
    reads_vectors: ClassVar[bool] = False  # so it waits for the encoder
    is_network: ClassVar[bool] = False  # too slow to fit on each fold

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        """Whether it is worth its time. `data` has as training rows all that will be learnt."""
        return True

    @classmethod
    def fit(cls, fold: Fold) -> Self: ...

    def score(self, rows: Rows) -> Evidence: ...


def class_paths(data: Dataset) -> list[tuple[str, ...]]:
    paths = data.paths or [()] * len(data.classes)
    return [path or (name,) for name, path in zip(data.classes, paths, strict=True)]


def class_texts(data: Dataset, steps: int) -> list[str]:
    """The last steps of each class's path, as words."""
    return [" ".join(path[-steps:]).replace("_", " ") for path in class_paths(data)]


def behind_best(scores: Scores) -> Scores:
    return scores - scores.max(axis=1, keepdims=True)
