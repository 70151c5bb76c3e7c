"""Fitting GR-GCN+: the shared stack, whose weights a ranker then corrects."""

import dataclasses
from typing import Any

from gcn_jax.plus.ranker_training import fit_ranker
from gcn_jax.plus.votes import Votes
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts import weighing
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fitting import fit_stack
from shorttext_jax.experts.ngram_svm import NgramSVM
from shorttext_jax.training.scorer import Earlier, Fitted
from shorttext_jax.training.workspace import Workspace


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
    ranker = fit_ranker(stack.config, blend, training, validation, data.multi_label, fold.workspace)
    logits = ranker.logits(blend, validation.evidence, stack.config.candidates)
    stack = dataclasses.replace(stack, blend=blend, ranker=ranker)
    return weighing.Weighed(stack, validation.rows, logits)
