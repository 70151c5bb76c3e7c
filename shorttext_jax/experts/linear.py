"""One linear SVM for each class, with sparse weights so that classes can be many."""

import dataclasses
import functools
import warnings

import joblib
import numpy as np
import sklearn
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from shorttext_jax.util.cores import usable_cores
from shorttext_jax.util.sparse_product import dense_product

# A class is trained against the largest of these numbers of other rows.
_NEGATIVES, _NEGATIVES_PER_POSITIVE, _NEGATIVES_IN_ALL = 6000, 4, 4_000_000
_HARD_SHARE = 2 / 3
_MAX_STAND_IN = 8.0  # how many left-out rows a drawn one may count for
_TELLING_FEATURES = 300
_SMALLEST_WEIGHT = 0.01
_MAX_WEIGHTS = 40_000_000
_WORTH_JOBS, _MOST_JOBS = 50_000_000, 4  # classes × rows; each job has a copy of the features
_PRIOR_SCALE = 3.0  # large enough that relying on the earlier margin costs little


@dataclasses.dataclass(frozen=True)
class LinearModel:
    weights: sparse.csr_array  # features × classes
    bias: Float[np.ndarray, " classes"]

    @classmethod
    def fit(
        cls,
        features: sparse.csr_array,
        labels: sparse.csr_array,
        row_weights: Float[np.ndarray, " rows"],
        cost: float,
        seed: int,
        start: "LinearModel | None" = None,
    ) -> "LinearModel":
        """Squared hinge loss with an L2 penalty; `cost` is its C.

        The margin of `start` is one more feature, so that only a change from it is penalised.
        """
        members = sparse.csr_array(labels.T)
        classes, work = members.shape[0], functools.partial(_fit_classes, features, members)
        # Processes, since liblinear's threads would share one random generator.
        jobs = min(usable_cores(), _MOST_JOBS) if classes * features.shape[0] >= _WORTH_JOBS else 1
        shares = joblib.Parallel(jobs, max_nbytes=None)(
            joblib.delayed(work)(range(job, classes, jobs), row_weights, cost, seed, start)
            for job in range(jobs)
        )
        columns, bias = zip(*(shares[c % jobs][c // jobs] for c in range(classes)), strict=True)
        return cls(sparse.csr_array(sparse.vstack(columns).T), np.array(bias, np.float32))

    def margins(self, features: sparse.csr_array) -> Float[np.ndarray, "rows classes"]:
        return dense_product(features, self.weights) + self.bias


def _fit_classes(
    features: sparse.csr_array,
    members: sparse.csr_array,
    labels: range,
    row_weights: np.ndarray,
    cost: float,
    seed: int,
    start: LinearModel | None,
) -> list[tuple[sparse.csr_array, float]]:
    """Each one's weights and bias."""
    sampler, found = _Sampler(features, _NEGATIVES_IN_ALL // members.shape[0]), []
    nothing = sparse.csr_array((members.shape[0], features.shape[1]), dtype=np.float32)
    earlier = sparse.csr_array(start.weights.T) if start else nothing
    for label in labels:
        positives = members.indices[members.indptr[label] : members.indptr[label + 1]]
        prior = (earlier[[label]].toarray()[0], start.bias[label]) if start else None
        if 0 < len(positives) < features.shape[0]:
            rows, counts = sampler.rows(positives, np.random.default_rng([seed, label]))
            truth = np.isin(rows, positives)
            problem = features[rows], truth, counts * row_weights[rows], cost
            weights, offset = _adapt(*problem, *prior) if prior else _fit_one(*problem)
        elif prior and not len(positives):
            weights, offset = prior
        else:
            weights, offset = np.zeros(features.shape[1]), 1.0 if len(positives) else -1.0
        found.append((_pruned(weights, _MAX_WEIGHTS // members.shape[0]), offset))
    return found


class _Sampler:
    """Picks a class's rows: all if that is cheap, else the most like it and a draw of the rest."""

    def __init__(self, features: sparse.csr_array, affordable: int) -> None:
        self._features, self._affordable = features, max(affordable, _NEGATIVES)
        self._by_feature: sparse.csr_array | None = None

    def rows(
        self, positives: Int[np.ndarray, " positives"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
        """The rows, and how many rows each stands for."""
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


def _fit_one(
    features: sparse.csr_array, truth: np.ndarray, row_weights: np.ndarray, cost: float
) -> tuple[np.ndarray, float]:
    # 0.1 is liblinear's own tolerance for this solver, and several times as fast as the default.
    svm = LinearSVC(C=cost, dual=True, tol=0.1, max_iter=200, random_state=0)
    with (
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        svm.fit(features, truth, row_weights)
    return svm.coef_[0], svm.intercept_[0]


def _adapt(
    features: sparse.csr_array,
    truth: np.ndarray,
    row_weights: np.ndarray,
    cost: float,
    weights: np.ndarray,
    offset: float,
) -> tuple[np.ndarray, float]:
    margins = _PRIOR_SCALE * (features @ weights + offset)
    widened = sparse.hstack([features, sparse.csr_array(margins[:, None])], format="csr")
    change, shift = _fit_one(widened, truth, row_weights, cost)
    trust = _PRIOR_SCALE * change[-1]
    return change[:-1] + trust * weights, shift + trust * offset


def _pruned(weights: Float[np.ndarray, " features"], most: int) -> sparse.csr_array:
    kept = np.flatnonzero(np.abs(weights) > _SMALLEST_WEIGHT).astype(np.int32)
    if len(kept) > most:
        kept = np.sort(kept[np.argpartition(-np.abs(weights[kept]), most)[:most]])
    arrays = weights[kept].astype(np.float32), kept, np.array([0, len(kept)], np.int32)
    return sparse.csr_array(arrays, (1, len(weights)))
