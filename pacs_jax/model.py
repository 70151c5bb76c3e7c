"""The PACS network (Choudhary et al., 2022). Equation numbers are the paper's."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shorttext_jax.layers.attention import SelfAttention, masked_mean
from shorttext_jax.layers.dropout import RowKeys, dropout
from shorttext_jax.layers.lstm import BiLSTM, State
from shorttext_jax.text.vocabulary import PADDING

Activation = Callable[[Array], Array]


class Encoding(NamedTuple):
    steps: Float[Array, "rows steps hidden"]
    pooled: Float[Array, "rows hidden"]
    attention: Float[Array, "rows steps steps"]
    state: tuple[State, State]


class PACSOutput(NamedTuple):
    logits: Float[Array, "rows classes"]
    text: Encoding  # `text.pooled` is the paper's e.
    context: Encoding | None  # `context.pooled` is the paper's d.
    context_logits: Float[Array, "rows words"] | None
    step_logits: Float[Array, "rows steps words"] | None  # `jit` drops it unless it is used


class AttentiveBiLSTM(nn.Module):
    """Runs a Bi-LSTM, a dense layer and self-attention, as both the encoder and decoder do."""

    hidden_size: int = 128
    activation: Activation = nn.relu

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows steps width"],
        mask: Bool[Array, "rows steps"],
        start: tuple[State, State] | None = None,
    ) -> Encoding:
        both_ways, state = BiLSTM(self.hidden_size, name="lstm")(inputs, mask, start)  # Eq. 4, 5
        merged = self.activation(nn.Dense(self.hidden_size, name="merge")(both_ways))  # Eq. 6
        steps, attention = SelfAttention(name="attention")(merged, mask)  # Eq. 7, 8
        return Encoding(steps, masked_mean(steps, mask), attention, state)


class PredictionHead(nn.Module):
    """Returns class logits, whose softmax is Eq. 11. The paper calls it the Prediction Network."""

    classes: int
    dense_size: int = 64
    activation: Activation = nn.relu

    @nn.compact
    def __call__(self, features: Float[Array, "rows width"]) -> Float[Array, "rows classes"]:
        hidden = self.activation(nn.Dense(self.dense_size, name="hidden")(features))
        return nn.Dense(self.classes, name="output")(hidden)


class PACS(nn.Module):
    """Encodes a short text, generates a context from it, and classifies from both.

    The true context is never an input, so training and prediction compute the same function.
    """

    vocabulary_size: int
    classes: int
    context_words: int  # 0 leaves out the projection onto context words
    embedding_size: int = 300
    hidden_size: int = 128
    dense_size: int = 64
    dropout: float = 0.5
    activation: Activation = nn.relu
    decoder: bool = True
    short_text: bool = True  # whether the head reads e

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "rows steps"],
        dropout_keys: RowKeys | None = None,
        vectors: Float[Array, "rows steps width"] | None = None,
    ) -> PACSOutput:
        """Classifies `tokens`, which are padded with -1. Dropout is on if `dropout_keys` is given.

        If `vectors` is given, such as BERT's last layer, it replaces the embedding (Table 6).
        """
        mask = tokens != PADDING
        if vectors is None:
            embed = nn.Embed(self.vocabulary_size, self.embedding_size, name="embedding")
            vectors = embed(jnp.maximum(tokens, 0))
        words = dropout(vectors, self.dropout, dropout_keys, site=0)
        text = AttentiveBiLSTM(self.hidden_size, self.activation, name="encoder")(words, mask)
        features = [text.pooled] if self.short_text else []

        context = context_logits = step_logits = None
        if self.decoder:
            decode = AttentiveBiLSTM(self.hidden_size, self.activation, name="decoder")
            context = decode(text.steps, mask, start=text.state)
            features.append(context.pooled)
            if self.context_words:
                project = nn.Dense(self.context_words, name="context_projection")
                context_logits, step_logits = project(context.pooled), project(context.steps)

        joined = jnp.concatenate(features, -1)  # Eq. 10
        joined = dropout(joined, self.dropout, dropout_keys, site=1)
        head = PredictionHead(self.classes, self.dense_size, self.activation, name="head")
        return PACSOutput(head(joined), text, context, context_logits, step_logits)
