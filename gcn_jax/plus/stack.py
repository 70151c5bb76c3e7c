"""GR-GCN+: the shared experts and the neighbours' votes, with a ranker over their weighted sum."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from gcn_jax.graph_scorer import KnownGraphScorer
from gcn_jax.known_graph import KnownGraph
from gcn_jax.plus.candidates import EDGE_SIGNALS, SHARPNESS, ranked_logits
from gcn_jax.plus.taught import GraphTaught
from gcn_jax.plus.votes import Votes
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.expert import Evidence, Scores
from shorttext_jax.experts.stack import Stack

# A ranker sees one class at a time, so it is also told how far these are behind the row's best.
_COMPARED_WITH_THE_BEST = "/margin", "/cosine"


@dataclasses.dataclass(frozen=True)
class GRGCNPlus(KnownGraphScorer, Stack):
    expert_classes = (*Stack.expert_classes, Votes, GraphTaught)
    edge_signals = EDGE_SIGNALS

    graph: KnownGraph

    @classmethod
    def extras(cls, config: Any, data: Dataset) -> dict[str, Any]:
        learnt = data.with_training(data.rows(*data.learnt_parts))
        return {"graph": KnownGraph.of(learnt, config.item_neighbours)}

    def logits(self, evidence: Evidence) -> Scores:
        if self.ranker is None:
            return super().logits(evidence)
        return ranked_logits(
            self.ranker, self.blend, self.for_ranker(evidence), self.config.candidates
        )

    def for_ranker(self, evidence: Evidence) -> Evidence:
        """Returns the evidence with the signals that only a ranker reads, which follow from it."""
        experts: Any = self.experts
        more = {
            f"{signal.partition('/')[0]}/behind": scores - scores.max(axis=1, keepdims=True)
            for signal, scores in evidence.items()
            if signal.endswith(_COMPARED_WITH_THE_BEST)
        }
        if "sizes" in experts:
            counts = np.log1p(experts["sizes"].sizes, dtype=np.float32)
            more["sizes/log_count"] = np.broadcast_to(counts, next(iter(evidence.values())).shape)
        if "ngrams/margin" not in evidence:
            return evidence | more
        more["ngrams/belief"] = special.softmax(SHARPNESS * evidence["ngrams/margin"], axis=1)
        if (parents := experts["ngrams"].parents) is not None:
            # This is the graph of labels: each class hears the total share of its siblings.
            for name, shares in (
                ("ngrams", more["ngrams/belief"]),
                ("votes", evidence["votes/share"]),
            ):
                more[f"{name}/siblings"] = shares @ parents @ parents.T - shares * parents.sum(
                    axis=1
                )
        return evidence | more
