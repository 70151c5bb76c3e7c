"""The nearest class mean, on word vectors that the run's own texts and contexts have shaped."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.util.vectors import unit_length


@dataclasses.dataclass(frozen=True)
class WordMeans(Expert):
    name: ClassVar[str] = "word_means"
    weights: ClassVar[dict[str, float]] = {"cosine": 1.5}

    centre: Float[np.ndarray, " width"]
    means: Float[np.ndarray, "classes width"]

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        """Beside an encoder, word vectors add something only if contexts have taught them."""
        return config.encoder == "none" or has_training_context(data)

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        vectors, labels, weights = fold.examples(fold.rows.word_means)
        centre = np.average(vectors, axis=0, weights=weights)
        sums = sparse.csr_array(labels.multiply(weights[:, None]).T) @ (vectors - centre)
        return cls(centre, unit_length(sums))

    def score(self, rows: Rows) -> Evidence:
        return {"cosine": unit_length(rows.word_means - self.centre) @ self.means.T}
