"""Dropout whose mask for a row does not depend on the rest of the batch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

RowKeys = Key[Array, " rows"]


def row_keys(key: Key[Array, ""], rows: Int[Array, " rows"]) -> RowKeys:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, rows)


def dropout(
    values: Float[Array, "rows *rest"], rate: float, keys: RowKeys | None, site: int
) -> Float[Array, "rows *rest"]:
    """Without keys, the identity. Each place in a model passes its own `site`."""
    if keys is None or rate == 0:
        return values

    def keep(key: Array) -> Array:
        return jax.random.bernoulli(jax.random.fold_in(key, site), 1 - rate, values.shape[1:])

    return jnp.where(jax.vmap(keep)(keys), values / (1 - rate), 0)
