"""Scoring texts with a student, without JAX."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Bool, Float

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.student.affix_student import AffixStudent
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features, PieceTokenizer
from shorttext_jax.student.head import classify
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.training.scorer import Earlier, HeldOut, Scorer
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks
from shorttext_jax.util.storage import UNSAVED, Parts, fields_from_parts
from shorttext_jax.util.vectors import unit_length

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

_UNSEEN_ROWS, _ROWS_PER_UNSEEN = 500, 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenizedQuery(Query):
    scorer: "StudentScorer"
    tokens: Ragged


@dataclasses.dataclass(frozen=True)
class StudentScorer(Scorer):
    features: Features
    table: Float[np.ndarray, "features width"]  # in 16 bits
    head: Parts
    encoder: StoredBert | None = None
    projection: Float[np.ndarray, "encoder_width width"] | None = None  # of its unit vectors
    before_held_out: HeldOut | None = dataclasses.field(default=None, metadata=UNSAVED)

    @staticmethod
    def fetch(config: StudentConfig) -> Any:
        from shorttext_jax.student.knowledge import fetch_transformer

        return fetch_transformer(config.encoder)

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

        split, unseen = data.split.copy(), unseen_rows(data)
        split[unseen] = Split.TEST
        data = dataclasses.replace(data, split=split)
        if not (earlier and earlier.before_held_out and Split.VALIDATION in data.learnt_parts):
            return cls(*train_student("student", config, data, workspace, earlier))
        # The teacher has learnt the held-out rows. So they score a first student,
        # who is taught by the teacher as it was before that.
        blind = earlier._replace(scorer=earlier.before_held_out)
        first = cls(*train_student("student", config, data.for_training(), workspace, blind))
        rows = data.validation_sample(config.seed)
        logits = np.concatenate([np.zeros((0, len(data.classes))), *first.scores(data.query(rows))])
        config = dataclasses.replace(config, epochs=max(r["epoch"] for r in workspace.history))
        whole = data.with_training(np.setdiff1d(data.rows(*data.learnt_parts), unseen))
        last = train_student("student_on_all_rows", config, whole, workspace, earlier)
        return cls(*last, HeldOut(first, rows, logits))

    @classmethod
    def from_parts(cls, parts: Parts) -> Scorer:
        return fields_from_parts(cls if "features/pieces" in parts else AffixStudent, parts)

    def held_out(self) -> HeldOut | None:
        return self.before_held_out

    def pretrained(self) -> StoredBert | None:
        return self.encoder

    def known_words(self) -> Vocabulary:
        return self.features.words

    @functools.cached_property
    def tokenizer(self) -> StoredBert | PieceTokenizer:
        return self.encoder or PieceTokenizer(self.features)

    def placed(self, query: Query, *, quiet: bool = False) -> TokenizedQuery:
        if isinstance(query, TokenizedQuery) and query.scorer is self:
            return query
        own = query.texts, query.ids, query.links, query.columns
        return TokenizedQuery(*own, scorer=self, tokens=self.tokenizer.tokenize(query.texts))

    def readable(self, query: Query) -> Bool[np.ndarray, " rows"]:
        return self.features.readable(self.placed(query).tokens)

    def scores(self, query: Query) -> ScoreBlocks:
        tokens = self.placed(query).tokens
        for start in range(0, len(query.texts), BLOCK_ROWS):
            yield classify(self.head, self._vectors(tokens.between(start, start + BLOCK_ROWS)))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return self._vectors(self.placed(query).tokens)

    def _vectors(self, tokens: Ragged) -> Float[np.ndarray, "rows width"]:
        vectors = self.features.read(tokens) @ self._table
        if self.encoder is None:
            return vectors
        return vectors + unit_length(self.encoder.embed_tokens(tokens)) @ self.projection

    @functools.cached_property
    def _table(self) -> Float[np.ndarray, "features width"]:
        return self.table.astype(np.float32)


def unseen_rows(data: Dataset) -> np.ndarray:
    """Where no row is held out, these unlabelled ones are, to compare the student's labels."""
    rows = data.rows(Split.UNLABELLED)
    wanted = 0 if len(data.rows(Split.VALIDATION, Split.TEST)) else len(rows) // _ROWS_PER_UNSEEN
    return np.sort(np.random.default_rng(0).permutation(rows)[: min(wanted, _UNSEEN_ROWS)])
