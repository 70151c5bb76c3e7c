"""The expert that learns from unlabelled rows. It reads the text alone, unlike its teacher."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from pacs_jax.plus.teacher import PENALTY, Pool, pseudo_labelled, teach
from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.expert import Evidence, Expert, Fold
from shorttext_jax.experts.kernel import EncoderKernel
from shorttext_jax.experts.rows import Rows


@dataclasses.dataclass(frozen=True)
class Taught(Expert):
    name: ClassVar[str] = "taught"
    weights: ClassVar[dict[str, float]] = {"close": 14.0}
    weights_without_labels: ClassVar[dict[str, float]] = {"cosine": 7.0}
    reads_vectors: ClassVar[bool] = True
    reads_word_vectors: ClassVar[bool] = False

    kernel: EncoderKernel
    beliefs: sparse.csr_array | None  # Nodes × classes: the teacher's labels, for a graph's votes.

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        key = cls.name, fold.features.encoder  # Fine-tuned folds have encoders of their own.
        pool = fold.shared[key] = fold.shared.get(key) or Pool.of(fold)
        adjacency = cls.adjacency(fold)
        taught = pseudo_labelled(pool.views[0], teach(fold, pool, adjacency))
        labelled = fold.examples(fold.rows.vectors)
        drawn = np.random.default_rng(fold.config.seed).permutation(len(pool.rows))
        count = len(labelled.vectors)
        most = fold.plan.taught_anchors_in_a_fold if len(fold.unseen) else fold.plan.taught_anchors
        anchors = np.append(np.arange(count), count + np.sort(drawn[:most]))
        kernel = EncoderKernel.solve(labelled.joined(taught), PENALTY, anchors)
        if adjacency is None:
            return cls(kernel, None)
        shape, classes = fold.data.labels.shape, np.arange(len(fold.data.classes))
        return cls(kernel, renumbered(taught.labels, pool.rows, classes, shape))

    @staticmethod
    def adjacency(fold: Fold) -> sparse.csr_array | None:
        return None

    def score(self, rows: Rows) -> Evidence:
        return self.kernel.score(rows)
