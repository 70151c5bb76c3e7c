"""LSTM and Bi-LSTM: the last output of each direction is classified."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from gcn_jax.baselines.config import LSTMConfig
from gcn_jax.baselines.pretrained_words import PretrainedWordsScorer
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.layers.dropout import RowKeys, dropout
from shorttext_jax.layers.embedding import Embedding
from shorttext_jax.layers.lstm import LSTM


class LastOutputs(nn.Module):
    config: LSTMConfig
    words: int
    classes: int
    directions: tuple[str, ...]

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows steps"], keys: RowKeys | None) -> Output:
        config = self.config
        vectors, mask = Embedding(self.words, config.embedding_size, name="words")(tokens)
        vectors = dropout(vectors, config.dropout / 2, keys, site=0)
        ends = [
            LSTM(config.hidden_size, name == "backward", name=name)(vectors, mask)[1]
            for name in self.directions
        ]
        outputs = jnp.hstack([output for _, output in ends])
        return Head(self.classes, config.dropout, name="head")(outputs, keys)


class LSTMScorer(PretrainedWordsScorer):
    directions: tuple[str, ...] = ("forward",)

    def network(self) -> LastOutputs:
        return LastOutputs(
            self.config, len(self.vocabulary.words), self.class_count, self.directions
        )


class BiLSTMScorer(LSTMScorer):
    directions = ("forward", "backward")
