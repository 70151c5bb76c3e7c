"""Fitting PACS+ in stages, and scoring texts with the result."""

import dataclasses
import functools
from typing import Self

import numpy as np
from flax import traverse_util
from jaxtyping import Float, Int

from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.plus.fine_tuning import fine_tuning_task
from pacs_jax.plus.svm import fit_svm
from pacs_jax.plus.training import Lessons, Reader
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.evaluation.blend import fit_blend
from shorttext_jax.scorer import Earlier, ScoreBlocks, Scorer, blocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.embedder import CachedEncoder, Embedder, WordVectors, unit_length
from shorttext_jax.text.encoder import Encoder
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training import loop
from shorttext_jax.training.linear import LinearModel
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace

_SHOWN_WORDS = 5000  # a generated context is told in the commonest


@dataclasses.dataclass(frozen=True)
class PACSPlusScorer(Scorer):
    config: PACSPlusConfig
    ngrams: Ngrams
    svm: LinearModel
    embedder: Embedder
    networks: dict[str, Params]  # `words` and, with an encoder, `encoder`
    class_sizes: Int[np.ndarray, " classes"]
    blend: Float[np.ndarray, " experts"]
    has_decoder: bool  # whether any context has trained it

    @classmethod
    def fit(
        cls,
        config: PACSPlusConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        @functools.cache
        def svm_stage() -> Parts:
            return workspace.stage("svm", lambda: fit_svm(config, data, earlier))

        before = earlier.scorer.embedder if earlier else None
        known = before.word_vectors if before else None
        words = WordVectors.fit(config, data, workspace, known, meanwhile=svm_stage)
        linear = svm_stage()
        lessons, encoder = Lessons(config, data, words, earlier), None
        networks = {"words": loop.train(lessons.on_words(), workspace)}
        if config.encoder != "none":
            start = before.encoder.encoder if before else Encoder.fetch(config.encoder)
            train = _fine_tuned if config.fine_tune_layers else _frozen
            encoder, networks["encoder"] = train(start, lessons, workspace)

        sizes = data.labels[data.rows(Split.TRAIN)].sum(axis=0)
        if earlier:
            sizes[earlier.columns] += earlier.scorer.class_sizes
        has_decoder = bool(config.context_weight) and data.has_training_context()
        usual = np.array([2.0, 0.0, *[0.6 / len(networks)] * len(networks)], np.float32)
        ngrams, svm = Ngrams(**ungroup("ngrams", linear)), ungroup("svm", linear)
        scorer = cls(
            config,
            ngrams,
            LinearModel.from_parts(svm),
            Embedder(words, encoder),
            networks,
            sizes,
            usual,
            has_decoder,
        )
        if not len(rows := data.validation_sample(config.seed)):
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
            parts["class_sizes"],
            parts["blend"],
            bool(parts["has_decoder"]),
        )

    def parts(self) -> Parts:
        return {
            **group("ngrams", self.ngrams.parts()),
            **group("svm", self.svm.parts()),
            **self.embedder.parts(),
            **group("networks", traverse_util.flatten_dict(self.networks, sep="/")),
            "class_sizes": self.class_sizes,
            "blend": self.blend,
            "has_decoder": np.array(self.has_decoder),
        }

    def scores(self, query: Query) -> ScoreBlocks:
        for rows in blocks(np.arange(len(query.texts))):
            experts = self._experts([query.texts[row] for row in rows])
            yield np.tensordot(self.blend, experts, axes=1)

    def known_words(self) -> Vocabulary:
        return self.embedder.word_vectors.vocabulary

    def reads(self, word: str) -> bool:
        return self.ngrams.spells(word) or self.embedder.encoder_knows(word)

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return np.hstack(self.embedder.embed(query.texts))

    def generated_context(self, text: str, count: int) -> list[str]:
        """The common words nearest to the context's vector that the decoder gives."""
        if not self.has_decoder:
            return []
        tokens, words = self.known_words().encode([text]), self.embedder.word_vectors
        (context,) = self._reader.from_tokens(
            self.networks["words"], tokens, np.arange(1), "context"
        )
        nearness = unit_length(words.vectors[:_SHOWN_WORDS]) @ context[0]
        return [words.words[word] for word in np.argsort(-nearness)[:count]]

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader.of(self.config, self.embedder.word_vectors, len(self.class_sizes))

    def _experts(self, texts: list[str]) -> Float[np.ndarray, "experts rows classes"]:
        margins = self.svm.margins(self.ngrams.transform(texts))
        tokens = self.embedder.word_vectors.vocabulary.encode(texts)
        log_shares = np.log(self.class_sizes / self.class_sizes.sum(), dtype=np.float32)
        found = [margins, np.broadcast_to(log_shares, margins.shape)]
        found += self._reader.from_tokens(self.networks["words"], tokens, np.arange(len(texts)))
        if encoder := self.embedder.encoder:
            found += self._reader.from_vectors(self.networks["encoder"], encoder.embed(texts))
        return np.stack(found)


def _frozen(start: Encoder, lessons: Lessons, workspace: Workspace) -> tuple[CachedEncoder, Params]:
    data = lessons.data
    encoder, vectors = CachedEncoder.fit(start, data, data.rows(Split.TRAIN), workspace)
    return encoder, loop.train(lessons.on_encoder(vectors, encoder.embed), workspace)


def _fine_tuned(
    start: Encoder, lessons: Lessons, workspace: Workspace
) -> tuple[CachedEncoder, Params]:
    tuned = loop.train(fine_tuning_task(start, lessons), workspace)
    network, no_rows = start.with_weights(tuned["encoder"]), np.zeros(0, int)
    return CachedEncoder.fit(network, lessons.data, no_rows, workspace)[0], tuned["head"]
