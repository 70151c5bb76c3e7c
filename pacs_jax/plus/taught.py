"""The expert that learns from unlabelled rows. It reads the text alone, unlike its teacher."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from pacs_jax.plus.teacher import PENALTY, pseudo_labelled, teach
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold, has_few_labels
from shorttext_jax.experts.kernel import MAX_COEFFICIENTS, EncoderKernel, examples
from shorttext_jax.experts.rows import Rows

_FEWEST_ROWS, _MOST_ROWS = 30, 6000  # unlabelled ones


@dataclasses.dataclass(frozen=True)
class Taught(Expert):
    name: ClassVar[str] = "taught"
    weights: ClassVar[dict[str, float]] = {"close": 20.0}
    reads_vectors: ClassVar[bool] = True

    kernel: EncoderKernel
    beliefs: sparse.csr_array | None  # nodes × classes: the teacher's, for a graph to vote with

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        wanted = max(_FEWEST_ROWS, len(data.rows(Split.TRAIN)) // 2, len(data.classes))
        able = EncoderKernel.suits(config, data) and not data.multi_label
        return able and has_few_labels(data) and len(_pool(config, data)) >= wanted

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        pool, adjacency = _pool(fold.config, fold.data), cls.adjacency(fold)
        beliefs, kept = teach(fold, pool, adjacency)
        vectors = fold.features.embed(fold.data.query(pool[kept]).texts)
        taught = pseudo_labelled(vectors, beliefs[kept])
        kernel = EncoderKernel.solve(examples(fold, fold.rows.vectors).joined(taught), PENALTY)
        if adjacency is None:
            return cls(kernel, None)
        shape, classes = fold.data.labels.shape, np.arange(len(fold.data.classes))
        return cls(kernel, renumbered(taught.labels, pool[kept], classes, shape))

    @staticmethod
    def adjacency(fold: Fold) -> sparse.csr_array | None:
        return None

    def score(self, rows: Rows) -> Evidence:
        return self.kernel.score(rows)


def _pool(config: PlusConfig, data: Dataset) -> Int[np.ndarray, " pool"]:
    """A copy of a held-out row would make the folds judge the teacher, and not this expert."""
    most = min(_MOST_ROWS, MAX_COEFFICIENTS // len(data.classes))
    return data.distinct_unlabelled(most, config.seed)
