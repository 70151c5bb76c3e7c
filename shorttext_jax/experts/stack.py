"""A model that adds up its experts' evidence, with weights that are fitted out of fold."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.encoder import Encoder, fetch_encoder
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.classes import ClassNames, ClassSizes
from shorttext_jax.experts.columns import Columns
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Scores
from shorttext_jax.experts.familiarity import Familiarity, towards_even_odds
from shorttext_jax.experts.fitting import Fit, fit_experts
from shorttext_jax.experts.folds import RowNumbers
from shorttext_jax.experts.inner_nodes import InnerNodes
from shorttext_jax.experts.kernel import EncoderKernel
from shorttext_jax.experts.network import EncoderNetwork
from shorttext_jax.experts.ngram_svm import NgramSVM
from shorttext_jax.experts.ridge import EncoderRidge, WordRidge
from shorttext_jax.experts.rows import Features, Rows, kept_vectors
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.scorer import Earlier, HeldOut, Scorer
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import BLOCK_ROWS, ScoreBlocks, blocks
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.storage import UNSAVED, Parts, fields_from_parts, from_parts, ungroup
from shorttext_jax.util.vectors import unit_length

_log = logging.getLogger(__name__)

EXPERTS = (
    NgramSVM,
    ClassSizes,
    ClassNames,
    WordRidge,
    EncoderRidge,
    EncoderKernel,
    EncoderNetwork,
    Columns,
    InnerNodes,
)

_BY_COLUMNS = f"{Columns.name}/"
_SCORES_PER_BLOCK = 1 << 21
_MAX_CASES, _MAX_CASE_SCORES = 20_000, 6_000_000  # rows, and rows × classes
_TOTAL_WITHOUT_LABELS = 15.0  # of the weights, since all experts then repeat what the names say
_FEWEST_USUAL_ROWS = 6  # out of fold; with fewer, training rows show what evidence is usual
_SHOWN_WORDS = 5000  # a generated context is told in the commonest


class Cases(NamedTuple):
    """Rows with evidence from experts that had not seen them."""

    rows: RowNumbers
    evidence: Evidence
    truth: sparse.csr_array
    weights: Float[np.ndarray, " rows"]

    def take(self, kept: np.ndarray) -> "Cases":
        evidence = {kind: scores[kept] for kind, scores in self.evidence.items()}
        return Cases(self.rows[kept], evidence, self.truth[kept], self.weights[kept])

    def weigh(self, prior: Blend, data: Dataset) -> Blend:
        """A listed class with no row is left out, or the weights would learn that it is wrong."""
        evidence, truth = {kind: self.evidence[kind] for kind in prior.kinds}, self.truth
        absent = np.isin(data.classes, list(data.descriptions)) & (data.labels.sum(axis=0) == 0)
        if absent.any():
            evidence, truth = {k: own[:, ~absent] for k, own in evidence.items()}, truth[:, ~absent]
        return prior.fit(evidence, truth, self.weights, data.multi_label)


@dataclasses.dataclass(frozen=True)
class Stack(Scorer):
    expert_classes: ClassVar[tuple[type[Expert], ...]] = EXPERTS
    training_cases: ClassVar[int] = 2000  # how many out-of-fold training rows its weights want
    keeps_rows: ClassVar[bool] = False  # so a later model is given those, and not its weights
    by_edges: ClassVar[tuple[str, ...]] = ()  # how the names of a graph's evidence begin

    config: Any = dataclasses.field(metadata=UNSAVED)
    features: Features
    expert_names: list[str]
    experts: dict[str, Expert]
    blend: Blend
    has_context: bool
    familiarity: Familiarity | None = dataclasses.field(default=None, kw_only=True)
    before_held_out: HeldOut | None = dataclasses.field(
        default=None, metadata=UNSAVED, kw_only=True
    )

    @staticmethod
    def fetch(config: PlusConfig) -> Encoder:
        trainable = bool(config.fine_tune_layers)
        return fetch_encoder(config.encoder, config.encoder_prompt, trainable=trainable)

    @classmethod
    def fit(
        cls, config: PlusConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None = None
    ) -> Self:
        encoder, fields = _encoder(config, data, workspace, earlier), cls.own_fields(config, data)
        earlier = None if cls.keeps_rows else earlier
        has_context = has_training_context(data) or bool(earlier and earlier.scorer.has_context)
        fits = fit_experts(
            cls.expert_classes,
            config,
            data,
            workspace,
            encoder,
            earlier,
            cls.training_cases,
            fields,
        )

        stack = functools.partial(cls._unweighted, has_context=has_context)
        cases = _cases(
            config, data, [(stack(fit), fit.unseen) for fit in fits.folds], stack(fits.last)
        )
        prior = _prior(fits.last, cases, bool(data.labels.nnz or earlier))
        combiner, rows, logits = cls.combine(config, data, workspace, prior, cases)
        if not data.multi_label:  # whose sigmoids can all be low by themselves
            usual = cases.evidence
            if len(cases.rows) < _FEWEST_USUAL_ROWS and len(learnt := fits.last.fold.training):
                usual = next(stack(fits.last).evidence(data.query(learnt[:_MAX_CASES])))
            by_text = combiner["blend"].logits(usual, without=(*cls.by_edges, _BY_COLUMNS))
            combiner["familiarity"] = Familiarity.fit(by_text) if len(by_text) else None
            scored = cases.take(np.isin(cases.rows, rows)).evidence
            logits = dataclasses.replace(stack(fits.last), **combiner).flattened(logits, scored)
        weights = zip(combiner["blend"].kinds, combiner["blend"].weights, strict=True)
        _log.info("Weights: %s", ", ".join(f"{kind} {w:.1f}" for kind, w in weights))
        held_out = HeldOut(dataclasses.replace(stack(fits.held_out), **combiner), rows, logits)
        features = dataclasses.replace(fits.last.fold.features, embedded={})
        return dataclasses.replace(
            stack(fits.last), **combiner, features=features, before_held_out=held_out
        )

    @classmethod
    def out_of_fold(
        cls, config: PlusConfig, data: Dataset, workspace: Workspace, encoder: Encoder | None
    ) -> list[tuple[Self, RowNumbers]]:
        """For every training row, a stack that has not seen it. None of them has a network."""
        quick = [own for own in cls.expert_classes if not own.is_network]
        fields, every_row = cls.own_fields(config, data), len(data.texts)
        fits = fit_experts(quick, config, data, workspace, encoder, None, every_row, fields, False)
        if not (folds := [(cls._unweighted(fit), fit.unseen) for fit in fits.folds]):
            return []
        cases = _cases(config, data, folds, folds[0][0])
        blend = cases.weigh(_prior(fits.last, cases, True), data)
        return [(dataclasses.replace(stack, blend=blend), rows) for stack, rows in folds]

    @classmethod
    def own_fields(cls, config: Any, data: Dataset) -> dict[str, Any]:
        """Those of a subclass that its experts read, such as its graph."""
        return {}

    @classmethod
    def _unweighted(cls, fit: Fit, has_context: bool = False) -> Self:
        own = fit.fold.features, list(fit.experts), fit.experts, Blend([], np.zeros(0)), has_context
        return cls(fit.fold.config, *own, **fit.fold.extras)

    @classmethod
    def combine(
        cls, config: Any, data: Dataset, workspace: Workspace, prior: Blend, cases: Cases
    ) -> tuple[dict[str, Any], RowNumbers, Scores]:
        """The fields that combine the evidence; and rows, with logits that owe them nothing."""

        def fitted(own: Cases) -> Blend:
            if not own.weights.any():
                return prior
            return own.weigh(prior, data)

        cases = cases._replace(evidence={kind: cases.evidence[kind] for kind in prior.kinds})
        logits, odd = (
            np.zeros(cases.truth.shape, np.float32),
            text_keys(data.query(cases.rows).texts) % 2 > 0,
        )
        for half in (odd, ~odd):
            logits[half] = fitted(cases.take(~half)).logits(cases.take(half).evidence)
        return {"blend": fitted(cases)}, cases.rows, logits

    @classmethod
    def from_parts(cls, parts: Parts, config: PlusConfig) -> Self:
        classes = {own.name: own for own in cls.expert_classes}
        if unknown := set(parts["expert_names"]) - classes.keys():
            raise InputError(f"The model has the expert {min(unknown)!r}, which this code lacks.")
        experts = {
            name: from_parts(classes[name], ungroup(f"experts/{name}", parts), config=config)
            for name in parts["expert_names"]
        }
        return fields_from_parts(cls, parts, config=config, experts=experts)

    def evidence(self, query: Query) -> Iterator[Evidence]:
        """Every expert's, a block of rows at a time."""
        query, classes = self.placed(query), len(self.experts[ClassSizes.name].sizes)  # type: ignore[attr-defined]
        size = int(np.clip(_SCORES_PER_BLOCK // classes, 1, BLOCK_ROWS))
        for block in blocks(np.arange(len(query.texts)), size):
            rows = Rows(query.take(block), self.features, self.experts)
            yield {
                f"{name}/{kind}": scores
                for name, expert in self.experts.items()
                for kind, scores in expert.score(rows).items()
            }

    def scores(self, query: Query) -> ScoreBlocks:
        return (self.flattened(self.logits(own), own) for own in self.evidence(query))

    def logits(self, evidence: Evidence) -> Scores:
        return self.blend.logits(evidence)

    def flattened(self, logits: Scores, evidence: Evidence) -> Scores:
        """As far as a text is unlike every class, unless it has columns or edges to go by."""
        if self.familiarity is None:
            return logits
        familiar = self.familiarity.of(self.blend.logits(evidence, without=self.by_edges))
        if Columns.name in self.experts:
            by_text = self.blend.logits(evidence, without=(*self.by_edges, _BY_COLUMNS))
            familiar = np.maximum(familiar, self.familiarity.of(by_text))
        for kind in filter(lambda kind: kind.startswith(self.by_edges), evidence):
            familiar[evidence[kind].any(axis=1)] = 1
        return towards_even_odds(logits, familiar)

    def held_out(self) -> HeldOut | None:
        return self.before_held_out

    def known_words(self) -> Vocabulary:
        return self.features.word_vectors.vocabulary

    def reads(self, word: str) -> bool:
        encoder = self.features.encoder
        return self.features.ngrams.spells(word) or bool(encoder and encoder.knows(word))

    def pretrained(self) -> Encoder | None:
        return self.features.encoder

    def reusing_vectors(self, texts: list[str], workspace: Workspace) -> Self:
        if self.features.encoder is None:
            return self
        vectors = zip(texts, kept_vectors(self.features.encoder, texts, workspace), strict=True)
        features = dataclasses.replace(self.features, embedded=dict(vectors))
        return dataclasses.replace(self, features=features)

    def reads_cells(self, query: Query) -> Bool[np.ndarray, " rows"]:
        if Columns.name not in self.experts:
            return super().reads_cells(query)
        evidence = self.experts[Columns.name].score(Rows(query, self.features))
        return np.any([own.any(axis=1) for own in evidence.values()], axis=0)

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        rows = Rows(query, self.features)
        return (
            np.hstack([rows.word_means, rows.vectors]) if self.features.encoder else rows.word_means
        )

    def generated_context(self, text: str, count: int) -> list[str]:
        """The common words nearest to the text, among vectors that were learnt from contexts."""
        words, (mean,) = self.features.word_vectors, Rows(Query([text]), self.features).word_means
        if not (self.has_context and mean.any()):
            return []
        nearness = unit_length(words.vectors[:_SHOWN_WORDS]) @ mean
        return words.vocabulary.shown(np.argsort(-nearness))[:count]


def _encoder(
    config: PlusConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None
) -> Encoder | None:
    if earlier and config.has_encoder_of(earlier.scorer.config):
        return earlier.scorer.features.encoder
    encoder = None if config.encoder == "none" else workspace.encoder or Stack.fetch(config)
    if isinstance(encoder, BertEncoder) and config.wants_8_bits(data.labelled_count):
        return encoder.with_8_bit_products(data.query(data.rows(Split.TRAIN)).texts)
    return encoder


def _prior(fit: Fit, cases: Cases, has_labels: bool) -> Blend:
    """The experts' own weights. Names alone are too few words for those that only count words."""
    weights = {
        f"{name}/{kind}": weight
        for name, expert in fit.experts.items()
        for kind, weight in expert.weights.items()
        if f"{name}/{kind}" in cases.evidence
        and (has_labels or expert.reads_vectors or not fit.fold.features.encoder)
    }
    scale = 1 if has_labels else min(1, _TOTAL_WITHOUT_LABELS / sum(weights.values()))
    return Blend(list(weights), scale * np.array(list(weights.values()), np.float32))


def _cases(
    config: PlusConfig, data: Dataset, folds: Sequence[tuple[Stack, RowNumbers]], last: Stack
) -> Cases:
    """Test rows only score, so they are left out. If the rest are too many, they are a sample."""
    rows = np.concatenate([np.zeros(0, int), *(unseen for _, unseen in folds)])
    rows = np.random.default_rng(config.seed).permutation(rows[data.split[rows] != Split.TEST])
    rows = rows[: min(_MAX_CASES, _MAX_CASE_SCORES // len(data.classes))]
    weights = Targets(
        data.with_training(data.rows(*data.labelled_parts)), config.class_weight
    ).weights
    # An empty block, so that the kinds are known even if there is no row.
    found = [{kind: scores[:0] for kind, scores in next(last.evidence(Query([""]))).items()}]
    order = [rows[:0]]
    for stack, unseen in folds:
        order.append(own := unseen[np.isin(unseen, rows)])
        found += stack.evidence(data.query(own))
        # A row that took its whole class with it would teach that the emptiest class is right.
        others = data.labels.sum(axis=0) - data.labels[unseen].sum(axis=0)
        weights[own] *= (data.labels[own] @ others > 0) | (data.labels[own].sum(axis=1) == 0)
    rows = np.concatenate(order)
    evidence = {
        kind: np.concatenate([block.pop(kind) for block in found]) for kind in list(found[0])
    }
    return Cases(rows, evidence, data.labels[rows], weights[rows])
