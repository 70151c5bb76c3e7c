"""Fits a stack's `EmptyClasses`, on the folds that hide whole classes."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.class_gaps import awaiting_rows
from shorttext_jax.experts.classes import ClassSizes
from shorttext_jax.experts.columns import Columns
from shorttext_jax.experts.empty_classes import EmptyClasses, Trial
from shorttext_jax.experts.expert import Fold, Scores
from shorttext_jax.experts.folds import RowNumbers
from shorttext_jax.experts.plan import empty_class_rows
from shorttext_jax.experts.stack import Stack


def with_empty_classes(
    stack: Stack, data: Dataset, stacks: Mapping[Fold, Stack]
) -> tuple[Stack, tuple[RowNumbers, Scores] | None]:
    """Returns the stack with its `EmptyClasses`, and the hidden classes' rows with their logits."""
    if not stacks:
        return stack, None
    sizes, trials, scored = data.labels.sum(axis=0), [], []
    for fold, of_fold in stacks.items():
        learnt = fold.data.labels[fold.training].sum(axis=0)
        most = fold.plan.most_held_rows // len(stacks)
        rows = np.sort(np.random.default_rng(0).permutation(fold.unseen)[:most])
        blocks, truth = list(of_fold.evidence(data.query(rows))), data.labels[rows]
        evidence = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        # A hidden class has all its rows here, and counts as the same part of a small class would.
        hidden = (learnt == 0) & (sizes > 0)
        part = 1 - learnt.sum() / max(sizes[~hidden].sum(), 1)
        weights = np.where(hidden, part * empty_class_rows(data) / np.maximum(sizes, 1), 1)
        trials.append(Trial(stack.logits(evidence), evidence, hidden, truth, truth @ weights))
        scored.append(rows)
    signals = [
        f"{name}/{signal}"
        for name, expert in stack.experts.items()
        for signal in expert.weights
        if name not in (Columns.name, ClassSizes.name) and f"{name}/{signal}" in trials[0].evidence
    ]
    signals = [signal for signal in signals if signal not in stack.config.left_out]
    fitted = EmptyClasses.fit(awaiting_rows(data), signals, trials)

    stand_ins = []
    for trial, rows in zip(trials, scored, strict=True):
        with_hidden = dataclasses.replace(fitted, is_empty=fitted.is_empty | trial.hidden)
        logits = dataclasses.replace(stack, empty_classes=with_hidden).finished(*trial[:2])
        is_hidden = trial.truth @ trial.hidden
        stand_ins.append((rows[is_hidden], logits[is_hidden]))
    rows, logits = map(np.concatenate, zip(*stand_ins, strict=True))
    return dataclasses.replace(stack, empty_classes=fitted), (rows, logits)
