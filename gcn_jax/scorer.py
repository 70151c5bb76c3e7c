"""Fitting GR-GCN in stages, and scoring old and new nodes with the result."""

import dataclasses
import functools
from typing import Self

import jax
import jraph
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float

from gcn_jax.config import GRGCNConfig
from gcn_jax.graph_scorer import GraphScorer
from gcn_jax.input_graph import normalized_graph
from gcn_jax.known_graph import KnownGraph
from gcn_jax.label_graph import label_laplacian
from gcn_jax.model import GCN, smooth_features
from gcn_jax.objective import graph_loss
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.scorer import Earlier, Noise, ScoreBlocks, blocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.corpus import fasttext_stage
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.text.word_vectors import FastTextVectors
from shorttext_jax.training import loop
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.task import Params, Task
from shorttext_jax.training.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class GRGCNScorer(GraphScorer):
    config: GRGCNConfig
    graph: KnownGraph
    vectors: FastTextVectors
    params: Params
    noise: Noise = np.asarray

    @classmethod
    def fit(
        cls,
        config: GRGCNConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        vectors = fasttext_stage(config, data, workspace)
        known = KnownGraph.of(data, config.item_neighbours)
        features = vectors.embed(data.texts)
        graph = _smooth(jax.device_put(normalized_graph(known.adjacency, features)))
        network = GCN(len(data.classes), config.hidden_size, config.dropout)
        rows = data.rows(Split.TRAIN)
        targets = Targets(data, config.class_weight)

        def score(params: Params, nodes: np.ndarray) -> ScoreBlocks:
            return _project(params, _encode(network, params, graph), nodes)

        task = Task(
            name="network",
            params=_initial_params(network, graph, config.seed),
            constants={"graph": graph, "laplacian": label_laplacian(config, data, features)},
            loss=graph_loss(network, data.multi_label),
            weights={"class": 1.0, "output_graph": config.graph_regularization},
            optimizer=optax.adam(config.learning_rate),
            batch_size=len(rows),
            plan=lambda _: [rows],
            gather=lambda rows, _: targets.gather(rows),
            validate=validator(data, score),
            epochs=config.epochs,
            patience=config.patience,
            seed=config.seed,
        )
        return cls(config, known, vectors, loop.train(task, workspace))

    @classmethod
    def from_parts(cls, config: GRGCNConfig, parts: Parts) -> Self:
        return cls(
            config,
            KnownGraph.from_parts(ungroup("graph", parts)),
            FastTextVectors(**ungroup("fasttext", parts)),
            traverse_util.unflatten_dict(ungroup("network", parts), sep="/"),
        )

    def parts(self) -> Parts:
        return {
            **group("graph", self.graph.parts()),
            **group("fasttext", self.vectors.parts()),
            **group("network", traverse_util.flatten_dict(self.params, sep="/")),
        }

    def known_words(self) -> Vocabulary:
        return self.vectors.vocabulary

    def scores(self, query: Query) -> ScoreBlocks:
        return _project(self.params, self.embeddings(query), np.arange(len(query.texts)))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows hidden"]:
        """Runs the network on the nodes within two hops of the query, which are all that count."""
        overlay = self.placed(query).overlay
        nodes = np.unique(overlay.nodes)
        for _ in range(2):
            nodes = np.union1d(nodes, overlay.edges(nodes).indices)
        texts = list(map(overlay.text, nodes.tolist()))
        adjacency = overlay.edges(nodes)[:, nodes]
        features = self.noise(self.vectors.embed(texts))
        graph = normalized_graph(adjacency, features, overlay.degrees(nodes))
        network = GCN(len(self.params["output"]["bias"]), self.config.hidden_size)
        hidden = _encode(network, self.params, _smooth(_padded(graph)))
        return np.asarray(hidden)[np.searchsorted(nodes, overlay.nodes)]


_smooth = jax.jit(smooth_features)


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: GCN, graph: jraph.GraphsTuple, seed: int) -> Params:
    return network.init(jax.random.key(seed), graph)["params"]


@functools.partial(jax.jit, static_argnums=0)
def _encode(network: GCN, params: Params, graph: jraph.GraphsTuple) -> Float[Array, "nodes hidden"]:
    return network.apply({"params": params}, graph, method="encode")  # type: ignore[return-value]


def _project(
    params: Params, hidden: Float[Array | np.ndarray, "nodes hidden"], nodes: np.ndarray
) -> ScoreBlocks:
    head, features = params["output"], np.asarray(hidden)
    return (features[block] @ head["kernel"] + head["bias"] for block in blocks(nodes))


def _padded(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Rounds the sizes up to powers of two, so that most queries need no new compilation."""
    nodes, edges = (
        1 << max(int(size[0]), 255).bit_length() for size in (graph.n_node, graph.n_edge)
    )
    return jraph.pad_with_graphs(graph, nodes, edges)
