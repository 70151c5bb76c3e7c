"""GR-GCN's network as a task for the training loop."""

import functools
import logging

import jax
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy import sparse

from gcn_jax.config import GRGCNConfig
from gcn_jax.input_graph import normalized_graph
from gcn_jax.label_graph import label_laplacian
from gcn_jax.message_passing import bundled
from gcn_jax.mini_batches import in_mini_batches
from gcn_jax.model import GCN, smooth_features
from gcn_jax.objective import graph_loss
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.task import Params, Task
from shorttext_jax.util.blocks import ScoreBlocks, blocks

_log = logging.getLogger(__name__)

smooth = jax.jit(smooth_features)


def network_task(
    config: GRGCNConfig,
    data: Dataset,
    adjacency: sparse.csr_array,
    features: Float[np.ndarray, "nodes width"],
) -> Task:
    """Returns the task that trains the GCN. Without mini-batches, an epoch is a single update."""
    plain = normalized_graph(adjacency, features)
    graph = smooth(jax.device_put(bundled(plain)))
    network = GCN(len(data.classes), config.hidden_size, config.dropout)
    rows = data.rows(Split.TRAIN)
    targets = Targets(data, config.class_weight)
    validated = _edges_into(graph, data.split == Split.VALIDATION)

    def score(params: Params, nodes: np.ndarray) -> ScoreBlocks:
        return project(params, encode(network, params, validated), nodes)

    task = Task.of(
        config,
        name="network",
        params=_initial_params(network, graph, config.seed),
        constants={"graph": graph, "laplacian": label_laplacian(config, data, features)},
        loss=graph_loss(network, data.multi_label),
        weights={"class": 1.0, "output_graph": config.graph_regularization},
        batch_size=len(rows),
        plan=lambda _: [rows],
        gather=lambda rows, _: targets.gather(rows),
        validate=validator(data, score),
    )
    if size := config.mini_batch(len(rows)):
        _log.info("An update takes %d rows, where the paper's takes all (--batch_size)", size)
        return in_mini_batches(
            task,
            plain._replace(nodes=graph.nodes),
            network,
            size,
            config.learning_rate,
            data.multi_label,
        )
    return task


@functools.partial(jax.jit, static_argnums=0)
def encode(network: GCN, params: Params, graph: jraph.GraphsTuple) -> Float[Array, "nodes hidden"]:
    return network.apply({"params": params}, graph, method="encode")  # type: ignore[return-value]


def project(
    params: Params, hidden: Float[Array | np.ndarray, "nodes hidden"], nodes: np.ndarray
) -> ScoreBlocks:
    head, features = params["output"], np.asarray(hidden)
    return (features[block] @ head["kernel"] + head["bias"] for block in blocks(nodes))


def _edges_into(graph: jraph.GraphsTuple, chosen: Bool[np.ndarray, " nodes"]) -> jraph.GraphsTuple:
    kept = chosen[np.asarray(graph.receivers)]
    names = "edges", "senders", "receivers"
    parts = {name: jax.device_put(np.asarray(getattr(graph, name))[kept]) for name in names}
    return graph._replace(**parts, n_edge=np.array([kept.sum()]))


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: GCN, graph: jraph.GraphsTuple, seed: int) -> Params:
    return network.init(jax.random.key(seed), graph)["params"]
