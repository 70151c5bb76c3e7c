"""GR-GCN's output-graph regulariser."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def output_graph_penalty(
    hidden: Float[Array, "nodes width"],
    kernel: Float[Array, "width classes"],
    bias: Float[Array, " classes"],
    laplacian: Float[Array, "classes classes"],
) -> Float[Array, ""]:
    """Returns L_GR = tr(F L Fᵀ), for logits F = hidden @ kernel + bias.

    That is the sum of (F_ni − F_nj)² over all nodes n and label edges {i, j}. As
    tr((W L Wᵀ)(Hᵀ H)), with the bias folded into W, it never forms nodes × classes.
    """
    head = jnp.vstack([kernel, bias])
    sums = hidden.sum(axis=0)[None]
    gram = jnp.block([[hidden.T @ hidden, sums.T], [sums, jnp.full((1, 1), len(hidden))]])
    return jnp.sum((head @ laplacian @ head.T) * gram)
