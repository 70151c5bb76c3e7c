"""What a row's neighbours say of each class: their labels, over one and two hops, and words."""

import dataclasses
from typing import ClassVar, Self, cast

import numpy as np
from jaxtyping import Float
from scipy import sparse

from gcn_jax.graph_scorer import PlacedQuery
from gcn_jax.known_graph import Nodes, Overlay
from shorttext_jax.data.links import renumbered
from shorttext_jax.experts.expert import Evidence, Expert, Fold, Found, Scores
from shorttext_jax.experts.ngram_svm import NgramSVM
from shorttext_jax.experts.rows import Rows
from shorttext_jax.util.sparse_product import dense_product
from shorttext_jax.util.sparse_rows import scaled_rows

_MAX_NEIGHBOURS = 64  # All neighbours vote, but only these have their words and edges read.
_LEAST_LIKENESS = 0.05
_VOTE_LOGITS = 4.0


@dataclasses.dataclass(frozen=True)
class Votes(Expert):
    """All of its evidence is zero for a row without edges."""

    name: ClassVar[str] = "votes"
    weights: ClassVar[dict[str, float]] = {
        "trusted": 1.0,
        "by_likeness": 0.5,
        "two_hops": 1.0,
        "their_words": 0.5,
    }
    reads_word_vectors: ClassVar[bool] = False

    labels: sparse.csr_array  # nodes × classes; empty but for training rows
    compatibility: sparse.csr_array  # the share of a class's edges that reach each class
    trust: Float[np.ndarray, " classes"]  # the logit that a unanimous vote is worth

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        nodes, labels = fold.training, fold.data.labels
        of_training = renumbered(labels[nodes], nodes, np.arange(labels.shape[1]), labels.shape)
        return cls.on(fold.extras["graph"].adjacency, of_training)

    @classmethod
    def on(cls, adjacency: sparse.csr_array, labels: sparse.csr_array) -> Self:
        labels = labels.astype(np.float32)
        between = sparse.csr_array(labels.T) @ adjacency @ labels
        compatibility, sizes = (
            scaled_rows(between, _inverse(between.sum(axis=1))),
            labels.sum(axis=0),
        )
        # Where every training text suffices, the fitted weights alone would never heed votes.
        above_chance = np.maximum(compatibility.diagonal() - sizes / max(sizes.sum(), 1), 0)
        return cls(labels, compatibility, _VOTE_LOGITS * above_chance)

    def search(self, rows: Rows) -> Found:
        overlay = cast(PlacedQuery, rows.query).overlay
        return {"neighbours": overlay.edges(overlay.nodes)[:, : self.labels.shape[0]] @ self.labels}

    def score(self, rows: Rows) -> Evidence:
        overlay = cast(PlacedQuery, rows.query).overlay
        nodes, labels = overlay.nodes, self.labels
        starts = np.pad(labels.indptr, (0, overlay.size - labels.shape[0]), "edge")
        labels = sparse.csr_array(
            (labels.data, labels.indices, starts), (overlay.size, labels.shape[1])
        )
        edges = overlay.edges(nodes)
        votes = edges @ labels
        sparse_shares = scaled_rows(votes, _inverse(votes.sum(axis=1)))
        shares, counts = sparse_shares.toarray(), votes.toarray()

        near, neighbours = _strongest(edges)
        words = rows.features.ngrams.words(list(map(overlay.text, neighbours.tolist())))
        two_hops = _two_hops(overlay, labels, nodes, near, neighbours)
        by_likeness = (
            _by_likeness(near, rows.features.ngrams.words(rows.texts), words) @ labels[neighbours]
        )
        by_words = {}
        if ngrams := rows.experts.get(NgramSVM.name):
            their_words = scaled_rows(near, _inverse(near.sum(axis=1))) @ words
            # Single words are the first of the SVM's features.
            their_words.resize((len(nodes), ngrams.svm.weights.shape[0]))
            by_words["their_words"] = dense_product(their_words, ngrams.svm.weights)

        degrees = np.diff(edges.indptr)[:, None]
        return {
            "share": shares,
            "log_count": np.log1p(counts),
            "two_hops": two_hops,
            "by_likeness": scaled_rows(by_likeness, _inverse(by_likeness.sum(axis=1))).toarray(),
            "likeness": np.sqrt(by_likeness.toarray()),
            "compatible": dense_product(sparse_shares, self.compatibility),
            "homophily": self.compatibility.diagonal() * (degrees > 0),
            "log_voters": np.broadcast_to(
                np.log1p(counts.sum(axis=1, keepdims=True)), shares.shape
            ),
            "log_degree": np.broadcast_to(np.log1p(degrees, dtype=np.float32), shares.shape),
            "trusted": self.trust * shares,
            **by_words,
        }


def _two_hops(
    overlay: Overlay,
    labels: sparse.csr_array,
    nodes: Nodes,
    near: sparse.csr_array,
    neighbours: Nodes,
) -> Scores:
    """Returns the mean of the neighbours' vote shares, with the row's vote taken out of each."""
    votes = overlay.edges(neighbours).astype(np.float64) @ labels
    given, entries = labels[nodes], near.astype(np.float64).tocoo()
    totals = votes.sum(axis=1)[entries.col]
    others = totals - entries.data * given.sum(axis=1)[entries.row]
    reach = near.astype(np.float64)
    reach.data = entries.data * _inverse(others * (others > 1e-9 * totals))
    returning = np.bincount(entries.row, reach.data * entries.data, len(nodes))
    shares = dense_product(reach, votes) - scaled_rows(given, returning).toarray()
    return (shares * _inverse(near.sum(axis=1))[:, None]).astype(np.float32)


def _strongest(edges: sparse.csr_array) -> tuple[sparse.csr_array, Nodes]:
    """Returns each row's heaviest edges, as a matrix over the nodes they reach, and the nodes."""
    entries = edges.tocoo()
    # Ties fall to a hash, because files are often sorted by class.
    ties = entries.col.astype(np.uint32) * np.uint32(0x9E3779B1)
    order = np.lexsort((ties, -entries.data, entries.row))
    kept = order[np.arange(len(order)) - edges.indptr[entries.row] < _MAX_NEIGHBOURS]
    neighbours, columns = np.unique(entries.col[kept], return_inverse=True)
    shape = edges.shape[0], len(neighbours)
    return sparse.csr_array((entries.data[kept], (entries.row[kept], columns)), shape), neighbours


def _by_likeness(
    near: sparse.csr_array, words: sparse.csr_array, theirs: sparse.csr_array
) -> sparse.csr_array:
    """Returns the edges, with those between like texts made heavier."""
    entries, weighted = near.tocoo(), near.copy()
    cosines = words[entries.row].multiply(theirs[entries.col]).sum(axis=1)
    weighted.data = entries.data * (cosines + _LEAST_LIKENESS) ** 2
    return weighted


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
