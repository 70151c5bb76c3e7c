"""What the ranker learns from: evidence on rows whose labels no witness has seen."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from gcn_jax.known_graph import Overlay
from gcn_jax.plus.config import GRGCNPlusConfig
from gcn_jax.plus.graph_evidence import Voters
from gcn_jax.plus.text_evidence import Features, TextExperts
from gcn_jax.plus.witnesses import Setting, Witnesses
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.repeats import text_groups
from shorttext_jax.storage import Parts
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.workspace import Workspace

_FOLDS = 5
_ENOUGH_CASES, _MAX_FOLD_ROWS = 6000, 20_000


@dataclasses.dataclass(frozen=True)
class TrainingRows:
    """Below, a place is a position among the training rows."""

    config: GRGCNPlusConfig
    data: Dataset
    setting: Setting
    features: Features

    @functools.cached_property
    def nodes(self) -> np.ndarray:
        return self.data.rows(Split.TRAIN)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return Targets(self.data, self.config.class_weight).weights[self.nodes]

    def witnesses(self, places: np.ndarray) -> Witnesses:
        """Fitted on the labels at these places, and on no other."""
        config, nodes = self.config, self.nodes[places]
        experts = TextExperts.fit(
            self.features,
            places,
            self.data.labels[nodes],
            self.weights[places],
            self.setting.knowledge,
            config.svm_cost,
            config.seed,
        )
        visible = np.zeros(len(self.data.texts), bool)
        visible[nodes] = True
        labels = sparse.csr_array(sparse.diags_array(visible, dtype=bool) @ self.data.labels)
        return Witnesses(experts, Voters.fit(self.setting.graph.adjacency, labels))

    def cases(self, workspace: Workspace) -> Parts:
        """Folds are drawn without a look at the labels, and only as many are used as it takes."""
        order = np.random.default_rng(self.config.seed).permutation(len(self.nodes))
        # Equal texts share a fold, or each would give the other's label away.
        groups = text_groups(self.data.text_keys(Split.TRAIN)[order])
        groups = groups if groups.any() else np.arange(len(order))
        sizes = np.bincount(groups)
        starts = (np.cumsum(sizes) - sizes)[groups]
        size = min(-(-len(order) // _FOLDS), _MAX_FOLD_ROWS, starts.max())
        wanted = np.unique(starts[starts < _ENOUGH_CASES] // size)
        folds = [
            workspace.stage(
                f"fold_{number}_of_{len(wanted)}",
                functools.partial(self._fold, np.sort(order[starts // size == fold])),
            )
            for number, fold in enumerate(wanted, 1)
        ]
        return _joined(folds)

    def _fold(self, held_out: np.ndarray) -> Parts:
        witnesses = self.witnesses(np.setdiff1d(np.arange(len(self.nodes)), held_out))
        nodes = self.nodes[held_out]
        overlay = Overlay(self.setting.graph, Query([]), self.config.item_neighbours)
        found, start = [], 0
        for hearing in witnesses.hear(
            self.setting, overlay, nodes, lambda block: self.features.take(held_out[block])
        ):
            labels = self.data.labels[nodes[start : start + len(hearing.priors)]]
            start += len(hearing.priors)
            views = [
                view.shortlist(self.config.candidates)
                for view in (hearing, hearing.without_edges())
            ]
            found.append(
                {
                    "evidence": np.stack([view.evidence for view in views], axis=1),
                    "priors": np.stack([view.priors for view in views], axis=1),
                    "truth": np.stack([view.truth(labels) for view in views], axis=1),
                }
            )
        # A row that took its whole class with it would teach that the emptiest class is right.
        labels = self.data.labels[nodes]
        findable = (labels @ witnesses.experts.class_sizes > 0) | (labels.sum(axis=1) == 0)
        return _joined(found) | {"node": nodes, "weight": self.weights[held_out] * findable}


def _joined(pieces: list[Parts]) -> Parts:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
