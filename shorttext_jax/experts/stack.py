"""A fitted default model: experts that give evidence for each class, and weights that add it up.

It holds arrays and predicts with NumPy. `fitting.py` makes one.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.encoders.encoder import Encoder, fetch_encoder
from shorttext_jax.evaluation.listed import Listed, Logits, dense_blocks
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
from shorttext_jax.experts.ranker import Ranker
from shorttext_jax.experts.retired import EncoderRidge, WordRidge
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.contexts import ClassContexts
from shorttext_jax.experts.search.gathering import gathered
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.experts.search.near_vectors import NearVectors
from shorttext_jax.experts.search.pooled import Pooled
from shorttext_jax.experts.search.related import RelatedClasses
from shorttext_jax.experts.search.rival_svm import RivalSVM
from shorttext_jax.experts.shortlist import Shortlist, with_rest
from shorttext_jax.experts.sureness import AboutOneLabel, Sureness, one_against_the_others
from shorttext_jax.experts.word_means import WordMeans
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.scorer import Scorer
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks, blocks
from shorttext_jax.util.cores import in_threads, usable_cores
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
    NearNgrams,
    RivalSVM,
    ClassContexts,
    NearVectors,
    Pooled,
    RelatedClasses,
)
NAME_COSINES = f"{ClassNames.name}/path_vectors"
SIZE_SIGNALS = f"{ClassSizes.name}/", f"{Pooled.name}/log_count"
CANDIDATES = "shortlist/classes"
"""Among the evidence for a long list of classes, these are the classes that the scores are for."""

_SCORES_PER_BLOCK, _SEARCHED_ROWS = 1 << 21, 512
_MOST_THREADS = 4  # More would mostly wait for Python's lock.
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
    ranker: Ranker | None = dataclasses.field(default=None, kw_only=True)
    # The length of a row's shortlist, if the classes are too many to score them all.
    shortlist: int | None = dataclasses.field(default=None, kw_only=True)
    sureness: Sureness | None = dataclasses.field(default=None, kw_only=True)
    # These two are for several labels a row, where too few rows show how many labels to give.
    about_one_label: AboutOneLabel | None = dataclasses.field(default=None, kw_only=True)
    sigmoids_sum_to_one: bool | None = dataclasses.field(default=None, kw_only=True)

    def scores(self, query: Query) -> ScoreBlocks:
        for logits in self.listed_scores(query):
            yield from dense_blocks(logits)

    def listed_scores(self, query: Query) -> Iterator[Logits]:
        return map(self.answer, self.evidence(query))

    def answer(self, evidence: Evidence) -> Logits:
        """Returns the final logits: for the shortlist if there is one, and else for every class."""
        if not self.shortlist:
            return self.finished(self.logits(evidence), evidence)
        if self.ranker:
            logits = self.ranker.rank(self.ranker_inputs(evidence, self.ranker.kinds))
        else:
            logits = self.blend.logits(evidence)
            if self.sureness:
                logits = self.sureness.of(logits, self.blend.logits(evidence, without=SIZE_SIGNALS))
            logits = with_rest(logits)
            logits = one_against_the_others(logits) if self.sigmoids_sum_to_one else logits
        return Listed(evidence[CANDIDATES], logits, self.class_count)

    def ranker_inputs(self, evidence: Evidence, kinds: list[str]) -> Shortlist:
        """A ranker sees one class at a time, so it is also told how far that is behind the best."""
        priors = with_rest(self.blend.logits(evidence))
        signals = np.stack(
            [*(evidence[kind] for kind in kinds), priors[:, :-1]], -1, dtype=np.float32
        )
        behind = signals - signals.max(axis=1, keepdims=True)
        chances = special.softmax(priors[:, :-1], axis=1)[..., None]
        return Shortlist(evidence[CANDIDATES], np.dstack([signals, behind, chances]), priors)

    def evidence(self, query: Query) -> Iterator[Evidence]:
        """Yields every expert's signals, named "expert/signal", for a block of rows at a time."""
        query = self.placed(query)
        size = int(np.clip(_SCORES_PER_BLOCK // self.class_count, 1, BLOCK_ROWS))
        if self.shortlist and all(expert.scores_candidates for expert in self.experts.values()):
            size = _SEARCHED_ROWS
        parts = map(query.take, blocks(np.arange(len(query.texts)), size))
        # A search runs on one core, unlike the products that score every class.
        threads = usable_cores() if self.shortlist and len(query.texts) > size else 1
        read = (Rows(part, self.features, self.experts) for part in parts)
        yield from in_threads(self.evidence_of, read, min(threads, _MOST_THREADS))

    def evidence_of(self, rows: Rows) -> Evidence:
        if self.shortlist:
            return gathered(self.experts, rows, self.shortlist) | {CANDIDATES: rows.shortlist}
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
        if self.sureness:
            logits = self.sureness.of(logits - logits.mean(axis=1, keepdims=True))
        if self.about_one_label:
            return self.about_one_label.of(logits, evidence[NAME_COSINES])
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
            # A cell that is known says something of every class, so the first class will do.
            first = np.zeros((len(found), 1), int) if self.shortlist else None
            for scores in columns.score(Rows(query, features, candidates=first)).values():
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
