"""Fitting GR-GCN+ in stages, and scoring old and new nodes with the result."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
from flax import traverse_util

from gcn_jax.graph_scorer import GraphScorer
from gcn_jax.known_graph import KnownGraph, Overlay
from gcn_jax.plus.cases import TrainingRows
from gcn_jax.plus.config import GRGCNPlusConfig
from gcn_jax.plus.ranker import rank, ranker_task, standardizer
from gcn_jax.plus.witnesses import Setting, Witnesses
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.evaluation.metrics import Metrics, validate
from shorttext_jax.scorer import Earlier, ScoreBlocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training import loop
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class GRGCNPlusScorer(GraphScorer):
    config: GRGCNPlusConfig
    setting: Setting
    witnesses: Witnesses
    scaling: Parts
    params: Params

    @classmethod
    def fit(
        cls,
        config: GRGCNPlusConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        same = earlier and earlier.scorer.config.encoder == config.encoder
        held = earlier.scorer.setting.embedder.encoder if earlier and same else None
        setting, features = Setting.fit(config, data, workspace, held and held.encoder)
        rows = TrainingRows(config, data, setting, features)
        cases, everyone = rows.cases(workspace), np.arange(len(rows.nodes))
        witnesses = Witnesses.from_parts(
            workspace.stage("classifiers", lambda: rows.witnesses(everyone).parts())
        )
        untrained = cls(config, setting, witnesses, standardizer(cases["evidence"]), {})
        task = ranker_task(
            config, cases, untrained.scaling, data.multi_label, untrained._validator(data)
        )
        return dataclasses.replace(untrained, params=loop.train(task, workspace))

    @classmethod
    def from_parts(cls, config: GRGCNPlusConfig, parts: Parts) -> Self:
        return cls(
            config,
            Setting.from_parts(parts),
            Witnesses.from_parts(parts),
            ungroup("scaling", parts),
            traverse_util.unflatten_dict(ungroup("ranker", parts), sep="/"),
        )

    def parts(self) -> Parts:
        return {
            **self.setting.parts(),
            **self.witnesses.parts(),
            **group("scaling", self.scaling),
            **group("ranker", traverse_util.flatten_dict(self.params, sep="/")),
        }

    @property
    def graph(self) -> KnownGraph:
        return self.setting.graph

    def known_words(self) -> Vocabulary:
        return self.setting.embedder.word_vectors.vocabulary

    def reads(self, word: str) -> bool:
        return self.setting.ngrams.spells(word) or self.setting.embedder.encoder_knows(word)

    def embeddings(self, query: Query) -> np.ndarray:
        return np.hstack(self.setting.embedder.embed(query.texts))

    def scores(self, query: Query) -> ScoreBlocks:
        config = self.config
        for hearing in self.witnesses.hear_query(self.setting, self.placed(query)):
            shortlist = hearing.shortlist(config.candidates)
            logits = rank(config, self.params, self.scaling, shortlist)
            yield shortlist.spread(logits, hearing.priors)

    def _validator(self, data: Dataset) -> Callable[[Params], Metrics] | None:
        config, setting = self.config, self.setting
        nodes = data.validation_sample(config.seed)
        if not len(nodes):
            return None
        overlay = Overlay(setting.graph, Query([]), config.item_neighbours)
        hearings = self.witnesses.hear(
            setting, overlay, nodes, lambda block: setting.read(data.query(nodes[block]).texts)
        )
        heard = [(hearing.shortlist(config.candidates), hearing.priors) for hearing in hearings]

        def measure(params: Params) -> Metrics:
            scores = (
                shortlist.spread(rank(config, params, self.scaling, shortlist), priors)
                for shortlist, priors in heard
            )
            return validate(scores, data.labels[nodes], data.multi_label)

        return measure
