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

_LEAST_STEPS = 200  # of an epoch
_DECAY_PER_EPOCH, _MOST_EPOCHS = 0.5, 5  # after which the steps are too small to matter


def sample_edges(
    normalized: sparse.csr_array, nodes: Int[np.ndarray, " rows"], rng: np.random.Generator
) -> tuple[Int[np.ndarray, "rows sampled"], Float[np.ndarray, "rows sampled"]]:
    """All of a node's edges or, evenly from a random start, some that weigh as much on average."""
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
    """The full-batch `task`, with an estimate of its loss. The nodes of `graph` hold Â X."""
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
            # The batch's nodes stand for all. A last column of ones takes the bias to real rows.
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
