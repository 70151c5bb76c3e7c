"""What is known of the classes apart from their rows' texts: their sizes and their names."""

import dataclasses
import functools
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Real
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import (
    Evidence,
    Expert,
    Fold,
    class_texts,
)
from shorttext_jax.experts.rows import Rows


@dataclasses.dataclass(frozen=True)
class ClassSizes(Expert):
    name: ClassVar[str] = "sizes"
    weights: ClassVar[dict[str, float]] = {"log_share": 0.2, "offset": 0.0}

    sizes: Real[np.ndarray, " classes"]

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        rows = len(fold.training)
        sizes = fold.weights[:rows] @ fold.labels[:rows]
        if earlier := fold.earlier.get(cls.name):
            sizes[fold.columns] += earlier.sizes
        return cls(sizes)

    def score(self, rows: Rows) -> Evidence:
        shares = np.maximum(self.sizes, 0.5) / max(self.sizes.sum(), 1)
        kinds = {"log_share": np.log(shares), "log_count": np.log1p(self.sizes), "offset": 1}
        shape = len(rows.texts), len(self.sizes)
        return {kind: np.broadcast_to(np.float32(value), shape) for kind, value in kinds.items()}


@dataclasses.dataclass(frozen=True)
class Readings:
    """Of a text for each class."""

    ngrams: sparse.csr_array
    word_means: Float[np.ndarray, "classes width"]
    vectors: Float[np.ndarray, "classes encoder_width"] | None

    @functools.cached_property
    def by_ngram(self) -> sparse.csr_array:
        return sparse.csr_array(self.ngrams.T)


@dataclasses.dataclass(frozen=True)
class ClassNames(Expert):
    """A text's cosine with each class's name, and with that name after its parent's."""

    name: ClassVar[str] = "names"
    weights: ClassVar[dict[str, float]] = {"path_vectors": 2.0, "path_ngrams": 0.5}
    reads_vectors: ClassVar[bool] = True

    names: Readings
    paths: Readings

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return config.label_sharing

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        def read(steps: int) -> Readings:
            rows = Rows(Query(class_texts(fold.data, steps)), fold.features)
            vectors = rows.vectors if fold.features.encoder else None
            return Readings(rows.ngrams, rows.word_means, vectors)

        return cls(read(1), read(2))

    def score(self, rows: Rows) -> Evidence:
        evidence = {}
        for kind, own in (("name", self.names), ("path", self.paths)):
            evidence[f"{kind}_ngrams"] = (rows.ngrams @ own.by_ngram).toarray()
            evidence[f"{kind}_words"] = rows.word_means @ own.word_means.T
            if own.vectors is not None:
                evidence[f"{kind}_vectors"] = rows.vectors @ own.vectors.T
        return evidence
