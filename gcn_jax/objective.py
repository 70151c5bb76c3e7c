"""GR-GCN's loss, L_GCN + λ L_GR, as two terms."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gcn_jax.regularizer import output_graph_penalty
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.labels import log_partition
from shorttext_jax.training.task import Batch, Loss, Params, Term
from shorttext_jax.util.devices import by_backend

Inputs = tuple[Array, Array, Array]  # the rows' features in chunks, the kernel and the bias


def graph_loss(network: Any, multi_label: bool) -> Loss:
    """Returns the loss function of a network that has `encode` and `output`, as `GCN` does.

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

        per_row = (hidden[batch["row"]], batch["labels"], batch["weight"] * batch["mask"])
        chunks = -(-len(batch["row"]) * network.classes // logits_per_chunk)
        features, labels, weights = (_split(values, chunks) for values in per_row)
        total = _class_total(multi_label, (features, kernel, bias), labels, weights)
        terms = {"class": Term(total, rows)}
        if constants["laplacian"] is not None:
            penalty = output_graph_penalty(hidden, kernel, bias, constants["laplacian"])
            # Each row carries the whole sum, so that the mean over rows is that sum.
            terms["output_graph"] = Term(penalty * rows, rows)
        return terms

    return loss


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _class_total(multi_label: bool, inputs: Inputs, labels: Array, weights: Array) -> Array:
    return _with_gradients(multi_label, inputs, labels, weights)[0]


def _with_gradients(
    multi_label: bool, inputs: Inputs, labels: Array, weights: Array
) -> tuple[Array, Inputs]:
    """Returns the total class loss and its gradients, computed together a chunk at a time.

    That way no chunk's logits have to be kept or computed twice.
    """
    features, kernel, bias = inputs
    by_class = kernel.T

    def add_chunk(totals: tuple[Array, ...], chunk: tuple[Array, ...]) -> tuple[Any, Array]:
        features, labels, weights = chunk
        logits = features @ kernel + bias
        present = labels != PADDING
        true_logits = jnp.take_along_axis(logits, labels, axis=1).sum(axis=1, where=present)
        partition, backward = jax.vjp(lambda scores: log_partition(scores, multi_label), logits)
        rows = jnp.arange(len(labels))[:, None]
        of_logits = backward(weights)[0].at[rows, labels].add(-weights[:, None] * present)
        added = weights @ (partition - true_logits), features.T @ of_logits, of_logits.sum(axis=0)
        return jax.tree.map(jnp.add, totals, added), of_logits @ by_class

    zeros = jnp.zeros(()), jnp.zeros_like(kernel), jnp.zeros_like(bias)
    (total, of_kernel, of_bias), of_features = jax.lax.scan(
        add_chunk, zeros, (features, labels, weights)
    )
    return total, (of_features, of_kernel, of_bias)


_class_total.defvjp(
    _with_gradients,
    lambda _, found, scale: (tuple(scale * gradient for gradient in found), None, None),
)


def _split(values: Array, chunks: int) -> Array:
    padding = jnp.zeros((-len(values) % chunks, *values.shape[1:]), values.dtype)
    return jnp.concatenate([values, padding]).reshape(chunks, -1, *values.shape[1:])
