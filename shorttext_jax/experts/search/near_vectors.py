"""The expert that finds classes by the encoder's vectors of their rows, names and synonyms."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Fold, Found, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.indexes import VectorIndex
from shorttext_jax.experts.search.votes import NEAREST_CLASSES, NEAREST_ENTRIES, votes
from shorttext_jax.experts.whitening import class_centres, whitening_of
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.sparse_rows import scaled_rows
from shorttext_jax.util.vectors import unit_length

_SHARPNESS = 15.0


@dataclasses.dataclass(frozen=True)
class Entries:
    index: VectorIndex
    labels: sparse.csr_array  # entries × classes

    def votes(self, kind: str, vectors: Vectors) -> Found:
        return votes(kind, self.index.nearest(vectors, NEAREST_ENTRIES), self.labels, _SHARPNESS)


@dataclasses.dataclass(frozen=True)
class NearVectors(SearchExpert):
    """Compares a text with the labelled rows, the book's entries, and each class's mean and name.

    The spread within classes is whitened first, as it is for the kernel.
    """

    name: ClassVar[str] = "near_vectors"
    weights: ClassVar[dict[str, float]] = {
        "rows_nearest": 0.5,
        "rows_vote": 0.5,
        "book_nearest": 0.5,
        "book_vote": 0.5,
        "mean": 6.0,
        "name": 2.0,
        "tuned": 6.0,
    }
    reads_vectors: ClassVar[bool] = True

    centre: Float[np.ndarray, " width"]
    whitening: Float[np.ndarray, "width width"]
    rows: Entries | None
    book: Entries | None  # Its first entries are the classes' names, in order.
    means: VectorIndex | None  # There are none if every class has only its name.
    tuned: VectorIndex | None = None  # The vectors that fine-tuning has learnt for the classes.

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return config.encoder != "none"

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        vectors, labels = fold.features.embed(fold.rows.texts), fold.labels.astype(np.float32)
        centre, matrix = vectors.mean(axis=0), _whitening(fold, vectors, labels)
        vectors, most = unit_length((vectors - centre) @ matrix), fold.plan.most_exact_vectors
        count = len(fold.training)
        rows, book = (
            Entries(VectorIndex.of(vectors[part], most), labels[part])
            if len(vectors[part])
            else None
            for part in (slice(count), slice(count, None))
        )
        if not count and len(vectors) == labels.shape[1]:
            return cls(centre, matrix, rows, book, None)
        means = unit_length(scaled_rows(labels, fold.weights).T @ vectors)
        learnt = fold.features.class_vectors
        tuned = None if learnt is None else VectorIndex.of(learnt, most)
        return cls(centre, matrix, rows, book, VectorIndex.of(means, most), tuned)

    def search(self, rows: Rows) -> Found:
        vectors = self._whitened(rows)
        found = {"mean": self.means.nearest(vectors, NEAREST_CLASSES)} if self.means else {}
        found |= {"tuned": self.tuned.nearest(rows.vectors, NEAREST_CLASSES)} if self.tuned else {}
        for kind, entries in (("rows", self.rows), ("book", self.book)):
            found |= entries.votes(kind, vectors) if entries else {}
        return found

    def score(self, rows: Rows) -> Evidence:
        vectors, names = self._whitened(rows), self.book and self.book.index
        indexes = {"mean": self.means or names, "name": names}
        found = {k: index.cosines(vectors, rows.shortlist) for k, index in indexes.items() if index}
        if self.tuned:
            found["tuned"] = self.tuned.cosines(rows.vectors, rows.shortlist)
        return found

    def _whitened(self, rows: Rows) -> Vectors:
        return unit_length((rows.vectors - self.centre) @ self.whitening)


def _whitening(
    fold: Fold, vectors: Vectors, labels: sparse.csr_array
) -> Float[np.ndarray, "width width"]:
    """Where few rows are labelled, unlabelled rows count for their nearest classes.

    A book's entries cannot show how real texts stray from them.
    """
    if not len(rows := fold.pool(fold.plan.whitening_rows)):
        return whitening_of(vectors, labels)
    pool, centres = fold.features.keep(fold.data.query(rows).texts), class_centres(vectors, labels)
    guesses = VectorIndex.of(unit_length(centres), fold.plan.most_exact_vectors).nearest(pool, 1)
    labels = sparse.vstack([labels, guesses.sign()], format="csr")
    return whitening_of(np.vstack([vectors, pool]), labels, centres)
