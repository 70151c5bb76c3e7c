"""Training on a few nodes at a time, each with a sample of its edges, for large graphs."""

import dataclasses

import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jaxtyping import Array, Float, Int
from scipy import sparse

from gcn_jax.model import GCN
from gcn_jax.regularizer import output_graph_penalty
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.training.batching import repeated, shuffled_batches
from shorttext_jax.training.labels import class_loss
from shorttext_jax.training.task import Batch, Params, Task, Term

SAMPLED_EDGES = 32

_LEAST_STEPS = 200  # An epoch has at least this many updates.
# After the last epoch, the step size would be too small to matter.
_DECAY_PER_EPOCH, _MOST_EPOCHS = 0.5, 5


def sample_edges(
    normalized: sparse.csr_array, nodes: Int[np.ndarray, " rows"], rng: np.random.Generator
) -> tuple[Int[np.ndarray, "rows sampled"], Float[np.ndarray, "rows sampled"]]:
    """Returns the senders and weights of up to `SAMPLED_EDGES` edges for each node.

    A node with more edges gets an evenly spaced sample, weighted so that its sum is unbiased.
    """
    starts, places = normalized.indptr[nodes, None], np.arange(SAMPLED_EDGES)
    degrees = normalized.indptr[nodes + 1, None] - starts
    stride = np.maximum(degrees / SAMPLED_EDGES, 1)
    chosen = ((places + rng.random((len(nodes), 1))) * stride).astype(int)
    entries = starts + np.minimum(chosen, degrees - 1)
    weights = normalized.data[entries] * stride * (places < degrees)
    return normalized.indices[entries], weights.astype(np.float32)


def in_mini_batches(
    task: Task, graph: jraph.GraphsTuple, network: GCN, size: int, rate: float, multi_label: bool
) -> Task:
    """Returns the full-batch `task` changed to use mini-batches. `graph` must hold Â X as nodes."""
    count, (rows,) = len(graph.nodes), task.plan(np.random.default_rng(0))
    normalized = sparse.csr_array((graph.edges, (graph.receivers, graph.senders)), (count, count))
    plan = repeated(shuffled_batches(rows, size), _LEAST_STEPS)

    def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        senders, weights = sample_edges(normalized, rows, rng)
        return task.gather(rows, rng) | {"senders": senders, "edges": weights}

    def loss(params: Params, constants: Params, batch: Batch, key: Array) -> dict[str, Term]:
        inputs = (
            constants["features"][batch["senders"]],
            batch["edges"],
            row_keys(key, batch["row"]),
        )
        hidden = jnp.asarray(network.apply({"params": params}, *inputs, method="encode_sampled"))
        logits = hidden @ params["output"]["kernel"] + params["output"]["bias"]
        losses = batch["weight"] * class_loss(logits, batch["labels"], multi_label)
        terms = {"class": Term.over(losses, batch["mask"])}
        if (laplacian := constants["laplacian"]) is not None:
            # The batch stands in for all nodes. The column of ones adds the bias to real rows only,
            # and not to padding.
            head = jnp.vstack([params["output"]["kernel"], params["output"]["bias"]])
            real = jnp.pad(hidden, ((0, 0), (0, 1)), constant_values=1) * batch["mask"][:, None]
            penalty = output_graph_penalty(real, head, jnp.zeros(network.classes), laplacian)
            terms["output_graph"] = Term(count * penalty, terms["class"].rows)
        return terms

    steps = len(plan(np.random.default_rng(0)))
    return dataclasses.replace(
        task,
        constants={"features": graph.nodes, "laplacian": task.constants["laplacian"]},
        loss=loss,
        optimizer=optax.adam(optax.exponential_decay(rate, steps, _DECAY_PER_EPOCH)),
        batch_size=size,
        plan=plan,
        gather=gather,
        epochs=min(task.epochs, _MOST_EPOCHS),
    )
