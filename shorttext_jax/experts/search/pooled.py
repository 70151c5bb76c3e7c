"""The expert that learns from unlabelled rows which classes are common, and what a cell means."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse, special

from shorttext_jax.experts.columns import Columns
from shorttext_jax.experts.expert import Evidence, Fold, Found, SearchExpert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.gathering import gathered
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.experts.search.near_vectors import NearVectors
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.sparse_rows import from_columns, largest

_SUREST = 0.2  # The other rows would count the classes that attract vague texts.
_SHARPNESS = 20.0  # This turns the mean of a class's signals into a logit.
_CANDIDATES, _BELIEFS = 24, 8


@dataclasses.dataclass(frozen=True)
class Pooled(SearchExpert):
    """The book's names and synonyms alone label the unlabelled rows, so all folds share the result.

    `log_count` is how many of the surest rows a class got. A feature column, such as an older
    category, pools the labels of all the rows that have the same cell.
    """

    name: ClassVar[str] = "pooled"
    reads_vectors: ClassVar[bool] = True

    counts: Float[np.ndarray, " classes"]
    columns: Columns | None

    @property
    def weights(self) -> dict[str, float]:  # type: ignore[override]
        of_columns = self.columns.weights if self.columns else {}
        return {"log_count": 0.7} | {s: 0.5 if "/value" in s else 0.1 for s in of_columns}

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        return fold.once(cls.name, lambda: cls._of_pool(fold))

    @classmethod
    def _of_pool(cls, fold: Fold) -> Self:
        data, rows = fold.data, fold.pool(fold.plan.pooled_rows)
        book = dataclasses.replace(fold, data=data.with_training(rows[:0]))
        searchers = [kind for kind in (NearNgrams, NearVectors) if kind.suits(fold.config, data)]
        experts = {kind.name: kind.fit(book) for kind in searchers}
        if fold.features.encoder:
            fold.features.keep(data.query(rows).texts)
        found, highest = [], []
        for block in fold.progress(cls.name, list(blocks(rows, 1024))):
            read = Rows(data.query(block), fold.features)
            evidence = gathered(experts, read, min(_CANDIDATES, len(data.classes)))
            total = sum(
                weight
                for name, expert in experts.items()
                for signal, weight in expert.weights.items()
                if f"{name}/{signal}" in evidence
            )
            chances = special.softmax(_SHARPNESS / total * read.first_logits, axis=1)
            chances *= read.first_logits.max(axis=1, keepdims=True) > 0
            found.append(
                largest(from_columns(read.shortlist, chances, len(data.classes)), _BELIEFS)
            )
            highest.append(read.first_logits.max(axis=1))
        beliefs, sureness = sparse.vstack(found, format="csr"), np.concatenate(highest)
        counts = (sureness >= np.quantile(sureness, 1 - _SUREST)) @ beliefs
        return cls(counts, Columns.of(fold, rows, beliefs) if data.usable_columns else None)

    def search(self, rows: Rows) -> Found:
        return self.columns.search(rows) if self.columns else {}

    def score(self, rows: Rows) -> Evidence:
        evidence = self.columns.score(rows) if self.columns else {}
        if rows.candidates is not None:
            evidence["log_count"] = np.log1p(self.counts[rows.candidates])
        return evidence
