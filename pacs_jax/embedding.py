"""PACS's embedding layer (Table 6): Word2Vec, or a frozen encoder's last layer."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from pacs_jax.config import PACSConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.errors import InputError
from shorttext_jax.scorer import Earlier
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.token_vectors import TokenVectors
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.text.word_vectors import train_word2vec
from shorttext_jax.training.task import Batch, Params
from shorttext_jax.training.warm_start import with_new_words
from shorttext_jax.training.workspace import Workspace

_TABLE = "embedding/embedding"


class Inputs(NamedTuple):
    tokens: Ragged
    vectors: Float[np.ndarray, "tokens width"] | None = None  # else the network looks tokens up

    def batch(self, tokens: Int[np.ndarray, "rows steps"]) -> Batch:
        if self.vectors is None:
            return {"tokens": tokens}
        return {"tokens": tokens, "vectors": self.vectors[tokens].astype(np.float32)}


@dataclasses.dataclass(frozen=True)
class Embedding:
    vocabulary: Vocabulary  # the words that training saw
    pretrained: TokenVectors | None = None

    @classmethod
    def fit(
        cls, config: PACSConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None
    ) -> tuple[Self, Inputs, Params]:
        """The embedding, the rows as it reads them, and the network's weights that it sets."""
        if config.encoder == "none":
            vectors = workspace.stage("word_vectors", lambda: _word_vectors(config, data, earlier))
            embedding = cls(Vocabulary(vectors["words"]))
            inputs = embedding.read(data.texts, config.max_length)
            return embedding, inputs, {_TABLE: vectors["vectors"]}
        texts = data.query(data.rows(Split.TRAIN)).texts
        if not (words := Vocabulary.fit(texts).words):
            raise InputError("The training texts hold no words. Check --text_column.")
        if earlier:
            pretrained = earlier.scorer.embedding.pretrained
            words = list(dict.fromkeys(earlier.scorer.known_words().words + words))
        else:
            pretrained = TokenVectors.fit(config.encoder, texts)
        rows = data.rows(Split.TRAIN, Split.VALIDATION)
        states = pretrained.read_in_stages(data.texts, rows, config.max_length, workspace)
        return cls(Vocabulary(words), pretrained), Inputs(*states), {}

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        saved = ungroup("pretrained", parts)
        return cls(Vocabulary(parts["words"]), TokenVectors.from_parts(saved) if saved else None)

    def parts(self) -> Parts:
        pretrained = self.pretrained.parts() if self.pretrained else {}
        return {"words": self.vocabulary.words} | group("pretrained", pretrained)

    def read(self, texts: list[str], max_length: int) -> Inputs:
        if self.pretrained:
            return Inputs(*self.pretrained.read(texts, max_length))
        return Inputs(self.vocabulary.encode(texts))


def _word_vectors(config: PACSConfig, data: Dataset, earlier: Earlier | None) -> Parts:
    contexts = (config.has_context_vectors and data.contexts) or [""] * len(data.texts)
    # One sentence a row, so that a text's words have its context's words for neighbours.
    rows = data.rows(Split.TRAIN, Split.UNLABELLED)
    sentences = (f"{data.texts[row]} {contexts[row]}" for row in rows)
    new = train_word2vec(sentences, config.embedding_size, config.seed)
    if earlier is None:
        return new
    table = np.asarray(earlier.scorer.params[_TABLE])
    return with_new_words(earlier.scorer.known_words().words, table, new)
