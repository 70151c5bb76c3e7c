"""BERT (Devlin et al., 2019) over one segment of text, without dropout or a task head.

RoBERTa and DistilBERT are the same network. MPNet adds a bias for the distance between tokens.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf
from jaxtyping import Array, Bool, Float, Int

from shorttext_jax.layers.bert_config import BertConfig, distance_buckets
from shorttext_jax.layers.dense import dense


def _gelu(x: Array) -> Array:
    """Computes GELU through erf. `nn.gelu` uses erfc, which takes a CPU three times as long."""
    return x * (1 + erf(x * 0.5**0.5)) / 2


# Keyed by the names that Hugging Face configs use.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": functools.partial(nn.gelu, approximate=True),
    "gelu_pytorch_tanh": functools.partial(nn.gelu, approximate=True),
    "relu": nn.relu,
}


def distance_bias(
    table: Float[Array, "buckets heads"], tokens: int
) -> Float[Array, "heads tokens tokens"]:
    offsets = np.arange(tokens)[None] - np.arange(tokens)[:, None]
    return jnp.asarray(table)[distance_buckets(offsets, len(table))].transpose(2, 0, 1)


def _layer_norm(config: BertConfig, name: str) -> nn.LayerNorm:
    # The one-pass variance loses digits on the few very large activations that BERT has.
    return nn.LayerNorm(epsilon=config.norm_epsilon, use_fast_variance=False, name=name)


class Packing(NamedTuple):
    """Lays a batch's real tokens end to end, so that the dense layers skip the padding."""

    real: Int[Array, " capacity"]  # their places in the flattened batch, padded to the capacity
    places: Int[Array, "rows tokens"]  # each token's number among them

    @classmethod
    def of(cls, mask: Bool[Array, "rows tokens"], capacity: int) -> "Packing":
        places = jnp.maximum(jnp.cumsum(mask) - 1, 0).reshape(mask.shape)
        return cls(jnp.flatnonzero(mask, size=capacity), places)

    def packed(self, values: Float[Array, "rows tokens width"]) -> Float[Array, "capacity width"]:
        return values.reshape(-1, values.shape[-1])[self.real]

    def padded(self, values: Float[Array, "capacity width"]) -> Float[Array, "rows tokens width"]:
        return values[self.places]


class BertLayer(nn.Module):
    """Applies self-attention and a feed-forward block, each added to its input and normalised."""

    config: BertConfig

    @nn.compact
    def __call__(
        self,
        hidden: Float[Array, "*places width"],
        mask: Bool[Array, "rows tokens"],
        bias: Float[Array, "heads tokens tokens"] | None,
        packing: Packing | None = None,
    ) -> Float[Array, "*places width"]:
        """Takes `hidden` as rows × tokens × width or, with a `packing`, as tokens × width."""
        config = self.config
        projected = (dense(config.width, name)(hidden) for name in ("query", "key", "value"))
        query, key, value = (
            (packing.padded(values) if packing else values).reshape(*mask.shape, config.heads, -1)
            for values in projected
        )
        logits = jnp.einsum("rqhd,rkhd->rhqk", query, key) * query.shape[-1] ** -0.5
        logits = logits if bias is None else logits + bias[None]
        # A finite floor keeps a row with no tokens free of NaN.
        logits = jnp.where(mask[:, None, None, :], logits, jnp.finfo(logits.dtype).min)
        attended = jnp.einsum("rhqk,rkhd->rqhd", nn.softmax(logits), value).reshape(*mask.shape, -1)
        attended = packing.packed(attended) if packing else attended
        attended = dense(config.width, "attention_output")(attended)
        hidden = _layer_norm(config, "attention_norm")(hidden + attended)

        expanded = dense(config.feed_forward_width, "expand")(hidden)
        update = dense(config.width, "contract")(ACTIVATIONS[config.activation](expanded))
        return _layer_norm(config, "output_norm")(hidden + update)


class Bert(nn.Module):
    """Returns the last layer's state at each token. Pad on the right, and ignore those states."""

    config: BertConfig

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "rows tokens"], mask: Bool[Array, "rows tokens"]
    ) -> Float[Array, "rows tokens width"]:
        config = self.config
        words = nn.Embed(config.vocabulary, config.width, name="words")(tokens)
        if config.scaled_words:
            words = words * nn.Embed(config.vocabulary, 1, name="word_scales")(tokens)
        places = jnp.arange(tokens.shape[1])[None]
        positions = nn.Embed(config.positions, config.width, name="positions")(places)
        segment = self.param("segment", nn.initializers.zeros, (config.width,))
        hidden = _layer_norm(config, "embedding_norm")(words + positions + segment[None, None])
        bias = None
        if buckets := config.distance_buckets:
            table = nn.Embed(buckets, config.heads, name="distances").embedding
            bias = distance_bias(table, tokens.shape[1])
        for index in range(config.layers):
            hidden = BertLayer(config, name=f"layer_{index}")(hidden, mask, bias)
        return hidden
