"""Kernel ridge regression on the encoder's vectors, for few rows."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import (
    FEW_ROWS,
    Evidence,
    Expert,
    Fold,
    tunes_a_classifier,
)
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.vectors import unit_length

_SHRINKAGE = 0.7  # of the covariance within classes, towards a multiple of the identity
_PENALTIES = {"close": 0.1, "smooth": 1.0}
MAX_COEFFICIENTS = 10_000_000  # rows × classes


class Examples(NamedTuple):
    vectors: Float[np.ndarray, "rows width"]
    labels: sparse.csr_array  # rows × classes; a row may be shared among classes
    weights: Float[np.ndarray, " rows"]

    def joined(self, other: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.vectors, other.vectors]),
            sparse.vstack([self.labels, other.labels], format="csr"),
            np.concatenate([self.weights, other.weights]),
        )


def examples(fold: Fold, vectors: Vectors) -> Examples:
    """The fold's rows, as these `vectors`, and an earlier model's."""
    kept = fold.useful(vectors)
    own = Examples(vectors[kept], fold.labels[kept].astype(np.float32), fold.weights[kept])
    if not (earlier := fold.earlier.get(EncoderKernel.name)):
        return own
    old = np.arange(len(earlier.vectors))[: max(FEW_ROWS - len(vectors), 0)]
    labels = renumbered(earlier.labels[old], old, fold.columns, (len(old), own.labels.shape[1]))
    return own.joined(Examples(earlier.vectors[old], labels, np.ones(len(old), np.float32)))


@dataclasses.dataclass(frozen=True)
class EncoderKernel(Expert):
    """The kernel is exp(cosine − 1), once the spread within classes has been whitened.

    The smooth fit mostly takes a negative weight, which discounts classes that are near everything.
    """

    name: ClassVar[str] = "kernel"
    weights: ClassVar[dict[str, float]] = {"close": 7.0, "smooth": -7.0, "cosine": 10.0}
    reads_vectors: ClassVar[bool] = True

    vectors: Float[np.ndarray, "rows width"]  # with `labels`, what a later model starts from
    labels: sparse.csr_array
    whitening: Float[np.ndarray, "width width"]
    coefficients: dict[str, np.ndarray]  # rows × classes, for each penalty

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        rows = len(data.rows(Split.TRAIN))
        small = (
            rows <= FEW_ROWS and (rows + len(data.classes)) * len(data.classes) <= MAX_COEFFICIENTS
        )
        # A classifier's fine-tuning sorts the training rows too well to say anything of new ones.
        return small and config.encoder != "none" and not tunes_a_classifier(config, data)

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        return cls.solve(examples(fold, fold.rows.vectors), _PENALTIES)

    @classmethod
    def solve(cls, examples: Examples, penalties: Mapping[str, float]) -> Self:
        vectors, labels, weights = examples
        unfitted = cls(vectors, labels, _whitening(vectors, labels), {})
        coefficients = {}
        for kind, penalty in penalties.items():
            gram = unfitted._kernel(unfitted._anchors)
            gram[np.diag_indices(len(gram))] += penalty / weights
            factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
            coefficients[kind] = linalg.cho_solve(factor, labels.toarray(), check_finite=False)
        return dataclasses.replace(unfitted, coefficients=coefficients)

    def score(self, rows: Rows) -> Evidence:
        return self.of_vectors(rows.vectors)

    def of_vectors(self, vectors: Vectors) -> Evidence:
        whitened = self._whitened(vectors)
        evidence = {"cosine": whitened @ self._means.T}
        if self.coefficients:
            kernel = self._kernel(whitened)
            evidence |= {kind: kernel @ values for kind, values in self.coefficients.items()}
        return evidence

    @functools.cached_property
    def _centre(self) -> Float[np.ndarray, " width"]:
        return self.vectors.mean(axis=0)

    @functools.cached_property
    def _anchors(self) -> Vectors:
        return self._whitened(self.vectors)

    @functools.cached_property
    def _means(self) -> Float[np.ndarray, "classes width"]:
        return unit_length(self.labels.T @ self._anchors)

    def _whitened(self, vectors: Vectors) -> Vectors:
        return unit_length((vectors - self._centre) @ self.whitening)

    def _kernel(self, whitened: Vectors) -> Float[np.ndarray, "texts rows"]:
        kernel = whitened @ self._anchors.T
        kernel -= 1
        return np.exp(kernel, out=kernel)


def _whitening(vectors: Vectors, labels: sparse.csr_array) -> Float[np.ndarray, "width width"]:
    means = (labels.T @ vectors) / np.maximum(labels.sum(axis=0), 1)[:, None]
    counts = labels.sum(axis=1)[:, None]
    residuals = (vectors - (labels @ means) / np.maximum(counts, 1)) * (counts > 0)
    variances, axes = np.linalg.eigh((residuals.T @ residuals).astype(np.float64))
    shrunk = (1 - _SHRINKAGE) * variances + _SHRINKAGE * max(variances.mean(), 1e-6)
    return (axes / np.sqrt(shrunk)).astype(np.float32)
