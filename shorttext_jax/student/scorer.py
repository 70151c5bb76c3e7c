"""Scoring texts with a student, without JAX."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.student.affix_student import AffixStudent
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.features import Features, PieceTokenizer
from shorttext_jax.student.head import classify
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.training.scorer import Earlier, Fitted, Scorer
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks
from shorttext_jax.util.storage import Parts, fields_from_parts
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
    ) -> Fitted:
        """Trains a student of the teacher `earlier` or, without one, on the labels alone."""
        from shorttext_jax.data.near_copies import copies_among
        from shorttext_jax.student.training import train_student

        split, unseen = data.split.copy(), unseen_rows(data)
        split[unseen] = Split.TEST
        data = dataclasses.replace(data, split=split)
        if not (earlier and earlier.judged and Split.VALIDATION in data.learnt_parts):
            return Fitted.of(cls(*train_student("student", config, data, workspace, earlier)))
        # The teacher has learnt the held-out rows, so they cannot score its student. They score a
        # first student, who is taught by the teacher as it was before that.
        blind = earlier._replace(scorer=earlier.judged)
        checks = unseen[:0] if earlier.checks is None else earlier.checks
        training = data.rows(Split.TRAIN)
        is_hidden = copies_among(data.query(training).texts, data.query(checks).texts)
        first = data.with_training(training[~is_hidden], data.rows(Split.VALIDATION))
        judged = cls(*train_student("student", config, first, workspace, blind))
        config = dataclasses.replace(config, epochs=max(r["epoch"] for r in workspace.history))
        whole = data.with_training(np.setdiff1d(data.rows(*data.learnt_parts), unseen))
        final = cls(*train_student("student_on_all_rows", config, whole, workspace, earlier))
        if not len(checks):
            return Fitted(final, judged)
        rows = np.union1d(checks, data.rows(Split.VALIDATION))
        return Fitted(final, judged, rows, np.vstack(list(judged.scores(data.query(rows)))))

    @classmethod
    def from_parts(cls, parts: Parts) -> Scorer:
        return fields_from_parts(cls if "features/pieces" in parts else AffixStudent, parts)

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
        fields = query.texts, query.ids, query.links, query.columns
        return TokenizedQuery(*fields, scorer=self, tokens=self.tokenizer.tokenize(query.texts))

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
    """Returns unlabelled rows to compare student and teacher on, unless many rows are held out."""
    rows, held_out = data.rows(Split.UNLABELLED), data.rows(Split.VALIDATION, Split.TEST)
    wanted = 0 if len(held_out) >= _UNSEEN_ROWS else len(rows) // _ROWS_PER_UNSEEN
    rows = np.random.default_rng(0).permutation(rows)
    # Those that the teacher has not learnt from come first, since it is too sure of the others.
    rows = rows[np.argsort(~np.isin(rows, data.set_aside()), kind="stable")]
    return np.sort(rows[: min(wanted, _UNSEEN_ROWS)])
