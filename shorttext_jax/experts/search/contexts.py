"""The expert that widens each class's words by those of its rows' contexts."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Fold, Found, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.indexes import NgramIndex
from shorttext_jax.experts.search.near_ngrams import Halves, class_means
from shorttext_jax.experts.search.votes import NEAREST_CLASSES
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.sparse_rows import largest, scaled_rows

_CHARACTERS, _FEATURES = 500, 200  # of a context


@dataclasses.dataclass(frozen=True)
class ClassContexts(SearchExpert):
    """A text's cosine with the mean of each class's contexts."""

    name: ClassVar[str] = "contexts"
    weights: ClassVar[dict[str, float]] = {"words": 1.0, "characters": 1.0}

    means: Halves
    index: NgramIndex

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return has_training_context(data)

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        count = len(fold.training)
        members = scaled_rows(fold.labels[:count], fold.weights[:count]).T
        means = class_means(sparse.csr_array(members), context_ngrams(fold), fold)
        return cls(Halves.of(means, fold.features.ngrams), NgramIndex.of(means))

    def search(self, rows: Rows) -> Found:
        return {"mean": self.index.nearest(rows.ngrams, NEAREST_CLASSES)}

    def score(self, rows: Rows) -> Evidence:
        return self.means.cosines(rows)


def context_ngrams(fold: Fold) -> sparse.csr_array:
    """Returns the heaviest n-grams of each training row's context. The folds read each once."""
    ngrams, contexts = fold.features.ngrams, fold.data.contexts or [""] * len(fold.data.texts)
    rows, known = fold.shared.get("contexts", (np.zeros(0, int), ngrams.transform([])))
    if len(new := np.setdiff1d(fold.training, rows)):
        read = [known]
        for block in fold.progress("contexts", list(blocks(new))):
            features = ngrams.transform([contexts[row][:_CHARACTERS] for row in block])
            read.append(ngrams.normalized(largest(features, _FEATURES)))
        rows, known = np.concatenate([rows, new]), sparse.vstack(read, format="csr")
        fold.shared["contexts"] = rows, known
    order = np.argsort(rows)
    return known[order[rows.searchsorted(fold.training, sorter=order)]]
