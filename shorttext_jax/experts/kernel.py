"""Kernel ridge regression on the encoder's vectors."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
import scipy
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.experts.expert import Evidence, Examples, Expert, Fold
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.whitening import whitening_of
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.vectors import unit_length

_PENALTIES = {"close": 0.1, "smooth": 1.0}
_JITTER = 1e-4  # Keeps the equations solvable when two anchors are equal.


@dataclasses.dataclass(frozen=True)
class EncoderKernel(Expert):
    """The kernel is exp(cosine − 1), once the spread within classes has been whitened.

    `cosine` is the nearness to each class's mean. `smooth` is a fit with a strong penalty, and
    `detail` is what a weak penalty adds to that. `smooth` and `cosine` are alike, so the weight of
    `smooth` is often negative: it is their difference that tells close classes apart.
    """

    name: ClassVar[str] = "kernel"
    weights: ClassVar[dict[str, float]] = {"detail": 6.0, "smooth": 0.0, "cosine": 11.0}
    reads_vectors: ClassVar[bool] = True
    reads_word_vectors: ClassVar[bool] = False

    centre: Float[np.ndarray, " width"]
    whitening: Float[np.ndarray, "width width"]
    means: Float[np.ndarray, "classes width"]
    anchors: Float[np.ndarray, "anchors width"]  # The whitened rows that a text is compared with.
    coefficients: dict[str, np.ndarray]  # Anchors × classes, by signal.

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        examples = fold.examples(fold.rows.vectors)
        anchors = np.random.default_rng(fold.config.seed).permutation(len(examples.vectors))
        kernel = cls.solve(examples, _PENALTIES, np.sort(anchors[: fold.plan.kernel_anchors]))
        close, smooth = (kernel.coefficients[signal] for signal in _PENALTIES)
        return dataclasses.replace(
            kernel, coefficients={"detail": close - smooth, "smooth": smooth}
        )

    @classmethod
    def solve(
        cls, examples: Examples, penalties: Mapping[str, float], anchors: np.ndarray | None = None
    ) -> Self:
        """Fits the regression. If only some examples are `anchors`, it is Nyström's form of it."""
        vectors, labels, _ = examples
        centre, whitening = vectors.mean(axis=0), whitening_of(vectors, labels)
        whitened = examples._replace(vectors=unit_length((vectors - centre) @ whitening))
        means = unit_length(labels.T @ whitened.vectors)
        if anchors is None or len(anchors) == len(vectors):
            return cls(centre, whitening, means, whitened.vectors, _exact(whitened, penalties))
        kept = whitened.vectors[anchors]
        return cls(centre, whitening, means, kept, _nystroem(whitened, kept, penalties))

    def score(self, rows: Rows) -> Evidence:
        return self.of_vectors(rows.vectors)

    def of_vectors(self, vectors: Vectors) -> Evidence:
        whitened = unit_length((vectors - self.centre) @ self.whitening)
        evidence = {"cosine": whitened @ self.means.T}
        if self.coefficients:
            kernel = _kernel(whitened, self.anchors)
            evidence |= {signal: kernel @ values for signal, values in self.coefficients.items()}
        return evidence


def _kernel(vectors: Vectors, anchors: Vectors) -> Float[np.ndarray, "texts anchors"]:
    kernel = vectors @ anchors.T
    kernel -= 1
    return np.exp(kernel, out=kernel)


def _exact(examples: Examples, penalties: Mapping[str, float]) -> dict[str, np.ndarray]:
    """Returns (K + penalty / weights)⁻¹ Y for each penalty."""
    vectors, labels, weights = examples
    coefficients = {}
    for signal, penalty in penalties.items():
        gram = _kernel(vectors, vectors)  # Computed anew, since a copy would double the memory.
        gram[np.diag_indices(len(gram))] += penalty / weights
        coefficients[signal] = _solve(gram, labels.toarray())
    return coefficients


def _nystroem(
    examples: Examples, anchors: Vectors, penalties: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """Returns (KᵀWK + penalty · A)⁻¹ KᵀWY, where K is examples × anchors and A is among anchors."""
    vectors, labels, weights = examples
    gram, targets = _JITTER * np.eye(len(anchors)), np.zeros((len(anchors), labels.shape[1]))
    for rows in blocks(np.arange(len(vectors))):
        # In 64 bits, since KᵀK has the square of K's condition number.
        roots = np.sqrt(weights[rows], dtype=np.float64)[:, None]
        kernel = roots * _kernel(vectors[rows], anchors)
        gram += kernel.T @ kernel
        targets += (sparse.csr_array(labels[rows].multiply(roots).T) @ kernel).T
    among_anchors = _kernel(anchors, anchors)
    return {
        signal: _solve(gram + penalty * among_anchors, targets).astype(np.float32)
        for signal, penalty in penalties.items()
    }


def _solve(symmetric: np.ndarray, targets: np.ndarray) -> np.ndarray:
    factor = scipy.linalg.cho_factor(symmetric.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, targets, check_finite=False)
