"""Fitting GR-GCN in stages, and scoring old and new nodes with the result."""

import dataclasses
import logging
from typing import Self

import jraph
import numpy as np
from jaxtyping import Float
from scipy import sparse

from gcn_jax.config import GRGCNConfig
from gcn_jax.graph_scorer import KnownGraphScorer
from gcn_jax.input_graph import normalized_graph
from gcn_jax.known_graph import KnownGraph
from gcn_jax.model import GCN
from gcn_jax.training import encode, network_task, project, smooth
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.text.word_vectors import FastTextVectors
from shorttext_jax.training import loop
from shorttext_jax.training.scorer import Earlier, Noise
from shorttext_jax.training.word_stages import fasttext_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.forks import require_working_jax
from shorttext_jax.util.storage import UNSAVED, Tree

Size = tuple[int, int]  # nodes and edges

_log = logging.getLogger(__name__)

_LEAST_NODES, _LEAST_DEGREE = 256, 8


@dataclasses.dataclass(frozen=True)
class GRGCNScorer(KnownGraphScorer):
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
        if config.whitens(len(data.rows(Split.TRAIN))):
            _log.info("Whitening the node features, which the paper does not (--whiten)")
            vectors = vectors.whitened(data.texts)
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
        require_working_jax()
        overlay = self.placed(query).overlay
        nodes = np.unique(overlay.nodes)
        for _ in range(2):
            nodes = np.union1d(nodes, overlay.edges(nodes).indices)
        texts = list(map(overlay.text, nodes.tolist()))
        adjacency = overlay.edges(nodes)[:, nodes]
        features = self.noise(self.vectors.embed(texts))
        graph = normalized_graph(adjacency, features, overlay.degrees(nodes))
        return self._encoded(graph)[np.searchsorted(nodes, overlay.nodes)]

    def warm_up(self, rows: int, edges: int) -> None:
        nodes, width = len(self.graph.ids) + rows, len(self.params["hidden"]["kernel"])
        lone = normalized_graph(sparse.csr_array((1, 1), dtype=np.float32), np.zeros((1, width)))
        for size in self._sizes(nodes, self.graph.adjacency.nnz + nodes + 2 * edges):
            self._encoded(lone, size)

    def _encoded(
        self, graph: jraph.GraphsTuple, size: Size | None = None
    ) -> Float[np.ndarray, "nodes hidden"]:
        network = GCN(len(self.params["output"]["bias"]), self.config.hidden_size)
        size = size or self._sizes(int(graph.n_node[0]), int(graph.n_edge[0]))[-1]
        return np.asarray(encode(network, self.params, smooth(jraph.pad_with_graphs(graph, *size))))

    def _sizes(self, nodes: int, edges: int) -> list[Size]:
        """The padded sizes, up to the first that holds so many. Each is compiled once."""
        degree = max(self.graph.adjacency.nnz // len(self.graph.ids) + 2, _LEAST_DEGREE)
        last = max(nodes, edges // degree, _LEAST_NODES - 1).bit_length()
        powers = range(_LEAST_NODES.bit_length() - 1, last + 1)
        return [(1 << power, degree << power) for power in powers]
