"""The graph of labels, along which likely classes lend evidence to others on the shortlist."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from scipy import sparse, special

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.class_texts import class_parents
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Fold, Scores, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.util.sparse_rows import (
    Columns,
    at_columns,
    from_columns,
    largest,
    paired_products,
    scaled_rows,
    with_values,
)

_COMPANIONS = 50
_SHARPNESS = 0.7


@dataclasses.dataclass(frozen=True)
class RelatedClasses(SearchExpert):
    """Each class hears how likely the experts before this one find the classes next to it.

    Those are its `siblings` in the tree, the classes that rows have `together` with it, and those
    with `like_names`. This is the stack's form of GR-GCN's regulariser.
    """

    name: ClassVar[str] = "related"
    weights: ClassVar[dict[str, float]] = {"siblings": 0.5, "together": 0.5, "like_names": 0.0}

    parents: sparse.csr_array | None  # classes × parents
    together: sparse.csr_array | None  # The share of a class's rows that have each other class.

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return config.label_sharing

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        data, labels = fold.data, fold.labels[: len(fold.training)].astype(np.float32)
        pairs = sparse.csr_array(labels.T @ labels)
        sizes = pairs.diagonal()
        pairs = pairs - sparse.diags_array(sizes)
        together = scaled_rows(largest(pairs, _COMPANIONS), 1 / (sizes + 1))
        parents = class_parents(data)
        return cls(parents if parents.sum() else None, together if data.multi_label else None)

    def score(self, rows: Rows) -> Evidence:
        classes, heard = rows.shortlist, {}
        chances = special.softmax(_SHARPNESS * rows.first_logits, axis=1)
        if self.together is not None:
            beliefs = from_columns(classes, chances, self.together.shape[0])
            heard["together"] = at_columns(beliefs @ self.together, classes)
        if self.parents is not None:
            heard["siblings"] = _through(self.parents, classes, chances)
        if searcher := rows.experts.get(NearNgrams.name):
            heard["like_names"] = _through(searcher.names.words, classes, chances)
            heard["like_names"] += _through(searcher.names.characters, classes, chances)
        return {signal: np.sqrt(shares.clip(min=0)) for signal, shares in heard.items()}


def _through(links: sparse.csr_array, classes: Columns, chances: Scores) -> Scores:
    """Returns Σ chance × the product of two classes' `links`, over the other listed classes."""
    listed, places = links[classes.ravel()], np.arange(classes.size).reshape(classes.shape)
    own = with_values(listed, listed.data**2).sum(axis=1).reshape(classes.shape)
    mixed = from_columns(places, chances, classes.size) @ listed
    return paired_products(mixed, listed, places) - chances * own
