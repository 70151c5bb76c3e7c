"""The scikit-learn peer: a tuned SVM on words and characters, alone or with other scores added."""

import functools
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from benchmarks.harness import Result

COSTS = (0.1, 0.5)
_ADDED_WEIGHTS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)


class PeerData:
    """Holds a data set's table, split and class numbers. A class with no training row is -1."""

    def __init__(self, path: Path, *, refit: bool = False) -> None:
        """With `refit`, the validation rows count as training rows, as they do in our models."""
        self.path, self.table = path, pd.read_parquet(path)
        self.train, self.validation, self.test = (
            np.flatnonzero(self.table.split == part) for part in ("train", "validation", "test")
        )
        self.refit, self.train = (
            refit,
            np.union1d(self.train, self.validation) if refit else self.train,
        )
        self.classes = pd.Index(np.unique(self.table.label.iloc[self.train]))
        self.labels = self.classes.get_indexer(self.table.label)

    @functools.cached_property
    def with_validation(self) -> "PeerData":
        return PeerData(self.path, refit=True)

    @functools.cached_property
    def tfidf(self) -> sparse.csr_array:
        union = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
        )
        return union.fit(self.table.text.iloc[self.train]).transform(self.table.text)

    def accuracy(self, scores: np.ndarray, rows: np.ndarray) -> float:
        return float(np.mean(scores[rows].argmax(axis=1) == self.labels[rows]))

    def tuned(self, scores: Callable[..., np.ndarray], *axes: Iterable[Any]) -> Result:
        """Chooses a setting on the validation rows, fits again with those rows, and tests.

        `scores(rows, *setting)` gives all rows × classes.
        """
        tried = {
            s: self.accuracy(scores(self, *s), self.validation) for s in itertools.product(*axes)
        }
        best, whole = max(tried, key=tried.__getitem__), self.with_validation
        test = whole.accuracy(scores(whole, *best), self.test)
        return {
            "validation": {"accuracy": tried[best]},
            "test": {"accuracy": test},
            "setting": best,
        }

    def adjacency(self, path: Path) -> sparse.csr_array:
        edges, ids = pd.read_parquet(path), pd.Index(self.table.id)
        ends = ids.get_indexer(edges.source), ids.get_indexer(edges.target)
        one_way = sparse.csr_array((edges.weight.astype(np.float32), ends), (len(ids),) * 2)
        return one_way + one_way.T


@functools.lru_cache(4)
def svm_margins(rows: PeerData, cost: float) -> np.ndarray:
    svm = LinearSVC(C=cost, random_state=0).fit(rows.tfidf[rows.train], rows.labels[rows.train])
    return svm.decision_function(rows.tfidf)


def svm(rows: PeerData) -> Result:
    return rows.tuned(svm_margins, COSTS)


def svm_plus_votes(rows: PeerData, adjacency: sparse.csr_array) -> Result:
    def scores(data: PeerData, cost: float, weight: float) -> np.ndarray:
        entries = np.ones(len(data.train)), (data.train, data.labels[data.train])
        votes = (
            adjacency @ sparse.csr_array(entries, (len(data.labels), len(data.classes)))
        ).toarray()
        return svm_margins(data, cost) + weight * votes / np.maximum(
            votes.sum(1, keepdims=True), 1e-12
        )

    return rows.tuned(scores, COSTS, _ADDED_WEIGHTS)


def svm_plus_logistic(rows: PeerData, vectors: np.ndarray) -> Result:
    @functools.cache
    def logistic(data: PeerData, cost: float) -> np.ndarray:
        model = LogisticRegression(C=cost, max_iter=1000)
        return model.fit(vectors[data.train], data.labels[data.train]).decision_function(vectors)

    def scores(data: PeerData, cost: float, logistic_cost: float, weight: float) -> np.ndarray:
        return svm_margins(data, cost) + weight * logistic(data, logistic_cost)

    return rows.tuned(scores, COSTS, (1, 10, 100), _ADDED_WEIGHTS)
