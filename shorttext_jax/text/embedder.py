"""Texts as dense vectors: from word vectors that read the contexts, and from an encoder."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.corpus import corpus, word2vec_stage
from shorttext_jax.text.encoder import Encoder
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.training.workspace import Workspace

Vectors = Float[np.ndarray, "texts width"]

_MAX_CORPUS_ROWS = 250_000
_TEXTS_PER_STAGE = 16_384


@dataclasses.dataclass(frozen=True)
class WordVectors:
    words: list[str]  # commonest first
    vectors: Float[np.ndarray, "words width"]

    @classmethod
    def fit(
        cls,
        config: ModelConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Self | None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Self:
        """On each training or unlabelled row's text followed by its context."""
        sentences = corpus(data, with_context=True)
        drawn = np.random.default_rng(config.seed).permutation(len(sentences))[:_MAX_CORPUS_ROWS]
        sentences = [sentences[row] for row in drawn]
        known = earlier.parts() if earlier else None
        return cls(**word2vec_stage(config, sentences, workspace, known, meanwhile))

    def parts(self) -> Parts:
        return {"words": self.words, "vectors": self.vectors}

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def embed(self, texts: list[str]) -> Vectors:
        return self.embed_tokens(self.vocabulary.encode(texts))

    def embed_tokens(self, tokens: Ragged) -> Vectors:
        """The direction of the words' sum, in which rarer words weigh more."""
        counts = tokens.counts(len(self.words))
        # By Zipf's law, a word's inverse document frequency is near the log of its rank.
        counts.data = counts.data * np.log(counts.indices + 2, dtype=np.float32)
        return unit_length(counts @ self.vectors)


@dataclasses.dataclass(frozen=True)
class CachedEncoder:
    """An encoder that does not embed a run's validation and test texts a second time."""

    encoder: Encoder
    held_out: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(
        cls, encoder: Encoder, data: Dataset, training: np.ndarray, workspace: Workspace
    ) -> tuple[Self, Vectors]:
        """The encoder, and its vectors of the `training` rows."""
        held_out = data.rows(Split.VALIDATION, Split.TEST)
        stages = workspace.stages(
            "embeddings",
            np.concatenate([training, held_out]),
            _TEXTS_PER_STAGE,
            lambda rows: {"vectors": unit_length(encoder.embed(data.query(rows).texts))},
            [*encoder.parts().values(), data.texts] if workspace.shared else (),
        )
        vectors = np.concatenate([encoder.embed([]), *(stage["vectors"] for stage in stages)])
        known = zip(data.query(held_out).texts, vectors[len(training) :].copy(), strict=True)
        return cls(encoder, dict(known)), vectors[: len(training)]

    def embed(self, texts: list[str]) -> Vectors:
        if texts and all(text in self.held_out for text in texts):
            return np.stack([self.held_out[text] for text in texts])
        return unit_length(self.encoder.embed(texts))


@dataclasses.dataclass(frozen=True)
class Embedder:
    word_vectors: WordVectors
    encoder: CachedEncoder | None

    @classmethod
    def fit(
        cls, config: ModelConfig, data: Dataset, workspace: Workspace, held: Encoder | None
    ) -> tuple[Self, list[Vectors]]:
        """The embedder, and what `embed` gives for the training rows. `held` saves a download."""
        word_vectors = WordVectors.fit(config, data, workspace, None)
        rows = data.rows(Split.TRAIN)
        spaces = [word_vectors.embed(data.query(rows).texts)]
        if config.encoder == "none":
            return cls(word_vectors, None), spaces
        start = held or Encoder.fetch(config.encoder)
        encoder, vectors = CachedEncoder.fit(start, data, rows, workspace)
        return cls(word_vectors, encoder), [*spaces, vectors]

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        encoder = ungroup("encoder", parts)
        return cls(
            WordVectors(**ungroup("word_vectors", parts)),
            CachedEncoder(Encoder.from_parts(encoder)) if encoder else None,
        )

    def parts(self) -> Parts:
        encoder = self.encoder.encoder.parts() if self.encoder else {}
        return group("word_vectors", self.word_vectors.parts()) | group("encoder", encoder)

    def encoder_knows(self, word: str) -> bool:
        return self.encoder is not None and self.encoder.encoder.knows(word)

    def embed(self, texts: list[str]) -> list[Vectors]:
        """In the word vectors' space and then, if there is one, in the encoder's."""
        return [source.embed(texts) for source in (self.word_vectors, self.encoder) if source]


def unit_length(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
