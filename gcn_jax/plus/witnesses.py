"""All that gives evidence, fitted on one set of labels: every training row's, or a fold's."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from gcn_jax.graph_scorer import PlacedQuery
from gcn_jax.known_graph import KnownGraph, Nodes, Overlay
from gcn_jax.plus.config import GRGCNPlusConfig
from gcn_jax.plus.graph_evidence import Neighbourhood, Voters
from gcn_jax.plus.shortlist import Shortlist
from gcn_jax.plus.text_evidence import SHARPNESS, Features, LabelKnowledge, Scores, TextExperts
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.scorer import blocks
from shorttext_jax.storage import Parts, group, matrix_from_parts, matrix_parts, ungroup
from shorttext_jax.text.embedder import Embedder
from shorttext_jax.text.encoder import Encoder
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.training.workspace import Workspace

_SCORES_PER_BLOCK, _MAX_BLOCK_ROWS = 1 << 21, 2048


@dataclasses.dataclass(frozen=True)
class Setting:
    """What no row's label enters: the graph, the ways of reading a text, the classes' names."""

    graph: KnownGraph
    ngrams: Ngrams
    embedder: Embedder
    node_words: sparse.csr_array
    knowledge: LabelKnowledge | None

    @classmethod
    def fit(
        cls, config: GRGCNPlusConfig, data: Dataset, workspace: Workspace, encoder: Encoder | None
    ) -> tuple[Self, Features]:
        """The setting, and the training rows' features."""
        graph = KnownGraph.of(data, config.item_neighbours)
        paths = [
            path or (name,)
            for name, path in zip(data.classes, data.paths or [()] * len(data.classes), strict=True)
        ]
        names, described = [path[-1] for path in paths], [" ".join(path[-2:]) for path in paths]
        corpus = data.query(data.rows(Split.TRAIN, Split.UNLABELLED)).texts
        corpus += described if config.label_sharing else []
        ngrams = Ngrams(**workspace.stage("ngrams", lambda: Ngrams.fit(corpus).parts()))
        embedder, spaces = Embedder.fit(config, data, workspace, encoder)
        setting = cls(graph, ngrams, embedder, ngrams.words(data.texts), None)
        if config.label_sharing:
            knowledge = LabelKnowledge(
                setting.read(names), setting.read(described), _parents(paths)
            )
            setting = dataclasses.replace(setting, knowledge=knowledge)
        return setting, Features(ngrams.transform(data.query(data.rows(Split.TRAIN)).texts), spaces)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        knowledge = ungroup("labels", parts)
        return cls(
            KnownGraph.from_parts(ungroup("graph", parts)),
            Ngrams(**ungroup("ngrams", parts)),
            Embedder.from_parts(parts),
            matrix_from_parts(ungroup("node_words", parts)),
            LabelKnowledge.from_parts(knowledge) if knowledge else None,
        )

    def parts(self) -> Parts:
        return {
            **group("graph", self.graph.parts()),
            **group("ngrams", self.ngrams.parts()),
            **self.embedder.parts(),
            **group("node_words", matrix_parts(self.node_words)),
            **group("labels", self.knowledge.parts() if self.knowledge else {}),
        }

    def read(self, texts: list[str]) -> Features:
        return Features(self.ngrams.transform(texts), self.embedder.embed(texts))

    def words_in(self, overlay: Overlay) -> Callable[[Nodes], sparse.csr_array]:
        """Looks up nodes' words, where the overlay's texts replace the known ones."""
        new_nodes = np.array(sorted(overlay.new_texts), np.int64)
        new_words = self.ngrams.words([overlay.new_texts[node] for node in new_nodes.tolist()])

        def words(nodes: Nodes) -> sparse.csr_array:
            new = np.isin(nodes, new_nodes)
            found = self.node_words[nodes[~new]], new_words[np.searchsorted(new_nodes, nodes[new])]
            return sparse.vstack(found, format="csr")[np.argsort(np.argsort(new, kind="stable"))]

        return words


class Hearing(NamedTuple):
    """The evidence on a block of rows, for every class."""

    text_priors: Scores
    text: list[Scores]
    graph_priors: Scores
    graph_promise: Scores
    graph: list[Scores]

    @property
    def priors(self) -> Scores:
        return self.text_priors + self.graph_priors

    def shortlist(self, size: int) -> Shortlist:
        promise = self.text_priors + SHARPNESS * self.graph_promise
        # A misleading text must not keep the neighbours' favourite from being heard.
        rows, favourites = np.arange(len(promise)), self.graph_promise.argmax(axis=1)
        promise[rows, favourites] += np.where(self.graph_promise[rows, favourites] > 0, np.inf, 0)
        return Shortlist.of(self.priors, promise, self.text + self.graph, size)

    def without_edges(self) -> "Hearing":
        nothing = np.zeros_like(self.text_priors)
        return Hearing(self.text_priors, self.text, nothing, nothing, [nothing] * len(self.graph))


@dataclasses.dataclass(frozen=True)
class Witnesses:
    experts: TextExperts
    voters: Voters

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        experts = TextExperts.from_parts(ungroup("experts", parts))
        return cls(experts, Voters.from_parts(ungroup("voters", parts)))

    def parts(self) -> Parts:
        return group("experts", self.experts.parts()) | group("voters", self.voters.parts())

    def hear(
        self,
        setting: Setting,
        overlay: Overlay,
        nodes: Nodes,
        features: Callable[[np.ndarray], Features],
    ) -> Iterator[Hearing]:
        """Block by block. `features` is asked for places in `nodes`."""
        neighbourhood = Neighbourhood(overlay, self.voters, setting.words_in(overlay))
        size = np.clip(_SCORES_PER_BLOCK // len(self.experts.class_sizes), 1, _MAX_BLOCK_ROWS)
        for block in blocks(np.arange(len(nodes)), size):
            text = self.experts.evidence(features(block), setting.knowledge)
            svm, knowledge = self.experts.svm, setting.knowledge
            promise, graph = neighbourhood.evidence(nodes[block], svm, knowledge)
            yield Hearing(*text, self.voters.trust * graph[0], promise, graph)

    def hear_query(self, setting: Setting, query: PlacedQuery) -> Iterator[Hearing]:
        def features(rows: np.ndarray) -> Features:
            return setting.read([query.texts[row] for row in rows])

        return self.hear(setting, query.overlay, query.overlay.nodes, features)


def _parents(paths: list[tuple[str, ...]]) -> sparse.csr_array:
    numbers: dict[tuple[str, ...], int] = {}
    columns = [numbers.setdefault(path[:-1], len(numbers)) for path in paths]
    has_parent = np.array([len(path) > 1 for path in paths], np.float32)
    return sparse.csr_array((has_parent, (np.arange(len(paths)), columns)))
