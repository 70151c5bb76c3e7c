"""Weighted message passing with Jraph, in memory that does not grow with edges × width."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int

from shorttext_jax.util.devices import by_backend

Nodes = Float[Array, "nodes width"]
Chunks = Float[Array, "chunks edges"]
Ends = Int[Array, "chunks edges"]

_BUNDLE, _BUNDLES_PER_CHUNK = 8, 4096


def propagate(graph: jraph.GraphsTuple, values: Nodes, chunk: int | None = None) -> Nodes:
    """Returns Â · values: each node's sum of its senders' values, weighted by `graph.edges`."""
    if graph.edges.ndim == 2:
        return _propagate_bundles(values, graph.edges, graph.senders, graph.receivers)
    # At width 128, the messages of 2,048 edges stay in a core's cache.
    chunk = chunk or max(min(by_backend(cpu=2048, accelerator=1 << 20), len(graph.edges)), 1)
    weights, senders, receivers = _in_chunks(chunk, graph.edges, graph.senders, graph.receivers)
    return _propagate(jnp.asarray(values), weights, senders, receivers)


def _in_chunks(chunk: int, *arrays: Array | np.ndarray) -> tuple[Array, ...]:
    """Pads the edge arrays and cuts them into chunks. A padding edge has a weight of zero."""
    padded = (
        jnp.pad(array, [(0, -len(array) % chunk)] + [(0, 0)] * (array.ndim - 1)) for array in arrays
    )
    return tuple(array.reshape(-1, chunk, *array.shape[1:]) for array in padded)


@jax.custom_vjp
def _propagate(values: Nodes, weights: Chunks, senders: Ends, receivers: Ends) -> Nodes:
    def add_chunk(total: Nodes, edges: tuple[Array, Array, Array]) -> tuple[Nodes, None]:
        weights, senders, receivers = edges
        network = jraph.GraphNetwork(
            update_edge_fn=lambda weights, sent, *_: weights[:, None] * sent,
            # Adding into the running total spares a nodes × width array for every chunk.
            aggregate_edges_for_nodes_fn=lambda messages, ends, _: total.at[ends].add(messages),
            update_node_fn=lambda _nodes, _sent, received, _globals: received,
        )
        sizes = jnp.array([len(values)]), jnp.array([len(weights)])
        piece = jraph.GraphsTuple(values, weights, receivers, senders, None, *sizes)
        return network(piece).nodes, None

    return jax.lax.scan(add_chunk, jnp.zeros_like(values), (weights, senders, receivers))[0]


def _forward(*inputs: Array) -> tuple[Nodes, tuple[Array, ...]]:
    return _propagate(*inputs), inputs


def _backward(inputs: tuple[Array, ...], gradient: Nodes) -> tuple[Nodes, Chunks, None, None]:
    """Passes the gradient along reversed edges. Differentiating the scan keeps all messages."""
    values, weights, senders, receivers = inputs
    # Under `jit`, this is computed only if the caller needs the edge weights' gradient.
    of_weights = jax.lax.map(
        lambda ends: jnp.sum(values[ends[0]] * gradient[ends[1]], axis=-1), (senders, receivers)
    )
    return _propagate(gradient, weights, receivers, senders), of_weights, None, None


_propagate.defvjp(_forward, _backward)


def bundled(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Returns the graph with each node's incoming edges laid out in rows of eight.

    The graph must be symmetric, with its edges sorted by receiver. `propagate` then sums each row's
    messages on all cores, which leaves an eighth of the additions to a single thread.
    """
    degrees = np.bincount(graph.receivers, minlength=len(graph.nodes))
    bundles = -(-degrees // _BUNDLE)
    gaps = _BUNDLE * bundles - degrees
    places = np.arange(len(graph.edges)) + (np.cumsum(gaps) - gaps)[graph.receivers]
    edges, senders = (np.zeros((bundles.sum(), _BUNDLE), kind) for kind in (np.float32, np.int32))
    edges.flat[places], senders.flat[places] = graph.edges, graph.senders
    receivers = np.arange(len(degrees), dtype=np.int32).repeat(bundles)
    return graph._replace(edges=edges, senders=senders, receivers=receivers)


@jax.custom_vjp
def _propagate_bundles(values: Nodes, weights: Array, senders: Array, receivers: Array) -> Nodes:
    chunk = max(min(by_backend(cpu=_BUNDLES_PER_CHUNK, accelerator=1 << 20), len(receivers)), 1)
    values = jnp.asarray(values)

    def add_chunk(total: Nodes, bundles: tuple[Array, ...]) -> tuple[Nodes, None]:
        weights, senders, receivers = bundles
        # The sum is written term by term, so that XLA fuses the lookups into it.
        sent = (values.at[column].get(mode="promise_in_bounds") for column in senders.T)
        messages = sum(
            weight[:, None] * value for weight, value in zip(weights.T, sent, strict=True)
        )
        return total.at[receivers].add(messages), None

    chunks = _in_chunks(chunk, weights, senders, receivers)
    return jax.lax.scan(add_chunk, jnp.zeros_like(values), chunks)[0]


# Â is its own transpose, so the gradient is the same pass.
_propagate_bundles.defvjp(
    lambda values, *edges: (_propagate_bundles(values, *edges), edges),
    lambda edges, gradient: (_propagate_bundles(gradient, *edges), None, None, None),
)
