import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax

import gcn_jax
from gcn_jax import message_passing, objective

rng = np.random.default_rng(0)
UPPER = np.triu(rng.random((11, 11)) * (rng.random((11, 11)) < 0.4), k=1)
UPPER[:, 10] = 0  # an isolated node
ADJACENCY = UPPER + UPPER.T
SCALE = np.diag((ADJACENCY.sum(axis=1) + 1) ** -0.5)
NORMALIZED = SCALE @ (ADJACENCY + np.eye(11)) @ SCALE
FEATURES = rng.normal(size=(11, 4)).astype(np.float32)
GRAPH = gcn_jax.normalized_graph(sparse.csr_array(ADJACENCY), FEATURES)
NETWORK = gcn_jax.GCN(classes=5, hidden_size=6, dropout=0.0)
PARAMS = {
    "hidden": {"kernel": rng.normal(size=(4, 6)), "bias": rng.normal(size=6)},
    "output": {"kernel": rng.normal(size=(6, 5)), "bias": rng.normal(size=5)},
}
LABEL_EDGES = [(0, 1), (1, 4), (2, 4), (0, 4)]
LABEL_GRAPH = np.array([[{i, j} in map(set, LABEL_EDGES) for j in range(5)] for i in range(5)])


def logits_by_hand():
    first, second = PARAMS["hidden"], PARAMS["output"]
    hidden = np.maximum(0, NORMALIZED @ FEATURES @ first["kernel"] + first["bias"])
    return NORMALIZED @ hidden @ second["kernel"] + second["bias"]


def penalty_by_hand(logits):
    return sum((f[i] - f[j]) ** 2 for f, (i, j) in itertools.product(logits, LABEL_EDGES))


@pytest.mark.parametrize("chunk", [1, 7, 4096])
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_propagation_is_the_normalised_adjacency_whatever_the_chunk(chunk, wrap):
    found = wrap(lambda graph: gcn_jax.propagate(graph, graph.nodes, chunk))(GRAPH)
    np.testing.assert_allclose(found, NORMALIZED @ FEATURES, atol=1e-6)


def test_propagations_gradient_is_the_dense_products_on_a_directed_graph_too():
    weights = rng.random(len(GRAPH.edges)).astype(np.float32)

    def chunked(values, weights):
        return jnp.sin(gcn_jax.propagate(GRAPH._replace(edges=weights), values, 7)).sum()

    def dense(values, weights):
        matrix = jnp.zeros((11, 11)).at[GRAPH.receivers, GRAPH.senders].set(weights)
        return jnp.sin(matrix @ values).sum()

    gradients = (jax.jit(jax.grad(f, (0, 1)))(FEATURES, weights) for f in (chunked, dense))
    for found, expected in zip(*gradients, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_bundled_edges_give_the_same_product_and_gradient(monkeypatch):
    monkeypatch.setattr(message_passing, "_BUNDLE", 3)
    monkeypatch.setattr(message_passing, "_BUNDLES_PER_CHUNK", 7)
    graph = jax.device_put(message_passing.bundled(GRAPH))
    found, backward = jax.vjp(lambda values: gcn_jax.propagate(graph, values), FEATURES)
    np.testing.assert_allclose(found, NORMALIZED @ FEATURES, atol=1e-6)
    np.testing.assert_allclose(backward(FEATURES**2)[0], NORMALIZED.T @ FEATURES**2, atol=1e-5)


def test_the_gcn_is_kipf_and_wellings_formula():
    np.testing.assert_allclose(
        NETWORK.apply({"params": PARAMS}, GRAPH), logits_by_hand(), atol=1e-5
    )


def test_the_regulariser_is_the_sum_over_nodes_and_label_pairs():
    hidden, head = rng.normal(size=(11, 6)), PARAMS["output"]
    laplacian = gcn_jax.laplacian(LABEL_GRAPH)
    found = gcn_jax.output_graph_penalty(hidden, head["kernel"], head["bias"], laplacian)
    assert found == pytest.approx(penalty_by_hand(hidden @ head["kernel"] + head["bias"]), 1e-5)


@pytest.mark.parametrize("logits_per_chunk", [7, 1000])
def test_the_loss_is_a_mean_over_real_rows_and_a_sum_over_all_nodes(logits_per_chunk, monkeypatch):
    monkeypatch.setattr(objective, "by_backend", lambda **_: logits_per_chunk)
    rows, labels = np.array([8, 2, 5, 0]), np.array([1, 4, 0, 0])
    batch = {"row": rows, "labels": labels[:, None], "weight": np.array([1.0, 2.0, 1.0, 1.0])}
    constants = {
        "graph": gcn_jax.smooth_features(GRAPH),
        "laplacian": gcn_jax.laplacian(LABEL_GRAPH),
    }
    loss = jax.jit(objective.graph_loss(NETWORK, multi_label=False))
    terms = loss(PARAMS, constants, batch | {"mask": np.arange(4) < 3}, jax.random.key(0))
    means = {name: term.total / term.rows for name, term in terms.items()}
    losses = -log_softmax(logits_by_hand(), axis=1)[rows, labels]
    assert means["class"] == pytest.approx(losses @ [1, 2, 1, 0] / 3, 1e-5)
    assert means["output_graph"] == pytest.approx(penalty_by_hand(logits_by_hand()), 1e-5)


def test_no_array_in_a_step_is_edges_by_width_or_nodes_by_classes(monkeypatch):
    # A GPU's chunks are larger than this graph.
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    nodes, edges, width, classes = 50_000, 2_000_000, 64, 2_000

    def like(*shape, dtype=np.float32):
        return jax.ShapeDtypeStruct(shape, dtype)

    ends = like(edges, dtype=np.int32)
    graph = GRAPH._replace(
        nodes=like(nodes, width), edges=like(edges), senders=ends, receivers=ends
    )
    network = gcn_jax.GCN(classes, width)
    params = jax.eval_shape(network.init, jax.random.key(0), graph)["params"]
    batch = {"row": like(nodes, dtype=np.int32), "labels": like(nodes, 1, dtype=np.int32)}
    batch |= {"weight": like(nodes), "mask": like(nodes, dtype=bool)}

    def total(*arguments):
        return sum(term.total for term in objective.graph_loss(network, False)(*arguments).values())

    constants = {"graph": graph, "laplacian": like(classes, classes)}
    step = jax.jit(jax.grad(total)).lower(params, constants, batch, jax.random.key(0)).compile()
    assert step.memory_analysis().temp_size_in_bytes < 4 * min(edges * width, nodes * classes) / 2
