"""Fitting one linear SVM for each class with liblinear, on a sample of the other rows."""

import functools
import os
import signal
import warnings
from typing import Any

import joblib
import numpy as np
import sklearn
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from shorttext_jax.util.cores import usable_cores

# A class is trained against the largest of these numbers of other rows.
_NEGATIVES, _NEGATIVES_PER_POSITIVE, _NEGATIVES_IN_ALL = 6000, 4, 4_000_000
_HARD_SHARE = 2 / 3
_MAX_STAND_IN = 8.0  # The most left-out rows that one drawn row may count for.
_TELLING_FEATURES = 300
_SMALLEST_WEIGHT = 0.01
_MAX_WEIGHTS = 40_000_000
_WORTH_JOBS = 50_000_000  # From this many classes × rows, processes repay their start.
_MOST_JOBS = 4  # Each job has a copy of the features.


def fit_svms(
    features: sparse.csr_array,
    labels: sparse.csr_array,
    row_weights: Float[np.ndarray, " rows"],
    cost: float,
    seed: int,
) -> tuple[sparse.csr_array, Float[np.ndarray, " classes"]]:
    """Returns the weights, as features × classes, and each class's bias."""
    members = sparse.csr_array(labels.T)
    classes, work = members.shape[0], functools.partial(_fit_classes, features, members)
    # The jobs are processes, since liblinear's threads would share one random generator.
    jobs = min(usable_cores(), _MOST_JOBS) if classes * features.shape[0] >= _WORTH_JOBS else 1
    shares = joblib.Parallel(jobs, max_nbytes=None)(
        joblib.delayed(work)(range(job, classes, jobs), row_weights, cost, seed, os.getpid())
        for job in range(jobs)
    )
    columns, bias = zip(*(shares[c % jobs][c // jobs] for c in range(classes)), strict=True)
    return sparse.csr_array(sparse.vstack(columns).T), np.array(bias, np.float32)


def _fit_classes(
    features: sparse.csr_array,
    members: sparse.csr_array,
    labels: range,
    row_weights: np.ndarray,
    cost: float,
    seed: int,
    caller: int,
) -> list[tuple[sparse.csr_array, float]]:
    """Returns the weights and the bias of each class in `labels`, for the process `caller`."""
    if os.getpid() != caller:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job without a traceback.
    sampler, found = _Sampler(features, _NEGATIVES_IN_ALL // members.shape[0]), []
    for label in labels:
        positives = members.indices[members.indptr[label] : members.indptr[label + 1]]
        if 0 < len(positives) < features.shape[0]:
            rows, counts = sampler.rows(positives, np.random.default_rng([seed, label]))
            truth = np.isin(rows, positives)
            weights, bias = fit_one(features[rows], truth, counts * row_weights[rows], cost)
        else:
            weights, bias = np.zeros(features.shape[1]), 1.0 if len(positives) else -1.0
        found.append((_pruned(weights, _MAX_WEIGHTS // members.shape[0]), bias))
    return found


class _Sampler:
    """Picks a class's rows: all if that is cheap, else the most like it and a draw of the rest."""

    def __init__(self, features: sparse.csr_array, affordable: int) -> None:
        self._features, self._affordable = features, max(affordable, _NEGATIVES)
        self._by_feature: sparse.csr_array | None = None

    def rows(
        self, positives: Int[np.ndarray, " positives"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
        """Returns the rows, and how many rows each of them stands for."""
        total = self._features.shape[0]
        negatives = max(self._affordable, _NEGATIVES_PER_POSITIVE * len(positives))
        if len(positives) + negatives >= total:
            return np.arange(total), np.ones(total)
        likeness = self._likeness(positives)
        likeness[positives] = np.inf
        hard = int(_HARD_SHARE * negatives)
        kept = np.zeros(total, bool)
        kept[np.argpartition(-likeness, len(positives) + hard)[: len(positives) + hard]] = True
        drawn = rng.choice(np.flatnonzero(~kept), negatives - hard, replace=False)
        stand_in = min((total - kept.sum()) / len(drawn), _MAX_STAND_IN)
        counts = np.repeat([1, stand_in], [kept.sum(), len(drawn)])
        return np.concatenate([np.flatnonzero(kept), drawn]), counts

    def _likeness(self, positives: np.ndarray) -> Float[np.ndarray, " rows"]:
        if self._by_feature is None:
            self._by_feature = sparse.csr_array(self._features.T)
        centre = _pruned(self._features[positives].sum(axis=0), _TELLING_FEATURES)
        return centre.data @ self._by_feature[centre.indices]


def fit_one(
    features: sparse.csr_array,
    truth: np.ndarray,
    row_weights: np.ndarray,
    cost: float,
    **settings: Any,
) -> tuple[np.ndarray, float]:
    """Returns one SVM's weights and its bias."""
    # 0.1 is liblinear's own tolerance for this solver, and several times as fast as the default.
    svm = LinearSVC(C=cost, dual=True, tol=0.1, random_state=0, **{"max_iter": 200} | settings)
    with (
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        svm.fit(features, truth, row_weights)
    return svm.coef_[0], np.ravel(svm.intercept_)[0]


def _pruned(weights: Float[np.ndarray, " features"], most: int) -> sparse.csr_array:
    kept = np.flatnonzero(np.abs(weights) > _SMALLEST_WEIGHT).astype(np.int32)
    if len(kept) > most:
        kept = np.sort(kept[np.argpartition(-np.abs(weights[kept]), most)[:most]])
    arrays = weights[kept].astype(np.float32), kept, np.array([0, len(kept)], np.int32)
    return sparse.csr_array(arrays, (1, len(weights)))
