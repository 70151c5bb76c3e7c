"""PACS's embedding layer (Table 6): Word2Vec, or a frozen encoder's last layer."""

import dataclasses
from typing import Any, Self

import numpy as np

from pacs_jax.config import PACSConfig
from pacs_jax.contexts import unlabelled_rows
from pacs_jax.objective import TABLE
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.encoders.token_vectors import TokenVectors
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.task import Params
from shorttext_jax.training.word_stages import word2vec_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.storage import Parts


@dataclasses.dataclass(frozen=True)
class Embedding:
    vocabulary: Vocabulary  # the words that training saw
    pretrained: TokenVectors | None = None

    @classmethod
    def fit(
        cls, config: PACSConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None
    ) -> tuple[Self, Inputs, Params]:
        """Returns the embedding, every row's inputs, and any starting weights for the network."""
        if config.encoder == "none":
            sentences = corpus(data, with_context=config.has_context_vectors)
            known = _known(earlier.scorer) if earlier else None
            vectors = word2vec_stage(config, sentences, workspace, known)
            embedding = cls(Vocabulary(vectors["words"]))
            inputs = embedding.read(data.texts, config.max_length)
            return embedding, inputs, {TABLE: vectors["vectors"]}
        texts = data.query(data.rows(Split.TRAIN)).texts
        if not (words := Vocabulary.fit(texts).words):
            raise no_words()
        if earlier:
            pretrained = earlier.scorer.embedding.pretrained
            words = list(dict.fromkeys(earlier.scorer.known_words().words + words))
        else:
            pretrained = TokenVectors.fit(config.encoder, texts)
        rows = np.union1d(data.rows(Split.TRAIN, Split.VALIDATION), unlabelled_rows(data, config))
        inputs = pretrained.read_in_stages(data.texts, rows, config.max_length, workspace)
        return cls(Vocabulary(words), pretrained), inputs, {}

    def read(self, texts: list[str], max_length: int) -> Inputs:
        if self.pretrained:
            return self.pretrained.read(texts, max_length)
        return Inputs(self.vocabulary.encode(texts))


def _known(scorer: Any) -> Parts:
    return {"words": scorer.known_words().words, "vectors": np.asarray(scorer.params[TABLE])}
