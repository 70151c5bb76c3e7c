"""What a row's neighbours say of each class. The row's own label never counts."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from gcn_jax.known_graph import Nodes, Overlay
from gcn_jax.plus.text_evidence import LabelKnowledge, Scores
from shorttext_jax.sparse_product import dense_product
from shorttext_jax.storage import Parts, group, matrix_from_parts, matrix_parts, ungroup
from shorttext_jax.training.linear import LinearModel

_MAX_NEIGHBOURS = 64  # whose words and own neighbours are read; all of them vote
_LEAST_LIKENESS = 0.05
_VOTE_LOGITS = 4.0


@dataclasses.dataclass(frozen=True)
class Voters:
    labels: sparse.csr_array  # nodes × classes; empty but for training rows
    compatibility: sparse.csr_array  # the share of a class's edges that reach each class
    trust: Float[np.ndarray, " classes"]  # the logit that a unanimous vote adds to the priors

    @classmethod
    def fit(cls, adjacency: sparse.csr_array, labels: sparse.csr_array) -> Self:
        labels = labels.astype(np.float32)
        between = sparse.csr_array(labels.T) @ adjacency @ labels
        compatibility, sizes = _scaled(between, _inverse(between.sum(axis=1))), labels.sum(axis=0)
        # Where every training text suffices, the ranker alone would never learn to heed votes.
        above_chance = np.maximum(compatibility.diagonal() - sizes / max(sizes.sum(), 1), 0)
        return cls(labels, compatibility, _VOTE_LOGITS * above_chance)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        labels, pairs = (matrix_from_parts(ungroup(n, parts)) for n in ("labels", "compatibility"))
        return cls(labels, pairs, parts.get("trust", np.zeros(labels.shape[1], np.float32)))

    def parts(self) -> Parts:
        labels = group("labels", matrix_parts(self.labels))
        return (
            labels
            | group("compatibility", matrix_parts(self.compatibility))
            | {"trust": self.trust}
        )


class Neighbourhood:
    """Reads evidence off an overlay. `words` gives nodes' TF-IDF words, at length 1."""

    def __init__(
        self, overlay: Overlay, voters: Voters, words: Callable[[Nodes], sparse.csr_array]
    ) -> None:
        self._overlay, self._words, self._compatibility = overlay, words, voters.compatibility
        labels = voters.labels
        starts = np.pad(labels.indptr, (0, overlay.size - labels.shape[0]), "edge")
        shape = overlay.size, labels.shape[1]
        self._labels = sparse.csr_array((labels.data, labels.indices, starts), shape)

    def evidence(
        self, nodes: Nodes, svm: LinearModel, knowledge: LabelKnowledge | None
    ) -> tuple[Scores, list[Scores]]:
        """A rough score to pick candidates by, and every kind of evidence, vote shares first.

        All are zero without edges.
        """
        edges = self._overlay.edges(nodes)
        votes = edges @ self._labels
        sparse_shares = _scaled(votes, _inverse(votes.sum(axis=1)))
        shares, counts = sparse_shares.toarray(), votes.toarray()

        near, neighbours = _strongest(edges)
        words = self._words(neighbours)
        two_hops = self._two_hops(nodes, near, neighbours)
        by_likeness = _by_likeness(near, self._words(nodes), words) @ self._labels[neighbours]
        their_words = _scaled(near, _inverse(near.sum(axis=1))) @ words
        their_words.resize((len(nodes), svm.weights.shape[0]))  # words are the first features

        degrees = np.diff(edges.indptr)[:, None]
        kinds = [
            shares,
            np.log1p(counts),
            two_hops,
            _scaled(by_likeness, _inverse(by_likeness.sum(axis=1))).toarray(),
            np.sqrt(by_likeness.toarray()),
            dense_product(sparse_shares, self._compatibility),
            dense_product(their_words, svm.weights),
            self._compatibility.diagonal() * (degrees > 0),
            np.broadcast_to(np.log1p(counts.sum(axis=1, keepdims=True)), shares.shape),
            np.broadcast_to(np.log1p(degrees), shares.shape),
        ]
        if knowledge:
            kinds.append(knowledge.among_siblings(shares))
        return 0.5 * shares + 0.1 * (counts > 0) + 0.3 * two_hops, kinds

    def _two_hops(self, nodes: Nodes, near: sparse.csr_array, neighbours: Nodes) -> Scores:
        """The mean of the neighbours' vote shares, with the row's own vote taken out of each."""
        votes = self._overlay.edges(neighbours).astype(np.float64) @ self._labels
        own, entries = self._labels[nodes], near.astype(np.float64).tocoo()
        totals = votes.sum(axis=1)[entries.col]
        others = totals - entries.data * own.sum(axis=1)[entries.row]
        reach = near.astype(np.float64)
        reach.data = entries.data * _inverse(others * (others > 1e-9 * totals))
        returning = np.bincount(entries.row, reach.data * entries.data, len(nodes))
        shares = dense_product(reach, votes) - _scaled(own, returning).toarray()
        return (shares * _inverse(near.sum(axis=1))[:, None]).astype(np.float32)


def _strongest(edges: sparse.csr_array) -> tuple[sparse.csr_array, Nodes]:
    """Each row's heaviest edges, as a matrix over the nodes that they reach, and those nodes."""
    entries = edges.tocoo()
    # Ties fall to a hash, because files are often sorted by class.
    ties = entries.col.astype(np.uint32) * np.uint32(0x9E3779B1)
    order = np.lexsort((ties, -entries.data, entries.row))
    kept = order[np.arange(len(order)) - edges.indptr[entries.row] < _MAX_NEIGHBOURS]
    neighbours, columns = np.unique(entries.col[kept], return_inverse=True)
    shape = edges.shape[0], len(neighbours)
    return sparse.csr_array((entries.data[kept], (entries.row[kept], columns)), shape), neighbours


def _by_likeness(
    near: sparse.csr_array, own: sparse.csr_array, theirs: sparse.csr_array
) -> sparse.csr_array:
    """The edges, with those between like texts made heavier."""
    entries, weighted = near.tocoo(), near.copy()
    cosines = own[entries.row].multiply(theirs[entries.col]).sum(axis=1)
    weighted.data = entries.data * (cosines + _LEAST_LIKENESS) ** 2
    return weighted


def _scaled(matrix: sparse.csr_array, factors: Float[np.ndarray, " rows"]) -> sparse.csr_array:
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
