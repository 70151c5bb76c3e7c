"""GR-GCN's loss, L_GCN + λ L_GR, as two terms."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gcn_jax.regularizer import output_graph_penalty
from shorttext_jax.training.labels import class_loss
from shorttext_jax.training.task import Batch, Loss, Params, Term
from shorttext_jax.util.devices import by_backend


def graph_loss(network: Any, multi_label: bool) -> Loss:
    """For a network with `GCN`'s `encode` and `output`.

    The constants are the `graph` that it encodes, and the label graph's `laplacian` or None.
    """
    logits_per_chunk = by_backend(cpu=1 << 20, accelerator=1 << 26)

    def loss(params: Params, constants: Params, batch: Batch, key: Array) -> dict[str, Term]:
        # Every device holds the whole graph and draws the same dropout.
        hidden = network.apply(
            {"params": params},
            constants["graph"],
            train=True,
            method="encode",
            rngs={"dropout": key},
        )
        kernel, bias = params["output"]["kernel"], params["output"]["bias"]
        rows = jnp.sum(batch["mask"], dtype=jnp.float32)

        @jax.checkpoint  # so that the backward pass does not keep rows × classes either
        def chunk_loss(chunk: tuple[Array, Array, Array]) -> Array:
            features, labels, weights = chunk
            return weights @ class_loss(features @ kernel + bias, labels, multi_label)

        per_row = (hidden[batch["row"]], batch["labels"], batch["weight"] * batch["mask"])
        chunks = -(-len(batch["row"]) * network.classes // logits_per_chunk)
        totals = jax.lax.map(chunk_loss, tuple(_split(values, chunks) for values in per_row))
        terms = {"class": Term(totals.sum(), rows)}
        if constants["laplacian"] is not None:
            penalty = output_graph_penalty(hidden, kernel, bias, constants["laplacian"])
            # Each row carries the whole sum, so that the mean over rows is that sum.
            terms["output_graph"] = Term(penalty * rows, rows)
        return terms

    return loss


def _split(values: Array, chunks: int) -> Array:
    padding = jnp.zeros((-len(values) % chunks, *values.shape[1:]), values.dtype)
    return jnp.concatenate([values, padding]).reshape(chunks, -1, *values.shape[1:])
