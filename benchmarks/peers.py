"""The scikit-learn peer: a tuned SVM on words and characters, alone or with other scores added."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from benchmarks.harness import Result

_COSTS = (0.1, 0.5)
_ADDED_WEIGHTS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)


class Rows:
    """A data set's table, with its classes numbered. A class without training rows is -1."""

    def __init__(self, path: Path) -> None:
        self.table = pd.read_parquet(path)
        self.train, self.validation, self.test = (
            np.flatnonzero(self.table.split == part) for part in ("train", "validation", "test")
        )
        self.classes = pd.Index(np.unique(self.table.label.iloc[self.train]))
        self.labels = self.classes.get_indexer(self.table.label)

    def adjacency(self, path: Path) -> sparse.csr_array:
        edges, ids = pd.read_parquet(path), pd.Index(self.table.id)
        ends = ids.get_indexer(edges.source), ids.get_indexer(edges.target)
        one_way = sparse.csr_array((edges.weight.astype(np.float32), ends), (len(ids),) * 2)
        return one_way + one_way.T

    def best(self, candidates: Iterator[np.ndarray]) -> Result:
        """The accuracies of the scores, rows × classes, that do best on the validation rows."""

        def accuracies(scores: np.ndarray) -> Result:
            right = scores.argmax(axis=1) == self.labels
            parts = {"validation": self.validation, "test": self.test}
            return {name: {"accuracy": float(right[rows].mean())} for name, rows in parts.items()}

        return max(map(accuracies, candidates), key=lambda found: found["validation"]["accuracy"])


def svm_margins(rows: Rows) -> list[np.ndarray]:
    """One matrix of all rows × classes for each C."""
    tfidf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
    )
    features = tfidf.fit(rows.table.text.iloc[rows.train]).transform(rows.table.text)
    training = features[rows.train], rows.labels[rows.train]
    return [
        LinearSVC(C=cost, random_state=0).fit(*training).decision_function(features)
        for cost in _COSTS
    ]


def vote_shares(rows: Rows, adjacency: sparse.csr_array) -> np.ndarray:
    entries = np.ones(len(rows.train)), (rows.train, rows.labels[rows.train])
    votes = (adjacency @ sparse.csr_array(entries, (len(rows.labels), len(rows.classes)))).toarray()
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)


def logistic_scores(rows: Rows, vectors: np.ndarray) -> Iterator[np.ndarray]:
    for cost in (1, 10):
        model = LogisticRegression(C=cost, max_iter=1000)
        yield model.fit(vectors[rows.train], rows.labels[rows.train]).decision_function(vectors)


def added(margins: list[np.ndarray], others: list[np.ndarray]) -> Iterator[np.ndarray]:
    for first, second, weight in itertools.product(margins, others, _ADDED_WEIGHTS):
        yield first + weight * second
