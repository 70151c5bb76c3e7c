"""The graph that a model was trained on, and new rows laid over it."""

import dataclasses
import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int
from scipy import sparse

from gcn_jax.input_graph import interaction_graph
from shorttext_jax.data.cells import WHOLE
from shorttext_jax.data.dataset import Cells, Dataset, Links, LinkTables, Query, Split
from shorttext_jax.data.links import renumbered, resolve_links
from shorttext_jax.util.errors import InputError, warn

Nodes = Int[np.ndarray, " _nodes"]


@dataclasses.dataclass(frozen=True)
class KnownGraph:
    """Holds the rows, edges and training labels of the graph that a model was trained on."""

    ids: list[str]
    texts: list[str]
    adjacency: sparse.csr_array
    interactions: sparse.csr_array  # Through these, a new row can be joined to old ones by an item.
    items: list[str]
    labels: sparse.csr_array  # Only training rows have labels here.
    trained: Bool[np.ndarray, " nodes"]  # Marks the training rows, some of which may have no label.
    paths: list[str]  # each class's steps, joined by ">"
    columns: Cells = dataclasses.field(default_factory=dict)
    partial_labels: list[str] | None = None  # each node's known steps, joined by ">"

    @classmethod
    def of(cls, data: Dataset, item_neighbours: int) -> "KnownGraph":
        rows = len(data.texts)
        links = data.links or Links(_empty(rows, rows), _empty(rows, 0), [])
        adjacency = links.edges
        if links.interactions.nnz:
            adjacency = adjacency + interaction_graph(links.interactions, item_neighbours)
        if not adjacency.nnz:
            warn("No two rows are joined, so the model learns from each row's own text alone.")
        training = sparse.diags_array(data.split == Split.TRAIN, dtype=bool)
        return cls(
            data.ids or [""] * rows,
            data.texts,
            adjacency,
            links.interactions,
            links.items,
            sparse.csr_array(training @ data.labels),
            data.split == Split.TRAIN,
            [">".join(path) for path in data.paths or ()],
            data.columns,
            [">".join(path) for path in data.partial_labels or ()] or None,
        )

    def given_edges(self, item_neighbours: int) -> sparse.csr_array:
        """Returns the adjacency without the edges that came from interactions."""
        if not self.interactions.nnz:
            return self.adjacency
        edges = self.adjacency - interaction_graph(self.interactions, item_neighbours)
        return sparse.csr_array(edges.multiply(edges > 0))

    @functools.cached_property
    def node_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.ids) if name}

    @functools.cached_property
    def item_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.items)}

    @functools.cached_property
    def degrees(self) -> Float[np.ndarray, " nodes"]:
        return self.adjacency.sum(axis=1, dtype=np.float64)


class Overlay:
    """Adds a query's rows and links to a known graph, without changing that graph."""

    def __init__(self, known: KnownGraph, query: Query, item_neighbours: int) -> None:
        self._known = known
        self.warnings: list[str] = []  # about links that were left out
        self._new_numbers: dict[str, int] = {}
        self.size = len(known.ids)
        self.new_texts: dict[int, str] = {}  # of new nodes, and of old ones whose text changed
        self.nodes = np.fromiter(self._place(query), np.int64)  # one for each row of the query
        self._added = _empty(self.size, self.size)
        if query.links is not None:
            self._added = self._link(query.links, item_neighbours)

    def edges(self, nodes: Nodes) -> sparse.csr_array:
        """Returns these nodes' rows of the adjacency. A repeated edge keeps its larger weight."""
        return self._old_edges(nodes).maximum(self._added[nodes])

    def text(self, node: int) -> str:
        return self.new_texts[node] if node in self.new_texts else self._known.texts[node]

    def rows(self, nodes: list[int]) -> Query:
        new_ids = {node: name for name, node in self._new_numbers.items()}
        ids = [new_ids[node] if node in new_ids else self._known.ids[node] for node in nodes]
        return Query(list(map(self.text, nodes)), ids)

    def degrees(self, nodes: Nodes) -> Float[np.ndarray, " nodes"]:
        degrees = np.zeros(len(nodes))
        old = nodes < len(self._known.ids)
        degrees[old] = self._known.degrees[nodes[old]]
        changed = np.diff(self._added.indptr)[nodes] > 0
        degrees[changed] = self.edges(nodes[changed]).sum(axis=1, dtype=np.float64)
        return degrees

    def _place(self, query: Query) -> Iterator[int]:
        given: dict[str, str] = {}
        for name, text in zip(query.ids or [""] * len(query.texts), query.texts, strict=True):
            if name and given.setdefault(name, text) != text:
                raise InputError(
                    f"Id {name!r} comes with two different texts, and a node has only one. "
                    "Give each text its own id."
                )
            node = self._number(name)
            if node is None:
                node, self.size = self.size, self.size + 1
                if name:
                    self._new_numbers[name] = node
            if node >= len(self._known.texts) or text != self._known.texts[node]:
                self.new_texts[node] = text
            yield node

    def _number(self, name: str) -> int | None:
        return self._known.node_numbers.get(name, self._new_numbers.get(name))

    def _old_edges(self, nodes: Nodes) -> sparse.csr_array:
        old = nodes < len(self._known.ids)
        rows = self._known.adjacency[nodes[old]]
        starts = rows.indptr[np.concatenate([[0], np.cumsum(old)])]
        return sparse.csr_array((rows.data, rows.indices, starts), (len(nodes), self.size))

    def _link(self, tables: LinkTables, item_neighbours: int) -> sparse.csr_array:
        if not (self._known.node_numbers or self._new_numbers):
            raise InputError("Edges and interactions join ids, and these rows have none.")
        names = sorted(name for name in _mentioned(tables) if self._number(name) is not None)
        links, self.warnings = resolve_links(tables, names)
        nodes = np.array([self._number(name) for name in names], np.int64)
        edges = renumbered(links.edges, nodes, nodes, (self.size, self.size))
        if not links.interactions.nnz:
            return edges
        return edges + self._through_items(links, nodes, item_neighbours)

    def _through_items(self, links: Links, nodes: Nodes, neighbours: int) -> sparse.csr_array:
        """Returns the edges through shared items, for the rows that have new interactions."""
        known_items = self._known.item_numbers
        fresh = iter(range(len(known_items), len(known_items) + len(links.items)))
        items = np.array([known_items.get(item, next(fresh)) for item in links.items])
        shape = (self.size, len(known_items) + len(links.items))
        old = self._known.interactions.copy()
        old.resize(shape)
        log = old.maximum(renumbered(links.interactions, nodes, items, shape))
        changed = (log != old).sum(axis=1) > 0
        entries = log.tocoo()
        relevant = np.isin(entries.col, entries.col[changed[entries.row]])
        joined = interaction_graph(_select(entries, relevant), neighbours).tocoo()
        return _select(joined, changed[joined.row] | changed[joined.col])


def _mentioned(tables: LinkTables) -> set[str]:
    columns = [] if tables.edges is None else [tables.edges["source"], tables.edges["target"]]
    columns += [] if tables.interactions is None else [tables.interactions["id"]]
    names = {name for column in columns for name in pc.unique(column).to_pylist()}
    whole = {re.sub(WHOLE, r"\1", name) for name in names}  # as `resolve_links` matches them
    return names | whole | {f"{name}.0" for name in whole}


def _empty(rows: int, columns: int) -> sparse.csr_array:
    return sparse.csr_array((rows, columns), dtype=np.float32)


def _select(entries: sparse.coo_array, keep: np.ndarray) -> sparse.csr_array:
    places = entries.row[keep], entries.col[keep]
    return sparse.csr_array((entries.data[keep], places), entries.shape)
