"""Ridge regression and the nearest class mean, on the word vectors or on the encoder's."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import (
    Evidence,
    Expert,
    Fold,
    behind_best,
)
from shorttext_jax.experts.kernel import EncoderKernel, Examples, examples
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.vectors import unit_length

_PENALTY = 3.0


@dataclasses.dataclass(frozen=True)
class WordRidge(Expert):
    name: ClassVar[str] = "word_ridge"
    weights: ClassVar[dict[str, float]] = {"ridge": 0.5, "cosine": 0.5}

    centre: Float[np.ndarray, " width"]
    ridge: Float[np.ndarray, "width classes"]
    means: Float[np.ndarray, "classes width"]

    @staticmethod
    def read(rows: Rows) -> Vectors:
        return rows.word_means

    @classmethod
    def examples(cls, fold: Fold) -> Examples:
        vectors = cls.read(fold.rows)
        return Examples(vectors, fold.labels, fold.weights * fold.useful(vectors))

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        vectors, labels, weights = cls.examples(fold)
        centre, roots = np.average(vectors, axis=0, weights=weights), np.sqrt(weights)[:, None]
        scaled = (vectors - centre) * roots
        sums = sparse.csr_array(labels.multiply(roots).T) @ scaled
        gram = (scaled.T @ scaled).astype(np.float64) + _PENALTY * np.eye(len(centre))
        ridge = linalg.solve(gram, sums.T, assume_a="pos")
        return cls(centre, ridge.astype(np.float32), unit_length(sums))

    def score(self, rows: Rows) -> Evidence:
        centred = self.read(rows) - self.centre
        cosines = unit_length(centred) @ self.means.T
        return {"ridge": centred @ self.ridge, "cosine": cosines, "behind": behind_best(cosines)}


@dataclasses.dataclass(frozen=True)
class EncoderRidge(WordRidge):
    name: ClassVar[str] = "encoder_ridge"
    weights: ClassVar[dict[str, float]] = {"ridge": 0.0, "cosine": 2.0}
    reads_vectors: ClassVar[bool] = True

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return config.encoder != "none"

    @staticmethod
    def read(rows: Rows) -> Vectors:
        return rows.vectors

    @classmethod
    def examples(cls, fold: Fold) -> Examples:
        """With those of an earlier model's rows whose vectors it kept."""
        if EncoderKernel.name in fold.earlier:
            return examples(fold, fold.rows.vectors)
        return super().examples(fold)
