"""What both graph models do with their graph, apart from scoring."""

import copy
import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool

from gcn_jax.known_graph import KnownGraph, Overlay
from shorttext_jax.data.dataset import Dataset, Links, Query, Split
from shorttext_jax.data.links import as_incidental
from shorttext_jax.training.scorer import GraphScorer
from shorttext_jax.util.errors import warn


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlacedQuery(Query):
    """Holds a query together with the places of its rows in the graph."""

    overlay: Overlay

    def take(self, rows: np.ndarray) -> "PlacedQuery":
        """Returns a query of these rows. The other rows stay in the graph as neighbours."""
        taken, overlay = super().take(rows), copy.copy(self.overlay)
        overlay.nodes = overlay.nodes[rows]
        return PlacedQuery(taken.texts, taken.ids, taken.links, taken.columns, overlay=overlay)


class KnownGraphScorer(GraphScorer):
    config: Any
    graph: KnownGraph

    def placed(self, query: Query, *, quiet: bool = False) -> PlacedQuery:
        if isinstance(query, PlacedQuery):
            return query
        if quiet and query.links is not None:
            query = dataclasses.replace(query, links=as_incidental(query.links))
        overlay = Overlay(self.graph, query, self.config.item_neighbours)
        if not quiet:
            warn(*overlay.warnings)
        return PlacedQuery(query.texts, query.ids, query.links, query.columns, overlay=overlay)

    def connected(self, query: Query) -> Bool[np.ndarray, " rows"]:
        overlay = self.placed(query).overlay
        return overlay.degrees(overlay.nodes) > 0

    def readable(self, query: Query) -> Bool[np.ndarray, " rows"]:
        found = super().readable(query)
        return found if found.all() else found | self.connected(query)

    def warm_up(self, rows: int, edges: int) -> None:
        """Has nothing to compile, unless a subclass does."""

    def changes_graph(self, query: Query) -> bool:
        return any(node < len(self.graph.ids) for node in self.placed(query).overlay.new_texts)

    def neighbours(self, query: Query, count: int) -> Query:
        overlay = self.placed(query).overlay
        edges = overlay.edges(overlay.nodes)
        return overlay.rows(edges.indices[np.argsort(-edges.data, kind="stable")[:count]].tolist())

    def training_rows(self, classes: list[str], multi_label: bool) -> Dataset:
        graph = self.graph
        return Dataset(
            texts=graph.texts,
            labels=graph.labels,
            classes=classes,
            unseen_classes=[],
            split=np.where(graph.trained, Split.TRAIN, Split.UNLABELLED).astype(np.int8),
            multi_label=multi_label,
            ids=graph.ids,
            columns=graph.columns,
            partial_labels=[_steps(path) for path in graph.partial_labels or ()] or None,
            paths=list(map(_steps, graph.paths)),
            links=Links(
                graph.given_edges(self.config.item_neighbours), graph.interactions, graph.items
            ),
        )


def _steps(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split(">")))
