"""Fitting GR-GCN in stages, and scoring old and new nodes with the result."""

import dataclasses
from typing import Self

import jraph
import numpy as np
from jaxtyping import Float

from gcn_jax.config import GRGCNConfig
from gcn_jax.graph_scorer import GraphScorer
from gcn_jax.input_graph import normalized_graph
from gcn_jax.known_graph import KnownGraph
from gcn_jax.model import GCN
from gcn_jax.training import encode, network_task, project, smooth
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.text.word_vectors import FastTextVectors
from shorttext_jax.training import loop
from shorttext_jax.training.scorer import Earlier, Noise
from shorttext_jax.training.word_stages import fasttext_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.storage import UNSAVED, Tree


@dataclasses.dataclass(frozen=True)
class GRGCNScorer(GraphScorer):
    config: GRGCNConfig = dataclasses.field(metadata=UNSAVED)
    graph: KnownGraph
    vectors: FastTextVectors
    params: Tree
    noise: Noise = dataclasses.field(default=np.asarray, metadata=UNSAVED)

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
        task = network_task(config, data, known.adjacency, vectors.embed(data.texts))
        return cls(config, known, vectors, loop.train(task, workspace))

    def known_words(self) -> Vocabulary:
        return self.vectors.vocabulary

    def reads(self, word: str) -> bool:
        return self.known_words().spells(word)

    def scores(self, query: Query) -> ScoreBlocks:
        return project(self.params, self.embeddings(query), np.arange(len(query.texts)))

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
        hidden = encode(network, self.params, smooth(_padded(graph)))
        return np.asarray(hidden)[np.searchsorted(nodes, overlay.nodes)]


def _padded(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Rounds the sizes up to powers of two, so that most queries need no new compilation."""
    nodes, edges = (
        1 << max(int(size[0]), 255).bit_length() for size in (graph.n_node, graph.n_edge)
    )
    return jraph.pad_with_graphs(graph, nodes, edges)
