"""Scoring texts with a student, in NumPy."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features
from shorttext_jax.student.head import classify
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.scorer import Earlier, HeldOut, Scorer
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks
from shorttext_jax.util.storage import UNSAVED, Parts

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class StudentScorer(Scorer):
    features: Features
    table: Float[np.ndarray, "features width"]  # 16 bits; a word's row includes its affixes'
    head: Parts
    before_held_out: HeldOut | None = dataclasses.field(default=None, metadata=UNSAVED)

    @classmethod
    def fit(
        cls,
        config: StudentConfig,
        data: Dataset,
        workspace: "Workspace",
        earlier: Earlier | None = None,
    ) -> Self:
        """`earlier` is the teacher. Without one, the student learns from the labels alone."""
        from shorttext_jax.student.training import train_student

        if not (earlier and earlier.before_held_out and Split.VALIDATION in data.learnt_parts):
            return cls(*train_student("student", config, data, workspace, earlier))
        # The teacher has learnt the held-out rows. So they score a first student,
        # who is taught by the teacher as it was before that.
        blind = earlier._replace(scorer=earlier.before_held_out)
        first = cls(*train_student("student", config, data.for_training(), workspace, blind))
        rows = data.validation_sample(config.seed)
        logits = np.concatenate([np.zeros((0, len(data.classes))), *first.scores(data.query(rows))])
        config = dataclasses.replace(config, epochs=max(r["epoch"] for r in workspace.history))
        whole = data.with_training(data.rows(*data.learnt_parts))
        last = train_student("student_on_all_rows", config, whole, workspace, earlier)
        return cls(*last, HeldOut(first, rows, logits))

    def held_out(self) -> HeldOut | None:
        return self.before_held_out

    @functools.cached_property
    def _table(self) -> Float[np.ndarray, "features width"]:
        return self.table.astype(np.float32)

    def known_words(self) -> Vocabulary:
        return self.features.words

    def reads(self, word: str) -> bool:
        return self.features.spells(word)

    def scores(self, query: Query) -> ScoreBlocks:
        for start in range(0, len(query.texts), BLOCK_ROWS):
            block = Query(query.texts[start : start + BLOCK_ROWS])
            yield classify(self.head, self.embeddings(block))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return self.features.read(query.texts) @ self._table
