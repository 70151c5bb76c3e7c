"""GR-GCN+: the shared experts and the neighbours' votes, with a ranker over their blend."""

import dataclasses
from typing import Any

from gcn_jax.graph_scorer import GraphScorer
from gcn_jax.known_graph import KnownGraph
from gcn_jax.plus.ranker import BY_EDGES, Ranker
from gcn_jax.plus.taught import GraphTaught
from gcn_jax.plus.votes import Votes
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.expert import Evidence, Scores
from shorttext_jax.experts.folds import RowNumbers
from shorttext_jax.experts.stack import Cases, Stack
from shorttext_jax.training.workspace import Workspace

_FEWEST_VALIDATION_CASES = 200  # with fewer, the blend's out-of-fold rows calibrate far better


@dataclasses.dataclass(frozen=True)
class GRGCNPlus(GraphScorer, Stack):
    expert_classes = (*Stack.expert_classes, Votes, GraphTaught)
    training_cases = 4000
    keeps_rows = True
    by_edges = BY_EDGES

    graph: KnownGraph
    ranker: Ranker | None = None

    @classmethod
    def own_fields(cls, config: Any, data: Dataset) -> dict[str, Any]:
        learnt = data.with_training(data.rows(*data.learnt_parts))
        return {"graph": KnownGraph.of(learnt, config.item_neighbours)}

    @classmethod
    def combine(
        cls, config: Any, data: Dataset, workspace: Workspace, prior: Blend, cases: Cases
    ) -> tuple[dict[str, Any], RowNumbers, Scores]:
        """The ranker learns from training rows, and validation rows stop it and are scored."""
        held_out = data.split[cases.rows] == Split.VALIDATION
        if held_out.all() or held_out.sum() < _FEWEST_VALIDATION_CASES:
            return super().combine(config, data, workspace, prior, cases)
        training, validation = cases.take(~held_out), cases.take(held_out)
        blend = training.weigh(prior, data)
        ranker = Ranker.fit(config, blend, training, validation, data.multi_label, workspace)
        logits = ranker.logits(config, blend, validation.evidence)
        return {"blend": blend, "ranker": ranker}, validation.rows, logits

    def logits(self, evidence: Evidence) -> Scores:
        if self.ranker is None:
            return super().logits(evidence)
        return self.ranker.logits(self.config, self.blend, evidence)
