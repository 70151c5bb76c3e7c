"""Self-attention and pooling over padded batches."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class SelfAttention(nn.Module):
    """Computes one head of softmax(Q Kᵀ / √width) V, and returns it with the attention weights."""

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "rows steps width"], mask: Bool[Array, "rows steps"]
    ) -> tuple[Float[Array, "rows steps width"], Float[Array, "rows steps steps"]]:
        width = inputs.shape[-1]
        query, key, value = (
            nn.Dense(width, use_bias=False, name=name)(inputs) for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / jnp.sqrt(width)
        # The floor is finite, since -inf would make an empty text NaN.
        scores = jnp.where(mask[:, None, :], scores, jnp.finfo(scores.dtype).min)
        weights = nn.softmax(scores) * mask[:, :, None]
        return weights @ value, weights


def masked_mean(
    values: Float[Array, "rows steps width"], mask: Bool[Array, "rows steps"]
) -> Float[Array, "rows width"]:
    """Returns the mean over the steps that are not padding, or zero if there are none."""
    total = jnp.sum(values, axis=1, where=mask[..., None])
    return total / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
