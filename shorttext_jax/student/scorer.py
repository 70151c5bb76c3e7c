"""Scoring texts with a student, in NumPy."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.scorer import BLOCK_ROWS, Earlier, ScoreBlocks, Scorer
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features
from shorttext_jax.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace


def classify(head: Parts, vectors: Any) -> Any:
    """Logits from the texts' vectors, as NumPy's arrays or JAX's."""
    hidden = (vectors @ head["hidden"] + head["hidden_bias"]).clip(min=0)
    return (vectors + hidden @ head["back"]) @ head["output"] + head["output_bias"]


@dataclasses.dataclass(frozen=True)
class StudentScorer(Scorer):
    features: Features
    table: Float[np.ndarray, "features width"]  # a word's row has its affixes' added in
    head: Parts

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

        trained = cls(*train_student(config, data, workspace, earlier))
        return cls.from_parts(config, trained.parts())  # rounded, as it will be saved

    @classmethod
    def from_parts(cls, config: StudentConfig, parts: Parts) -> Self:
        features = Features.from_parts(ungroup("features", parts))
        return cls(features, parts["table"].astype(np.float32), ungroup("head", parts))

    def parts(self) -> Parts:
        table = {"table": self.table.astype(np.float16)}
        return group("features", self.features.parts()) | table | group("head", self.head)

    def known_words(self) -> Vocabulary:
        return self.features.words

    def reads(self, word: str) -> bool:
        return self.features.spells(word)

    def scores(self, query: Query) -> ScoreBlocks:
        for start in range(0, len(query.texts), BLOCK_ROWS):
            block = Query(query.texts[start : start + BLOCK_ROWS])
            yield classify(self.head, self.embeddings(block))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return self.features.read(query.texts) @ self.table
