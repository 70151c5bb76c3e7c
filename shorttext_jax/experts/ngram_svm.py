"""A linear SVM on the n-grams of the texts, the class names and the contexts."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse, special

from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.expert import (
    Evidence,
    Expert,
    Fold,
    Scores,
    behind_best,
    class_paths,
)
from shorttext_jax.experts.linear import LinearModel
from shorttext_jax.experts.rows import Rows

SHARPNESS = 5.0
"""About what turns an SVM's margins into logits."""

_CONTEXT_CHARACTERS = 300


@dataclasses.dataclass(frozen=True)
class NgramSVM(Expert):
    name: ClassVar[str] = "ngrams"
    weights: ClassVar[dict[str, float]] = {"margin": 2.5}

    svm: LinearModel
    hashes: Int[np.ndarray, " features"]  # of the n-grams that its weights are for
    parents: sparse.csr_array | None  # classes × parents; a class with none has an empty row
    seen: Bool[np.ndarray, " features"] | None  # in a fold, whose rows have only some n-grams

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        config, data, texts = fold.config, fold.data, fold.rows.texts
        hashes, earlier = fold.features.ngrams.hashes, fold.earlier.get(cls.name)
        features, labels, weights = fold.transform(texts), fold.labels, fold.weights
        seen = (
            None
            if (fold.last and not data.partial_labels) or earlier
            else np.bincount(features.indices, minlength=len(hashes)) > 0
        )
        if data.contexts and config.context_rows:
            contexts = [data.contexts[row][:_CONTEXT_CHARACTERS] for row in fold.training]
            again = np.flatnonzero(list(map(bool, contexts)))
            joined = fold.transform([f"{texts[row]} {contexts[row]}" for row in again])
            features = sparse.vstack([features, joined], format="csr")
            labels = sparse.vstack([labels, labels[again]], format="csr")
            weights = np.concatenate([weights, config.context_rows * weights[again]])
        start = earlier._grown(hashes, fold.columns, len(data.classes)) if earlier else None
        svm = LinearModel.fit(features, labels, weights, config.svm_cost, config.seed, start)
        return cls(svm, hashes, _parents(class_paths(data)) if fold.names else None, seen)

    def score(self, rows: Rows) -> Evidence:
        features = rows.ngrams
        if self.seen is not None:  # as for a new text, whose unknown n-grams take no share
            features = rows.features.ngrams.restricted(features, self.seen)
        margins = self.svm.margins(features)
        beliefs = special.softmax(SHARPNESS * margins, axis=1)
        evidence = {"margin": margins, "behind": behind_best(margins), "belief": beliefs}
        return evidence | self.among_siblings(beliefs)

    def among_siblings(self, shares: Scores) -> Evidence:
        """A·shares on the label graph: the share of each class's siblings."""
        if (parents := self.parents) is None:
            return {}
        return {"siblings": shares @ parents @ parents.T - shares * parents.sum(axis=1)}

    def _grown(self, hashes: np.ndarray, columns: np.ndarray, classes: int) -> LinearModel:
        bias = np.zeros(classes, np.float32)
        bias[columns] = self.svm.bias
        places, shape = np.searchsorted(hashes, self.hashes), (len(hashes), classes)
        return LinearModel(renumbered(self.svm.weights, places, columns, shape), bias)


def _parents(paths: list[tuple[str, ...]]) -> sparse.csr_array:
    numbers: dict[tuple[str, ...], int] = {}
    columns = [numbers.setdefault(path[:-1], len(numbers)) for path in paths]
    has_parent = np.array([len(path) > 1 for path in paths], np.float32)
    return sparse.csr_array((has_parent, (np.arange(len(paths)), columns)))
