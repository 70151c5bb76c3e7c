"""What is known of the classes apart from their rows' texts: their sizes and their names."""

import dataclasses
import functools
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Real
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.experts.class_gaps import labelled_below
from shorttext_jax.experts.class_texts import class_texts
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold, Scores
from shorttext_jax.experts.rows import Rows
from shorttext_jax.util.balancing import without_noise


@dataclasses.dataclass(frozen=True)
class ClassSizes(Expert):
    """Each class's share of the rows, and a constant that sets how often a sigmoid says yes."""

    name: ClassVar[str] = "sizes"
    weights: ClassVar[dict[str, float]] = {"log_share": 0.5, "offset": 0.0}
    reads_word_vectors: ClassVar[bool] = False
    scores_candidates: ClassVar[bool] = True

    sizes: Real[np.ndarray, " classes"]

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        rows = len(fold.training)
        sizes = fold.weights[:rows] @ fold.labels[:rows]
        # A class with no rows is expected as often as a small one, where others have several.
        if fold.plan.hides_classes and sizes.any():
            is_known = (sizes > 0) | (labelled_below(fold.data, sizes).sum(axis=1) > 0)
            sizes = np.where(is_known, sizes, np.quantile(sizes[sizes > 0], 0.25))
        return cls(without_noise(sizes) if fold.plan.thinly_labelled else sizes)

    def score(self, rows: Rows) -> Evidence:
        if rows.candidates is not None:
            sizes = self.sizes[rows.candidates].astype(np.float32)
            return {
                "log_share": np.log(np.maximum(2 * sizes, 1)),  # It is 0 for a class with no rows.
                "offset": np.ones_like(sizes),
                "has_rows": np.sign(sizes),
            }
        shares = np.maximum(self.sizes, 0.5) / max(self.sizes.sum(), 1)
        shape = len(rows.texts), len(self.sizes)
        return {
            "log_share": np.broadcast_to(np.log(shares, dtype=np.float32), shape),
            "offset": np.broadcast_to(np.float32(1), shape),
        }


@dataclasses.dataclass(frozen=True)
class ClassTexts:
    """One text for each class, in each of the ways that a row's text is read."""

    ngrams: sparse.csr_array
    word_means: Float[np.ndarray, "classes width"] | None
    vectors: Float[np.ndarray, "classes encoder_width"] | None

    def cosines(self, rows: Rows) -> Evidence:
        evidence = {"ngrams": (rows.ngrams @ self._by_ngram).toarray()}
        if self.word_means is not None:
            evidence["words"] = rows.word_means @ self.word_means.T
        if self.vectors is not None:
            evidence["vectors"] = rows.vectors @ self.vectors.T
        return evidence

    @functools.cached_property
    def _by_ngram(self) -> sparse.csr_array:
        return sparse.csr_array(self.ngrams.T)


@dataclasses.dataclass(frozen=True)
class ClassNames(Expert):
    """A text's cosine with each class's name, which follows its parent's name in a tree.

    A department's short name is nearer to most of its texts than their own classes' names are. So
    if it has no rows, it gets at most the cosine of the best class below it that has some.
    """

    name: ClassVar[str] = "names"
    weights: ClassVar[dict[str, float]] = {"path_vectors": 2.0, "path_ngrams": 1.0}
    reads_vectors: ClassVar[bool] = True
    reads_word_vectors: ClassVar[bool] = False

    paths: ClassTexts
    names: ClassTexts | None  # The names without their parents', which only a ranker reads.
    below: sparse.csr_array | None = None  # From `labelled_below`.

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return config.label_sharing

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        def read(steps: int) -> ClassTexts:
            rows = Rows(Query(class_texts(fold.data, steps)), fold.features)
            vectors = rows.vectors if fold.features.encoder else None
            return ClassTexts(rows.ngrams, rows.word_means if fold.plan.ranker else None, vectors)

        below = labelled_below(fold.data, fold.labels[: len(fold.training)].sum(axis=0))
        return cls(read(2), read(1) if fold.plan.ranker else None, below if below.nnz else None)

    def score(self, rows: Rows) -> Evidence:
        return {
            f"{kind}_{reading}": self._capped(cosines)
            for kind, texts in (("name", self.names), ("path", self.paths))
            if texts
            for reading, cosines in texts.cosines(rows).items()
        }

    def _capped(self, cosines: Scores) -> Scores:
        if self.below is None:
            return cosines
        (above,) = np.nonzero(np.diff(self.below.indptr))
        best = np.maximum.reduceat(cosines[:, self.below.indices], self.below.indptr[above], axis=1)
        cosines[:, above] = np.minimum(cosines[:, above], best)
        return cosines
