"""Pools a text's token states into one vector, as sentence-transformers does."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shorttext_jax.layers.bert import ACTIVATIONS

# Keyed by the names of PyTorch's classes.
DENSE_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Tanh": jnp.tanh,
    "ReLU": ACTIVATIONS["relu"],
    "GELU": ACTIVATIONS["gelu"],
}


def pool(
    mode: str, states: Float[Array, "rows tokens width"], mask: Bool[Array, "rows tokens"]
) -> Float[Array, "rows width"]:
    """Returns one vector for each text. `mode` is "cls", "max" or "mean"."""
    if mode == "cls":
        return states[:, 0]
    if mode == "max":
        return jnp.max(states, axis=1, where=mask[..., None], initial=-1e9)
    totals = jnp.sum(states, axis=1, where=mask[..., None])
    return totals / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
