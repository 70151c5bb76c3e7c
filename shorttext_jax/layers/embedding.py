"""Looking up padded tokens."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shorttext_jax.text.vocabulary import PADDING


class Embedding(nn.Module):
    """Returns the tokens' vectors, which are zero at padding, and a mask of the real tokens."""

    size: int
    width: int

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "*shape"]
    ) -> tuple[Float[Array, "*shape width"], Bool[Array, "*shape"]]:
        table = self.param("table", nn.initializers.normal(0.1), (self.size, self.width))
        mask = tokens != PADDING
        return table[jnp.maximum(tokens, 0)] * mask[..., None], mask
