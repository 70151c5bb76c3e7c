"""A linear SVM on the n-grams of the texts, the class names and the contexts."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from shorttext_jax.experts.class_texts import class_parents
from shorttext_jax.experts.expert import Evidence, Expert, Fold
from shorttext_jax.experts.linear import LinearModel
from shorttext_jax.experts.rows import Rows

_CONTEXT_CHARACTERS = 300


@dataclasses.dataclass(frozen=True)
class NgramSVM(Expert):
    name: ClassVar[str] = "ngrams"
    weights: ClassVar[dict[str, float]] = {"margin": 2.2}
    reads_word_vectors: ClassVar[bool] = False

    svm: LinearModel
    parents: sparse.csr_array | None  # Classes × parents, by which a ranker finds siblings.
    seen: Bool[np.ndarray, " features"] | None  # The n-grams of its rows, if it lacks any.

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        config, data, texts = fold.config, fold.data, fold.rows.texts
        features, labels, weights = fold.transform(texts), fold.labels, fold.weights
        seen = np.bincount(features.indices, minlength=features.shape[1]) > 0
        if data.contexts and config.context_rows:
            contexts = [data.contexts[row][:_CONTEXT_CHARACTERS] for row in fold.training]
            again = np.flatnonzero(list(map(bool, contexts)))
            joined = fold.transform([f"{texts[row]} {contexts[row]}" for row in again])
            features = sparse.vstack([features, joined], format="csr")
            labels = sparse.vstack([labels, labels[again]], format="csr")
            weights = np.concatenate([weights, config.context_rows * weights[again]])
        svm = LinearModel.fit(features, labels, weights, config.svm_cost, config.seed)
        parents = class_parents(data) if fold.plan.ranker and fold.names else None
        return cls(svm, parents, None if seen.all() else seen)

    def score(self, rows: Rows) -> Evidence:
        features = rows.ngrams
        if self.seen is not None:
            # A fold's rows must look like new texts, whose unknown n-grams take no share of a row.
            features = rows.features.ngrams.restricted(features, self.seen)
        return {"margin": self.svm.margins(features)}
