"""A linear SVM on n-grams for each class, trained against the entries that are most like it."""

import dataclasses
import itertools
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Fold, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.contexts import context_ngrams
from shorttext_jax.experts.search.indexes import NgramIndex
from shorttext_jax.experts.search.near_ngrams import class_means
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.sparse_rows import largest, only, paired_products, scaled_rows

# A class with n entries gets n ** _GROWTH times a number of rivals, which time decides.
_FEWEST_RIVALS, _MOST_RIVALS, _GROWTH = 15, 150, 0.7
_WEIGHTS, _SMALLEST_WEIGHT = 150, 0.02  # A class with n entries keeps √n times this many weights.
_VALUES_PER_FIT = 300_000  # Classes are fitted together, as far as fits the processor's cache.
_BIAS = -0.95
_PASSES = 5


@dataclasses.dataclass(frozen=True)
class RivalSVM(SearchExpert):
    """Every class has one fixed bias, at which a text with none of its n-grams has almost no loss.

    So the entries that are unlike a class would teach it nothing, and can be left out.
    """

    name: ClassVar[str] = "rivals"
    weights: ClassVar[dict[str, float]] = {"margin": 1.5}

    coefficients: sparse.csr_array  # classes × features

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return bool(len(data.rows(Split.TRAIN)) or data.synonyms)

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        config, features = fold.config, fold.transform(fold.rows.texts)
        labels, weights = fold.labels.astype(np.float32), fold.weights
        sizes = labels.sum(axis=0)
        if fold.data.contexts and config.context_rows:
            contexts = context_ngrams(fold)
            again = np.flatnonzero(np.diff(contexts.indptr))
            features = sparse.vstack([features, contexts[again]], format="csr")
            labels = sparse.vstack([labels, labels[again]], format="csr")
            weights = np.concatenate([weights, config.context_rows * weights[again]])
        index, members = NgramIndex.of(features), sparse.csr_array(labels.T)
        affordable = fold.plan.rival_values * features.shape[0] / max(features.nnz, 1)
        rivals = _rival_counts(sizes, affordable, bool(fold.names))
        found = [sparse.csr_array((1, features.shape[1]), dtype=np.float32)]
        for classes in fold.progress(cls.name, list(blocks(np.flatnonzero(rivals), 256))):
            own = members[classes]
            means = class_means(own, features, fold)
            near = index.nearest(means, np.diff(own.indptr) + rivals[classes])
            signs = 2 * own - (own + near).sign()
            every = fit_against_rivals(features, signs, weights, config.svm_cost)
            found.append(largest(every, (_WEIGHTS * np.sqrt(sizes[classes])).astype(int)))
        has_svm = rivals > 0  # The other classes get the empty first row.
        return cls(sparse.vstack(found, format="csr")[np.cumsum(has_svm) * has_svm])

    def score(self, rows: Rows) -> Evidence:
        return {"margin": paired_products(rows.ngrams, self.coefficients, rows.shortlist)}


def _rival_counts(
    sizes: Float[np.ndarray, " classes"], affordable: float, has_names: bool
) -> Int[np.ndarray, " classes"]:
    """Shares out the rivals. If they are too few, a class that has only its name gets no SVM."""
    scales = sizes**_GROWTH
    if _FEWEST_RIVALS * scales.sum() > affordable:
        scales = scales * (sizes > has_names)
    each = np.clip(affordable / max(scales.sum(), 1), _FEWEST_RIVALS, _MOST_RIVALS)
    return (each * scales).astype(int)


def fit_against_rivals(
    features: sparse.csr_array, signs: sparse.csr_array, weights: np.ndarray, cost: float
) -> sparse.csr_array:
    """Returns the weights, as classes × features.

    `signs` is classes × entries: 1 for a class's own entries, and -1 for its rivals.
    """
    values = np.cumsum(abs(signs) @ np.diff(features.indptr).astype(float))
    starts = np.unique(values // _VALUES_PER_FIT, return_index=True)[1]
    scratch = np.zeros(features.shape[1], np.int32)
    found = [
        _fit_together(features, signs[start:stop], weights, cost, scratch)
        for start, stop in itertools.pairwise([*starts, len(values)])
    ]
    return sparse.vstack(found, format="csr")


def _fit_together(
    features: sparse.csr_array,
    signs: sparse.csr_array,
    weights: np.ndarray,
    cost: float,
    scratch: np.ndarray,
) -> sparse.csr_array:
    """Fits the classes as one problem in which no two share a column, since each call is dear."""
    from shorttext_jax.experts.svm_solver import fit_one

    block = features[signs.indices]
    columns, used, ends = np.empty_like(block.indices), [], [0]
    for start, stop in itertools.pairwise(block.indptr[signs.indptr]):
        of_class, places = block.indices[start:stop], np.arange(start, stop, dtype=np.int32)
        scratch[of_class] = places  # Each feature keeps one of its places, which finds it once.
        used.append(np.sort(of_class[scratch.take(of_class) == places]))
        ends.append(ends[-1] + len(used[-1]))
        scratch[used[-1]] = np.arange(*ends[-2:])
        columns[start:stop] = scratch.take(of_class)
    # The last row is an empty rival, since liblinear needs one even if no class has any.
    starts, shape = np.pad(block.indptr, (0, 1), "edge"), (block.shape[0] + 1, ends[-1] + 1)
    problem, sides = (
        sparse.csr_array((block.data, columns, starts), shape),
        np.append(signs.data, -1),
    )
    # liblinear cannot fix a bias b. But with m = 1 − yb, (m − y w·x)² is m² (1 − y w·x/m)².
    needed = (1 - sides * _BIAS).astype(np.float32)
    row_weights = np.append(weights[signs.indices], 1) * needed**2
    problem = scaled_rows(problem, 1 / needed)
    found, _ = fit_one(problem, sides > 0, row_weights, cost, fit_intercept=False, max_iter=_PASSES)
    arrays = found[:-1].astype(np.float32), np.concatenate(used), np.array(ends, np.int32)
    every = sparse.csr_array(arrays, (signs.shape[0], features.shape[1]))
    return only(every, np.flatnonzero(abs(every.data) > _SMALLEST_WEIGHT))
