"""Fitting what orders a shortlist: the weights and, given enough rows, the ranker after them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.evaluation.listed import Logits, joined
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.ranker_training import Lessons, fit_ranker
from shorttext_jax.experts.stack import CANDIDATES, Stack
from shorttext_jax.experts.weighing import OutOfFold, Weighed
from shorttext_jax.util.blocks import blocks

_BLOCK_ROWS = 512  # The ranker has a hidden layer for each candidate of each row.
_CORRECTION_PENALTY = 50.0  # It is higher than a graph's, since no validation rows stop the ranker.


class _Settings(NamedTuple):
    """How a shortlist's ranker trains. A text model's flags of these names are its networks'."""

    seed: int
    edge_dropout: float
    hidden_size: int = 48
    epochs: int = 4
    patience: int = 4
    learning_rate: float = 1e-2
    dropout: float = 0.0


def weigh_and_rank(stack: Stack, fold: Fold, data: Dataset, scored: OutOfFold) -> Weighed:
    """Fits on all the rows, and scores each half of them by a fit on the other half."""
    if not len(scored.rows):
        return Weighed(stack, scored.rows, np.zeros((0, stack.class_count), np.float32))

    def fitted(name: str, rows: OutOfFold) -> Stack:
        weighed = dataclasses.replace(stack, blend=rows.fit(stack, data))
        has_ranker = fold.plan.ranker and rows.weights.any()
        return _with_ranker(name, weighed, fold, rows) if has_ranker else weighed

    def answered(weighed: Stack, rows: np.ndarray) -> list[Logits]:
        return [weighed.answer(scored.take(block).evidence) for block in blocks(rows, _BLOCK_ROWS)]

    odd = scored.halves(data)
    halves = [np.flatnonzero(half) for half in (odd, ~odd)]
    answers = [
        logits
        for number, (own, others) in enumerate((halves, halves[::-1]), 1)
        for logits in answered(fitted(f"ranker_on_half_{number}", scored.take(others)), own)
    ]
    logits = joined(answers)[np.argsort(np.concatenate(halves))]
    return Weighed(fitted("ranker_on_all_rows", scored), scored.rows, logits)


def _with_ranker(name: str, stack: Stack, fold: Fold, rows: OutOfFold) -> Stack:
    views = [rows.evidence]
    if of_edges := [kind for kind in rows.evidence if kind.startswith(stack.edge_signals)]:
        views.append(rows.evidence | {kind: 0 * rows.evidence[kind] for kind in of_edges})
    kinds = [kind for kind in rows.evidence if kind not in (CANDIDATES, "sizes/offset")]
    shortlists = [stack.ranker_inputs(view, kinds) for view in views]
    lessons = Lessons(kinds, shortlists, rows.truth, rows.weights, fold.data.multi_label)
    settings = _Settings(fold.config.seed, getattr(fold.config, "edge_dropout", 0.0))
    ranker = fit_ranker(name, settings, lessons, fold.workspace, penalty=_CORRECTION_PENALTY)
    return dataclasses.replace(stack, ranker=ranker)
