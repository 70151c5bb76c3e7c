"""Convolutions over padded batches, as one product: on a CPU, several times as fast as nn.Conv."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def windows(inputs: Float[Array, "rows steps width"], size: int) -> Float[Array, "rows steps wide"]:
    """Returns each step joined to the `size` − 1 steps after it, with zeros past the end."""
    padded, steps = jnp.pad(inputs, ((0, 0), (0, size - 1), (0, 0))), inputs.shape[1]
    return jnp.concatenate([padded[:, start : start + steps] for start in range(size)], axis=-1)


class PhraseMaxima(nn.Module):
    """Applies Kim's (2014) convolutions of several widths, and keeps each filter's maximum."""

    sizes: tuple[int, ...]
    filters: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "rows steps width"], mask: Bool[Array, "rows steps"]
    ) -> Float[Array, "rows features"]:
        present = mask[..., None]
        found = [
            nn.Dense(self.filters, name=f"width_{size}")(windows(inputs * present, size))
            for size in self.sizes
        ]
        return jnp.max(nn.relu(jnp.concatenate(found, axis=-1)) * present, axis=1)
