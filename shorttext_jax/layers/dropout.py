"""Dropout, with masks that are quick to draw on a CPU."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

RowKeys = Key[Array, " rows"]

# Threefry-2x32's rotations and key constant (Salmon et al., 2011).
_ROTATIONS, _PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), np.uint32(0x1BD11BDA)


def row_keys(key: Key[Array, ""], rows: Int[Array, " rows"]) -> RowKeys:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, rows)


def dropout(
    values: Float[Array, "rows *rest"], rate: float, keys: RowKeys | None, site: int
) -> Float[Array, "rows *rest"]:
    """Applies dropout with a key for each row, so that a row's mask is the same in any batch.

    Without keys, it returns `values` unchanged. Each place in a model passes a different `site`.
    """
    if keys is None or rate == 0:
        return values

    def keep(key: Array) -> Array:
        return bernoulli(jax.random.fold_in(key, site), 1 - rate, values.shape[1:])

    return jnp.where(jax.vmap(keep)(keys), values / (1 - rate), 0)


class Dropout(nn.Module):
    """Gives the same masks as `nn.Dropout`, and draws them faster on a CPU."""

    rate: float

    def __call__(
        self, values: Float[Array, "*shape"], *, deterministic: bool
    ) -> Float[Array, "*shape"]:
        if deterministic or self.rate == 0:
            return values
        kept = bernoulli(self.make_rng("dropout"), 1 - self.rate, values.shape)
        return jnp.where(kept, values / (1 - self.rate), 0)


def bernoulli(key: Array, chance: float, shape: tuple[int, ...]) -> Bool[Array, "*shape"]:
    """Returns exactly what `jax.random.bernoulli` does, in one pass over memory and not five."""
    words, size = jax.random.key_data(key), math.prod(shape)
    if len(words) != 2 or size >= 2**32:  # another generator, or more than one word can count
        return jax.random.bernoulli(key, chance, shape)
    schedule = words[0], words[1], words[0] ^ words[1] ^ _PARITY
    high, low = schedule[0], jnp.arange(size, dtype=jnp.uint32).reshape(shape) + schedule[1]
    for turn in range(1, 6):
        for bits in _ROTATIONS[1 - turn % 2]:
            high = high + low
            low = (low << bits | low >> (32 - bits)) ^ high
        high, low = high + schedule[turn % 3], low + schedule[(turn + 1) % 3] + np.uint32(turn)
    # A float32 in [0, 1) is made of the top 23 bits.
    return (high ^ low) >> 9 < math.ceil(float(np.float32(chance)) * 2**23)
