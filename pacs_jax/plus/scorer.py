"""Fitting PACS+ in stages, and scoring texts with the result."""

import dataclasses
import functools
from typing import Self

import numpy as np
from flax import traverse_util
from jaxtyping import Float
from scipy import sparse

from pacs_jax.plus.blend import fit_blend
from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.plus.training import Lessons, Reader
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.scorer import ScoreBlocks, blocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.embedder import Embedder
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.training import loop
from shorttext_jax.training.labels import Targets, validation_sample
from shorttext_jax.training.linear import LinearModel
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace

_CONTEXT_CHARACTERS = 300  # that the SVM reads


@dataclasses.dataclass(frozen=True)
class PACSPlusScorer:
    config: PACSPlusConfig
    ngrams: Ngrams
    svm: LinearModel
    embedder: Embedder
    networks: dict[str, Params]  # `words` and, with an encoder, `encoder`
    class_offsets: Float[np.ndarray, " classes"]  # the log of each class's share
    blend: Float[np.ndarray, " experts"]

    @classmethod
    def fit(cls, config: PACSPlusConfig, data: Dataset, workspace: Workspace) -> Self:
        linear = workspace.stage("svm", lambda: _fit_svm(config, data))
        embedder, spaces = Embedder.fit(config, data, workspace)
        lessons = Lessons(config, data, embedder.word_vectors)
        networks = {"words": loop.train(lessons.on_words(), workspace)}
        if embedder.encoder:
            task = lessons.on_encoder(spaces[-1], embedder.encoder.embed)
            networks["encoder"] = loop.train(task, workspace)

        sizes = data.labels[data.rows(Split.TRAIN)].sum(axis=0)
        offsets = np.log((sizes + 1) / (sizes.sum() + 1), dtype=np.float32)
        usual = np.array([2.0, 0.0, *[0.6 / len(networks)] * len(networks)], np.float32)
        ngrams, svm = Ngrams(**ungroup("ngrams", linear)), ungroup("svm", linear)
        scorer = cls(
            config, ngrams, LinearModel.from_parts(svm), embedder, networks, offsets, usual
        )
        if not len(rows := validation_sample(data, config.seed)):
            return scorer
        scores = np.concatenate([scorer._experts(data.query(b).texts) for b in blocks(rows)], 1)
        blend = fit_blend(scores, data.labels[rows], data.multi_label, usual)
        return dataclasses.replace(scorer, blend=blend)

    @classmethod
    def from_parts(cls, config: PACSPlusConfig, parts: Parts) -> Self:
        return cls(
            config,
            Ngrams(**ungroup("ngrams", parts)),
            LinearModel.from_parts(ungroup("svm", parts)),
            Embedder.from_parts(parts),
            traverse_util.unflatten_dict(ungroup("networks", parts), sep="/"),
            parts["class_offsets"],
            parts["blend"],
        )

    def parts(self) -> Parts:
        return {
            **group("ngrams", self.ngrams.parts()),
            **group("svm", self.svm.parts()),
            **self.embedder.parts(),
            **group("networks", traverse_util.flatten_dict(self.networks, sep="/")),
            "class_offsets": self.class_offsets,
            "blend": self.blend,
        }

    def scores(self, query: Query) -> ScoreBlocks:
        for rows in blocks(np.arange(len(query.texts))):
            experts = self._experts([query.texts[row] for row in rows])
            yield np.tensordot(self.blend, experts, axes=1)

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader.of(self.config, self.embedder.word_vectors, len(self.class_offsets))

    def _experts(self, texts: list[str]) -> Float[np.ndarray, "experts rows classes"]:
        margins = self.svm.margins(self.ngrams.transform(texts))
        tokens = self.embedder.word_vectors.vocabulary.encode(texts)
        found = [margins, np.broadcast_to(self.class_offsets, margins.shape)]
        found += self._reader.from_tokens(self.networks["words"], tokens, np.arange(len(texts)))
        if encoder := self.embedder.encoder:
            found += self._reader.from_vectors(self.networks["encoder"], encoder.embed(texts))
        return np.stack(found)


def _fit_svm(config: PACSPlusConfig, data: Dataset) -> Parts:
    """Each training row counts once as it is, and again with the start of its context."""
    rows = data.rows(Split.TRAIN)
    texts, weights = data.query(rows).texts, Targets(data, config.class_weight).weights[rows]
    ngrams = Ngrams.fit(texts)
    if data.contexts and config.context_rows:
        again = np.flatnonzero([bool(data.contexts[row]) for row in rows])
        texts += [f"{texts[n]} {data.contexts[rows[n]][:_CONTEXT_CHARACTERS]}" for n in again]
        weights = np.concatenate([weights, config.context_rows * weights[again]])
        rows = np.concatenate([rows, rows[again]])
    labels = sparse.csr_array(data.labels[rows])
    svm = LinearModel.fit(ngrams.transform(texts), labels, weights, config.svm_cost, config.seed)
    return group("ngrams", ngrams.parts()) | group("svm", svm.parts())
