"""CNN-rand and CNN-non-static (Kim, 2014)."""

import flax.linen as nn
from jaxtyping import Array, Int

from gcn_jax.baselines.config import CNNRandConfig
from gcn_jax.baselines.pretrained_words import PretrainedWordsScorer
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.layers.convolution import PhraseMaxima
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.layers.embedding import Embedding


class CNN(nn.Module):
    config: CNNRandConfig
    words: int
    classes: int

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows steps"], keys: RowKeys | None) -> Output:
        vectors, mask = Embedding(self.words, self.config.embedding_size, name="words")(tokens)
        features = PhraseMaxima((3, 4, 5), self.config.hidden_size, name="phrases")(vectors, mask)
        return Head(self.classes, self.config.dropout, name="head")(features, keys)


class CNNScorer(NetworkScorer):
    def network(self) -> CNN:
        return CNN(self.config, len(self.vocabulary.words), self.class_count)


class PretrainedCNNScorer(PretrainedWordsScorer, CNNScorer):
    pass
