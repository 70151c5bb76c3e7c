"""A classifier that, as PACS does, learns to generate the text's context too."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from shorttext_jax.layers.attention import masked_mean
from shorttext_jax.layers.dropout import RowKeys, dropout
from shorttext_jax.text.vocabulary import PADDING

_WORD_DROPOUT = 0.1


class Output(NamedTuple):
    logits: Float[Array, "rows classes"]
    context: Float[Array, "rows width"]  # the generated context, among the word vectors


class ContextNetwork(nn.Module):
    """Reads tokens, through a convolution over frozen word vectors, or an encoder's vectors."""

    classes: int
    hidden_size: int
    dropout: float

    @nn.compact
    def __call__(
        self,
        inputs: Int[Array, "rows steps"] | Float[Array, "rows encoder_width"],
        word_vectors: Float[Array, "words width"],
        dropout_keys: RowKeys | None = None,
    ) -> Output:
        if jnp.issubdtype(inputs.dtype, jnp.integer):
            features = self._read(inputs, word_vectors, dropout_keys)
        else:
            # Unit vectors have small entries; the layers expect a spread near one half.
            features = inputs * jnp.sqrt(inputs.shape[1]) / 2
        features = dropout(features, self.dropout / 2, dropout_keys, site=1)
        hidden = nn.gelu(nn.Dense(2 * self.hidden_size, name="hidden")(features))
        hidden = dropout(hidden, self.dropout, dropout_keys, site=2)
        return Output(
            nn.Dense(self.classes, name="output")(hidden),
            nn.Dense(word_vectors.shape[1], name="decoder")(hidden),
        )

    def _read(
        self,
        tokens: Int[Array, "rows steps"],
        word_vectors: Float[Array, "words width"],
        dropout_keys: RowKeys | None,
    ) -> Float[Array, "rows features"]:
        mask = tokens != PADDING
        kept = dropout(mask.astype(jnp.float32), _WORD_DROPOUT, dropout_keys, site=0)
        words = word_vectors[tokens] * kept[..., None]
        # One product over three shifted copies: on a CPU, several times as fast as nn.Conv.
        padded = jnp.pad(words, ((0, 0), (1, 1), (0, 0)))
        windows = jnp.concatenate([padded[:, :-2], words, padded[:, 2:]], axis=-1)
        phrases = nn.relu(nn.Dense(self.hidden_size, name="phrases")(windows)) * mask[..., None]
        return jnp.concatenate([phrases.max(axis=1), 2 * masked_mean(words, mask)], axis=-1)
