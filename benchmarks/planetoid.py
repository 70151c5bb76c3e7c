"""Trains the GCN module in a plain loop, on Cora with Kipf and Welling's split and settings."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from scipy import sparse

from gcn_jax import GCN, normalized_graph

_EPOCHS, _WINDOW, _DROPOUT, _WEIGHT_DECAY = 200, 10, 0.5, 5e-4


def accuracy(path: Path, seed: int) -> float:
    """Trains a GCN, and returns its accuracy on the test nodes."""
    cora = np.load(path)
    words, labels = cora["x"].astype(np.float32), cora["y"].astype(np.int32)
    features, ends = words / words.sum(axis=1, keepdims=True), tuple(cora["edges"].T)
    one_way = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), (len(labels),) * 2)
    graph = jax.device_put(normalized_graph(one_way.maximum(one_way.T), features))
    network = GCN(classes=int(labels.max()) + 1, hidden_size=16, dropout=_DROPOUT)
    optimizer = optax.adam(0.01)

    def loss(params: Any, nodes: np.ndarray, key: jax.Array | None) -> jax.Array:
        logits = network.apply(params, graph, train=key is not None, rngs=key)
        errors = optax.softmax_cross_entropy_with_integer_labels(logits[nodes], labels[nodes])
        decay = optax.l2_loss(params["params"]["hidden"]["kernel"]).sum()
        return errors.mean() + _WEIGHT_DECAY * decay

    @jax.jit
    def step(params: Any, state: Any, key: jax.Array) -> tuple[Any, Any, jax.Array]:
        updates, state = optimizer.update(jax.grad(loss)(params, cora["train"], key), state)
        params = optax.apply_updates(params, updates)
        return params, state, loss(params, cora["val"], None)

    first_key, *keys = jax.random.split(jax.random.key(seed), 1 + _EPOCHS)
    params = network.init(first_key, graph)
    state = optimizer.init(params)
    losses: list[float] = []
    for key in keys:
        params, state, validation_loss = step(params, state, key)
        if len(losses) > _WINDOW and validation_loss > np.mean(losses[-_WINDOW:]):
            break
        losses.append(float(validation_loss))
    predicted = np.asarray(network.apply(params, graph)).argmax(axis=1)
    return float(np.mean(predicted[cora["test"]] == labels[cora["test"]]))
