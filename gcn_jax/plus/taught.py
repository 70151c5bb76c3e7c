"""PACS+'s teacher on a graph: labels spread along its edges, and unlabelled neighbours vote."""

import dataclasses
from typing import ClassVar, cast

from scipy import sparse

from gcn_jax.graph_scorer import PlacedQuery
from pacs_jax.plus.taught import Taught
from shorttext_jax.experts.expert import Evidence, Fold
from shorttext_jax.experts.rows import Rows


@dataclasses.dataclass(frozen=True)
class GraphTaught(Taught):
    weights: ClassVar[dict[str, float]] = Taught.weights | {"votes": 6.0}

    @staticmethod
    def adjacency(fold: Fold) -> sparse.csr_array:
        return fold.extras["graph"].adjacency

    def score(self, rows: Rows) -> Evidence:
        assert self.beliefs is not None
        overlay = cast(PlacedQuery, rows.query).overlay
        votes = (overlay.edges(overlay.nodes)[:, : self.beliefs.shape[0]] @ self.beliefs).toarray()
        # One more in the divisor, so that a lone neighbour counts for less than several.
        return super().score(rows) | {"votes": votes / (votes.sum(axis=1, keepdims=True) + 1)}
