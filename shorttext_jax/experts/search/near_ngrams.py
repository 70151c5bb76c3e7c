"""The expert that finds classes by the n-grams of their rows, names and synonyms."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from shorttext_jax.experts.class_texts import class_texts
from shorttext_jax.experts.expert import Evidence, Fold, Found, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.indexes import NgramIndex
from shorttext_jax.experts.search.votes import NEAREST_CLASSES, NEAREST_ENTRIES, votes
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.util.sparse_rows import largest, paired_products, scaled_rows, with_values

_SHARPNESS = 12.0
_FEATURES_OF_A_MEAN = 500


@dataclasses.dataclass(frozen=True)
class Entries:
    index: NgramIndex
    labels: sparse.csr_array  # entries × classes

    def votes(self, kind: str, features: sparse.csr_array) -> Found:
        # Words and characters each have length 1, so a product is twice a cosine.
        cosines = self.index.nearest(features, NEAREST_ENTRIES) / np.float32(2)
        return votes(kind, cosines, self.labels, _SHARPNESS)


@dataclasses.dataclass(frozen=True)
class Halves:
    """A row of n-grams for each class, in two halves that get weights of their own."""

    words: sparse.csr_array
    characters: sparse.csr_array

    @classmethod
    def of(cls, features: sparse.csr_array, ngrams: Ngrams) -> Self:
        split = ngrams.first_of_characters
        return cls(features[:, :split], features[:, split:])

    def cosines(self, rows: Rows) -> Evidence:
        queries = vars(Halves.of(rows.ngrams, rows.features.ngrams))
        return {k: paired_products(queries[k], v, rows.shortlist) for k, v in vars(self).items()}

    def covered(self, rows: Rows) -> Evidence:
        """Returns the share of each class's n-grams that the row has, whatever else it says."""
        classes, queries = rows.shortlist, vars(Halves.of(rows.ngrams.sign(), rows.features.ngrams))
        places, found = np.arange(classes.size).reshape(classes.shape), {}
        for half, features in vars(self).items():
            listed = features[classes.ravel()]
            found[half] = paired_products(
                queries[half], with_values(listed, listed.data**2), places
            )
        return found


@dataclasses.dataclass(frozen=True)
class NearNgrams(SearchExpert):
    """Compares a text with the labelled rows, the book's entries, and classes' means and names."""

    name: ClassVar[str] = "near_ngrams"
    weights: ClassVar[dict[str, float]] = {
        "rows_nearest": 0.5,
        "rows_vote": 0.5,
        "book_nearest": 0.5,
        "book_vote": 0.5,
        "mean_words": 1.0,
        "mean_characters": 1.5,
        "name_covered_words": 0.3,
        "name_covered_characters": 1.0,
    }

    rows: Entries | None
    book: Entries | None
    names: Halves | None
    means: Halves  # A class that has only a name has an empty row.
    mean_index: NgramIndex

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        features, count = fold.transform(fold.rows.texts), len(fold.training)
        labels = fold.labels.astype(np.float32)
        rows = Entries(NgramIndex.of(features[:count]), labels[:count]) if count else None
        book = names = None
        if fold.names:
            index = fold.once((cls.name, len(fold.names)), lambda: NgramIndex.of(features[count:]))
            book = Entries(index, labels[count:])
            names = Halves.of(fold.transform(class_texts(fold.data, 1)), fold.features.ngrams)
        members = sparse.csr_array(scaled_rows(labels, fold.weights).T)
        members = scaled_rows(members, np.diff(members.indptr) > bool(fold.names))
        members.eliminate_zeros()
        means = class_means(members, features, fold)
        return cls(rows, book, names, Halves.of(means, fold.features.ngrams), NgramIndex.of(means))

    def search(self, rows: Rows) -> Found:
        found = {"mean": self.mean_index.nearest(rows.ngrams, NEAREST_CLASSES)}
        for kind, entries in (("rows", self.rows), ("book", self.book)):
            found |= entries.votes(kind, rows.ngrams) if entries else {}
        return found

    def score(self, rows: Rows) -> Evidence:
        found = {"mean": self.means.cosines(rows)}
        if self.names:
            found |= {"name": self.names.cosines(rows), "name_covered": self.names.covered(rows)}
            starts = self.means.characters.indptr
            has_mean = starts[rows.shortlist + 1] > starts[rows.shortlist]
            for half, cosines in found["name"].items():
                found["mean"][half] = np.where(has_mean, found["mean"][half], cosines)
        return {f"{k}_{half}": scores for k, both in found.items() for half, scores in both.items()}


def class_means(
    members: sparse.csr_array, features: sparse.csr_array, fold: Fold
) -> sparse.csr_array:
    """Returns the direction of each class's sum of rows, in its heaviest features alone."""
    sums = [
        largest(members[start : start + 4096] @ features, _FEATURES_OF_A_MEAN)
        for start in range(0, members.shape[0], 4096)
    ]
    return fold.features.ngrams.normalized(sparse.vstack(sums, format="csr", dtype=np.float32))
