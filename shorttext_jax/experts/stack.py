"""A fitted default model: experts that give evidence for each class, and weights that add it up.

It holds arrays and predicts with NumPy. `fitting.py` makes one.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.encoders.encoder import Encoder, fetch_encoder
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.classes import ClassNames, ClassSizes
from shorttext_jax.experts.columns import Columns
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.empty_classes import EmptyClasses
from shorttext_jax.experts.expert import Evidence, Expert, Scores
from shorttext_jax.experts.familiarity import Familiarity, towards_even_odds
from shorttext_jax.experts.features import Features
from shorttext_jax.experts.inner_nodes import InnerNodes
from shorttext_jax.experts.kernel import EncoderKernel
from shorttext_jax.experts.network import EncoderNetwork
from shorttext_jax.experts.ngram_svm import NgramSVM
from shorttext_jax.experts.retired import EncoderRidge, WordRidge
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.word_means import WordMeans
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.scorer import Scorer
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks, blocks
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.storage import UNSAVED, Parts, fields_from_parts, from_parts, ungroup
from shorttext_jax.util.vectors import unit_length

EXPERTS = (
    NgramSVM,
    ClassSizes,
    ClassNames,
    WordMeans,
    EncoderKernel,
    EncoderNetwork,
    Columns,
    InnerNodes,
)

_SCORES_PER_BLOCK = 1 << 21
_CONTEXT_VOCABULARY = 5000  # A generated context is told in this many of the commonest words.


@dataclasses.dataclass(frozen=True)
class Stack(Scorer):
    expert_classes: ClassVar[tuple[type[Expert], ...]] = EXPERTS
    edge_signals: ClassVar[tuple[str, ...]] = ()  # How the names of a graph's signals begin.

    config: Any = dataclasses.field(metadata=UNSAVED)
    features: Features
    class_count: int
    expert_names: list[str]
    experts: dict[str, Expert]
    blend: Blend
    has_context: bool
    familiarity: Familiarity | None = dataclasses.field(default=None, kw_only=True)
    # Whether an earlier model's classes keep their logits, since new rows showed no clear gain.
    keeps_earlier_answers: bool | None = dataclasses.field(default=None, kw_only=True)
    empty_classes: EmptyClasses | None = dataclasses.field(default=None, kw_only=True)

    def scores(self, query: Query) -> ScoreBlocks:
        for evidence in self.evidence(query):
            yield self.finished(self.logits(evidence), evidence)

    def evidence(self, query: Query) -> Iterator[Evidence]:
        """Yields every expert's signals, named "expert/signal", for a block of rows at a time."""
        query = self.placed(query)
        size = int(np.clip(_SCORES_PER_BLOCK // self.class_count, 1, BLOCK_ROWS))
        for block in blocks(np.arange(len(query.texts)), size):
            yield self.evidence_of(Rows(query.take(block), self.features, self.experts))

    def evidence_of(self, rows: Rows) -> Evidence:
        return {
            f"{name}/{signal}": scores
            for name, expert in self.experts.items()
            for signal, scores in expert.score(rows).items()
        }

    def logits(self, evidence: Evidence) -> Scores:
        logits = self.blend.logits(evidence)
        earlier = self.experts.get(EarlierModel.name)
        if not isinstance(earlier, EarlierModel):
            return logits
        return earlier.bounded(logits, evidence, only_new=bool(self.keeps_earlier_answers))

    def text_logits(self, evidence: Evidence) -> Scores:
        """Returns the logits without the evidence of edges and feature columns."""
        logits = self.blend.logits(evidence, without=(*self.edge_signals, f"{Columns.name}/"))
        return self.empty_classes.added_to(logits, evidence) if self.empty_classes else logits

    def finished(self, logits: Scores, evidence: Evidence) -> Scores:
        """Raises the classes that have no row, and flattens a row that is unlike every class."""
        if self.empty_classes:
            logits = self.empty_classes.added_to(logits, evidence)
        if self.familiarity is None:
            return logits
        familiar = self.familiarity.of(self.text_logits(evidence))
        if Columns.name in self.experts:
            with_columns = self.blend.logits(evidence, without=self.edge_signals)
            familiar = np.maximum(familiar, self.familiarity.of(with_columns))
        for signal, scores in evidence.items():
            if signal.startswith(self.edge_signals):
                familiar[scores.any(axis=1)] = 1
        return towards_even_odds(logits, familiar)

    def readable(self, query: Query) -> Bool[np.ndarray, " rows"]:
        features = self.features
        tests = [features.ngrams.spells, *([features.encoder.knows] if features.encoder else [])]
        found = readable(query.texts, self.known_words().index, *tests)
        if found.all():
            return found
        if columns := self.experts.get(Columns.name):
            for scores in columns.score(Rows(query, features)).values():
                found |= scores.any(axis=1)
        if isinstance(earlier := self.experts.get(EarlierModel.name), EarlierModel):
            found |= earlier.stack.readable(query)
        return found

    def known_words(self) -> Vocabulary:
        return self.features.word_vectors.vocabulary

    def pretrained(self) -> Encoder | None:
        return self.features.encoder

    def cached_in(self, workspace: Any) -> Self:
        return dataclasses.replace(self, features=self.features.cached_in(workspace))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        rows = Rows(query, self.features)
        return np.hstack([rows.word_means, *([rows.vectors] if self.features.encoder else [])])

    def generated_context(self, text: str, count: int) -> list[str]:
        """Returns the common words nearest to the text, by vectors that contexts have shaped."""
        words, (mean,) = self.features.word_vectors, Rows(Query([text]), self.features).word_means
        if not (self.has_context and mean.any()):
            return []
        nearness = unit_length(words.vectors[:_CONTEXT_VOCABULARY]) @ mean
        return words.vocabulary.shown(np.argsort(-nearness))[:count]

    def with_experts(self, names: list[str]) -> Self:
        experts = {name: self.experts[name] for name in names}
        return dataclasses.replace(self, expert_names=names, experts=experts)

    @staticmethod
    def fetch(config: PlusConfig) -> Encoder:
        trainable = bool(config.fine_tune_layers)
        return fetch_encoder(config.encoder, config.encoder_prompt, trainable=trainable)

    @classmethod
    def extras(cls, config: Any, data: Dataset) -> dict[str, Any]:
        """Returns the fields that a subclass adds and that its experts read, such as a graph."""
        return {}

    @classmethod
    def from_parts(cls, parts: Parts, config: PlusConfig) -> Self:
        known: Any = *cls.expert_classes, EarlierModel, WordRidge, EncoderRidge
        classes = {expert.name: expert for expert in known}
        if unknown := set(parts["expert_names"]) - classes.keys():
            raise InputError(f"The model has the expert {min(unknown)!r}, which this code lacks.")
        experts = {
            name: from_parts(classes[name], ungroup(f"experts/{name}", parts), config=config)
            for name in parts["expert_names"]
        }
        return fields_from_parts(cls, parts, config=config, experts=experts)
