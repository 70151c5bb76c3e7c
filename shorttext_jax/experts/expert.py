"""What an expert provides, and what it is given to learn from."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.rows import Features, Rows
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.workspace import Workspace

Scores = Float[np.ndarray, "rows classes"]
Evidence = dict[str, Scores]

FEW_ROWS = 12_000
"""Up to here, closed forms are quick. Beyond, networks have enough rows to do better."""

_FEW_LABELS = 4000
_JUDGING_ROWS = 2000
_LEAST_AGREEMENT = 0.6  # the AUC from which one text is taken to say something of another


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
        """Each class's name, and then the descriptions that there are."""
        if not self.config.label_sharing:
            return []
        return class_texts(self.data, 2) + list(described(self.data).values())

    @functools.cached_property
    def rows(self) -> Rows:
        """The training rows, and then `names` as more rows of their classes."""
        return Rows(Query(self.data.query(self.training).texts + self.names), self.features)

    @functools.cached_property
    def context_tokens(self) -> Ragged:
        """Of all the data's rows."""
        return self.features.word_vectors.vocabulary.encode(self.data.contexts or [])

    @functools.cached_property
    def labels(self) -> sparse.csr_array:
        count = len(self.data.classes)
        own = [*range(count), *described(self.data)][: len(self.names)]
        names = sparse.eye_array(count, dtype=bool, format="csr")[np.array(own, int)]
        return sparse.vstack([self.data.labels[self.training], names], format="csr")

    @functools.cached_property
    def weights(self) -> Float[np.ndarray, " examples"]:
        own = Targets(self.data, self.config.class_weight).weights[self.training]
        return np.pad(own, (0, len(self.names)), constant_values=1)

    def useful(self, vectors: Vectors) -> Bool[np.ndarray, " examples"]:
        """Which of `rows` to learn from, given their vectors.

        Names are left out if they say nothing of the labelled rows, as `0` and `c17` do not. A
        class without rows keeps its name.
        """
        rows, classes = len(self.training), len(self.data.classes)
        kept, truth = np.ones(len(vectors), bool), self.labels[:rows]
        if self.names and truth.nnz:
            judging, labels = (own[:: truth.nnz // _JUDGING_ROWS + 1] for own in truth.nonzero())
            if not agree(vectors[judging], vectors[rows : rows + classes], labels):
                kept[rows : rows + classes] = truth.sum(axis=0) == 0
        return kept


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
    paths = data.taxonomy or [()] * len(data.classes)
    return [path or (name,) for name, path in zip(data.classes, paths, strict=True)]


def class_texts(data: Dataset, steps: int) -> list[str]:
    """The last steps of each class's path, as words."""
    return [" ".join(path[-steps:]).replace("_", " ") for path in class_paths(data)]


def described(data: Dataset) -> dict[int, str]:
    """The descriptions that there are, each after its class's name, by class."""
    names = zip(data.classes, class_texts(data, 1), strict=True)
    return {
        label: f"{words}: {description}"
        for label, (name, words) in enumerate(names)
        if (description := data.descriptions.get(name))
    }


def agree(
    vectors: Vectors,
    others: Float[np.ndarray, "others width"],
    partners: Int[np.ndarray, " _texts"],
) -> bool:
    """Whether each text is mostly nearer to its partner among `others` than to the rest."""
    nearness = (vectors - vectors.mean(axis=0)) @ others.T
    own = nearness[np.arange(len(vectors)), partners, None]
    ahead = np.mean(np.sign(own - nearness)) * len(others) / max(len(others) - 1, 1)
    return len(set(partners.tolist())) < 2 or bool((1 + ahead) / 2 >= _LEAST_AGREEMENT)


def has_few_labels(data: Dataset) -> bool:
    """So few that unlabelled rows add to them, and a larger encoder is quick to fine-tune."""
    return len(data.rows(Split.TRAIN)) <= _FEW_LABELS


def tunes_a_classifier(config: PlusConfig, data: Dataset) -> bool:
    """Whether the encoder is fine-tuned under a network, and not by contrasting few rows."""
    return bool(config.fine_tune_layers) and (data.multi_label or not has_few_labels(data))


def behind_best(scores: Scores) -> Scores:
    return scores - scores.max(axis=1, keepdims=True)
