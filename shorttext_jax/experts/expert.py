"""What an expert provides, and what it is given to learn from."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.repeats import among, text_keys
from shorttext_jax.experts.class_texts import class_texts, further_texts
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.features import Features
from shorttext_jax.experts.plan import Plan
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.text.vocabulary import Ragged

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

Scores = Float[np.ndarray, "rows classes"]
Evidence = dict[str, Scores]
"""Scores by the name of their signal. A higher score makes a class likelier."""
Found = dict[str, sparse.csr_array]
"""The classes that a search found for each row, with positive scores, by the name of the signal."""

Result = TypeVar("Result")

_ROWS_TO_JUDGE_NAMES = 2000
_LEAST_AGREEMENT = 0.6  # From this AUC on, one text is taken to say something of another.


class Examples(NamedTuple):
    """Vectors to learn from. A row of `labels` may be shared among several classes."""

    vectors: Float[np.ndarray, "rows width"]
    labels: sparse.csr_array
    weights: Float[np.ndarray, " rows"]

    def joined(self, other: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.vectors, other.vectors]),
            sparse.vstack([self.labels, other.labels], format="csr"),
            np.concatenate([self.weights, other.weights]),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """One fit's view of the data, in which the rows that it will score have no labels."""

    name: str
    config: PlusConfig
    plan: Plan
    data: Dataset
    unseen: Int[np.ndarray, " _unseen"]  # The labelled rows that `data` hides.
    row_weights: Float[np.ndarray, " rows"]  # One for each row of `data`.
    features: Features
    workspace: "Workspace"
    transform: Callable[[list[str]], sparse.csr_array]  # Gives n-grams, from a shared cache.
    extras: Mapping[str, Any]  # What one kind of stack adds, such as its graph.
    # Work that uses no label, which the first fold that needs it leaves here for the others.
    shared: dict[Any, Any] = dataclasses.field(default_factory=dict)
    start: Any = None  # A network as the judged fit left it, for the final fit to continue.

    @functools.cached_property
    def training(self) -> Int[np.ndarray, " rows"]:
        return self.data.rows(Split.TRAIN)

    @functools.cached_property
    def names(self) -> list[str]:
        """Each class's name, followed by the descriptions and the synonyms that there are."""
        if not self.config.label_sharing:
            return []
        return class_texts(self.data, 2) + further_texts(self.data)[0]

    @functools.cached_property
    def rows(self) -> Rows:
        """The training rows, followed by `names` as more rows of their classes."""
        return Rows(Query(self.data.query(self.training).texts + self.names), self.features)

    @functools.cached_property
    def labels(self) -> sparse.csr_array:
        """The labels of `rows`, as a matrix of rows × classes."""
        count = len(self.data.classes)
        named = [*range(count), *further_texts(self.data)[1]][: len(self.names)]
        of_names = sparse.eye_array(count, dtype=bool, format="csr")[np.array(named, int)]
        return sparse.vstack([self.data.labels[self.training], of_names], format="csr")

    @functools.cached_property
    def weights(self) -> Float[np.ndarray, " examples"]:
        """The weights of `rows`."""
        return np.pad(self.row_weights[self.training], (0, len(self.names)), constant_values=1)

    @functools.cached_property
    def context_tokens(self) -> Ragged:
        """The word numbers of the context of every row of `data`."""
        return self.features.word_vectors.vocabulary.encode(self.data.contexts or [])

    def pool(self, most: int) -> Int[np.ndarray, " pool"]:
        """Returns unlabelled rows to learn from, without copies of those that are set aside."""
        rows = self.data.distinct_unlabelled(most, self.config.seed)
        aside = text_keys(self.data.query(self.data.set_aside()).texts)
        return rows[~among(text_keys(self.data.query(rows).texts), aside)]

    def once(self, key: Any, compute: Callable[[], Result]) -> Result:
        """Returns the result of work that uses no label, which only the first fold has to do."""
        if key not in self.shared:
            self.shared[key] = compute()
        return self.shared[key]

    def progress(self, work: str, steps: Sequence[Result]) -> Iterable[Result]:
        """Yields the steps, under a progress bar if they take long."""
        return self.workspace.progress(f"{self.name}_{work}".replace("_", " "), steps)

    def useful(self, vectors: Vectors) -> Bool[np.ndarray, " examples"]:
        """Returns which of `rows` to learn from, given their vectors.

        Names are left out if they say nothing of the labelled rows, as `0` and `c17` do not. A
        class without rows keeps its name.
        """
        rows, classes = len(self.training), len(self.data.classes)
        kept, truth = np.ones(len(vectors), bool), self.labels[:rows]
        if self.names and truth.nnz:
            step = truth.nnz // _ROWS_TO_JUDGE_NAMES + 1
            sample, labels = (numbers[::step] for numbers in truth.nonzero())
            if not agree(vectors[sample], vectors[rows : rows + classes], labels):
                kept[rows : rows + classes] = truth.sum(axis=0) == 0
        return kept

    def examples(self, vectors: Vectors) -> Examples:
        """Returns the `useful` ones of `rows`, read as these vectors."""
        kept = self.useful(vectors)
        return Examples(vectors[kept], self.labels[kept].astype(np.float32), self.weights[kept])


class Expert(Protocol):
    """A frozen dataclass that gives evidence for each class. Its fields are saved.

    Its module imports JAX and scikit-learn only inside `fit`, so that predicting loads neither.
    """

    name: ClassVar[str]
    # The signals that the stack adds up, each with the weight that it has until out-of-fold rows
    # say otherwise. A weight keeps its sign. A ranker reads an expert's other signals too.
    weights: ClassVar[dict[str, float]]
    weights_without_labels: ClassVar[dict[str, float]] = {}  # More signals, if no row has a label.
    reads_vectors: ClassVar[bool] = False  # Such an expert waits for the encoder.
    reads_word_vectors: ClassVar[bool] = True  # Each fold must then fit word vectors for itself.
    is_network: ClassVar[bool] = False  # A network is too slow to fit on each fold.
    # Whether it scores just `rows.candidates`, where there are any. Else it scores every class.
    scores_candidates: ClassVar[bool] = False

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        """Returns whether it has anything to learn from. Every row to be learnt is for training."""
        return True

    @classmethod
    def fit(cls, fold: Fold) -> Self: ...

    def search(self, rows: Rows) -> Found:
        """Returns the classes that it would put on the rows' shortlists."""
        return {}

    def score(self, rows: Rows) -> Evidence: ...


class SearchExpert(Expert, Protocol):
    """An expert for a long list of classes. Its time for a row does not grow with the list."""

    reads_word_vectors: ClassVar[bool] = False
    scores_candidates: ClassVar[bool] = True


def agree(
    vectors: Vectors,
    others: Float[np.ndarray, "others width"],
    partners: Int[np.ndarray, " _texts"],
) -> bool:
    """Returns whether each text is mostly nearer to its partner among `others` than to the rest."""
    nearness = (vectors - vectors.mean(axis=0)) @ others.T
    to_partner = nearness[np.arange(len(vectors)), partners, None]
    ahead = np.mean(np.sign(to_partner - nearness)) * len(others) / max(len(others) - 1, 1)
    return len(set(partners.tolist())) < 2 or bool((1 + ahead) / 2 >= _LEAST_AGREEMENT)
