"""Fitting GR-GCN+: the shared stack, whose weights a ranker then corrects."""

import dataclasses
from typing import Any

import numpy as np

from gcn_jax.plus.candidates import EDGE_SIGNALS, make_shortlist, ranked_logits
from gcn_jax.plus.votes import Votes
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.evaluation.metrics import Metrics, validate
from shorttext_jax.experts import weighing
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fitting import fit_stack
from shorttext_jax.experts.ngram_svm import NgramSVM
from shorttext_jax.experts.ranker import Ranker
from shorttext_jax.experts.ranker_training import Lessons, fit_ranker
from shorttext_jax.training.scorer import Earlier, Fitted
from shorttext_jax.training.workspace import Workspace

_SUMS_ONLY = "sizes/offset", "sizes/log_share"


def fit_graph_stack(
    config: PlusConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None = None
) -> Fitted:
    """`earlier` is not read, since a graph model holds its rows and `data` has them already."""
    return fit_stack(config, data, workspace, weigh=_weigh_and_rank)


def _weigh_and_rank(
    stack: Any, fold: Fold, data: Dataset, scored: weighing.OutOfFold
) -> weighing.Weighed:
    """The weights and the ranker learn from training rows, and validation rows stop the ranker."""
    is_validation = data.split[scored.rows] == Split.VALIDATION
    if not fold.plan.ranker or is_validation.all() or not is_validation.any():
        # Votes read the neighbours' words through the SVM, and tell which rows have edges.
        return weighing.weigh(stack, fold, data, scored, keep=(Votes.name, NgramSVM.name))
    signals = stack.for_ranker(scored.evidence).items()
    scored = scored._replace(evidence={k: v for k, v in signals if k not in fold.config.left_out})
    training, validation = scored.take(~is_validation), scored.take(is_validation)
    blend = training.fit(stack, data)
    ranker = _fit_ranker(fold, blend, training, validation)
    logits = ranked_logits(ranker, blend, validation.evidence, stack.config.candidates)
    stack = dataclasses.replace(stack, blend=blend, ranker=ranker)
    return weighing.Weighed(stack, validation.rows, logits)


def _fit_ranker(
    fold: Fold, blend: Blend, training: weighing.OutOfFold, validation: weighing.OutOfFold
) -> Ranker:
    """Trains a ranker. It sees each training row with its edges or, now and then, without."""
    config: Any = fold.config
    evidence, multi_label = training.evidence, fold.data.multi_label
    kinds = [kind for kind in evidence if kind not in _SUMS_ONLY]
    nothing = np.zeros(training.truth.shape, np.float32)
    alone = evidence | {kind: nothing for kind in evidence if kind.startswith(EDGE_SIGNALS)}
    *views, checked = (
        make_shortlist(blend, view, kinds, config.candidates)
        for view in (evidence, alone, validation.evidence)
    )
    unranked = blend.logits(validation.evidence)

    def measure(ranker: Ranker) -> Metrics:
        logits = checked.spread(ranker.rank(checked), unranked)
        return validate([logits], validation.truth, multi_label)

    lessons = Lessons(kinds, views, training.truth, training.weights, multi_label)
    return fit_ranker("ranker", config, lessons, fold.workspace, measure)
