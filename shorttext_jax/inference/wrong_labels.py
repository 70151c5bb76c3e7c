"""Finds labels that are likely wrong, by asking models that have not seen their rows."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from shorttext_jax.data.carry_over import with_graph
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.evaluation.ranking import probabilities
from shorttext_jax.experts.fitting import fold_stacks
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.training.workspace import Workspace

_LEAST_ODDS = 4.0  # of the suggestion against the given label


class Suggestion(NamedTuple):
    """Holds the labels that the model proposes for one row, and how sure it is."""

    row: int
    labels: list[str]
    probability: float


Scored = tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows classes"], list[str]]


def likely_wrong(
    model: Classifier, data: Dataset, query: Query, workspace: Workspace
) -> list[Suggestion]:
    """Returns the rows whose labels are in doubt, the most contradicted first.

    `query` holds the same rows as `data`.
    """
    rows = data.rows(Split.TRAIN)
    seen = model.may_have_trained_on(data.query(rows))
    found = []
    scored = (
        _by_model(model, query, rows[~seen]),
        _out_of_fold(model, data, query, rows[seen], workspace),
    )
    for block_rows, chances, classes in (block for blocks in scored for block in blocks):
        truth = data.labels[block_rows][:, data.columns_of(classes)].toarray()
        known = truth.sum(axis=1) == data.labels[block_rows].sum(axis=1)
        judge = _against_each if data.multi_label else _against_best
        for row, against, suggested, chance in zip(
            block_rows[known], *judge(chances[known], truth[known]), strict=True
        ):
            if against > 0:
                labels = [classes[label] for label in np.flatnonzero(suggested)]
                found.append((-against, Suggestion(int(row), labels, float(chance))))
    return [suggestion for _, suggestion in sorted(found)]


def _against_best(
    chances: Float[np.ndarray, "rows classes"], truth: Bool[np.ndarray, "rows classes"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's doubt (0 for none), its suggested class, and that class's probability.

    A label is in doubt if it is far behind the best class, and less likely than a guess.
    """
    given, best = (chances * truth).sum(axis=1).clip(1e-300), chances.max(axis=1)
    doubted = (best >= _LEAST_ODDS * given) & (given < 1 / chances.shape[1])
    suggested = np.arange(chances.shape[1]) == chances.argmax(axis=1)[:, None]
    return doubted * -np.log(given), suggested, best


def _against_each(
    chances: Float[np.ndarray, "rows classes"], truth: Bool[np.ndarray, "rows classes"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the same as `_against_best` for several labels a row, judging each class alone."""
    wrong = np.abs(chances - truth)
    doubted = wrong >= _LEAST_ODDS / (1 + _LEAST_ODDS)
    return (doubted * wrong).max(axis=1), truth ^ doubted, wrong.max(axis=1)


def _by_model(model: Classifier, query: Query, rows: np.ndarray) -> Iterator[Scored]:
    """Yields the probabilities of rows that the model has not learnt, a block at a time."""
    for logits in model.logits(query.take(rows)):
        block, rows = rows[: len(logits)], rows[len(logits) :]
        yield block, probabilities(logits, model.multi_label), model.classes


def _out_of_fold(
    model: Classifier, data: Dataset, query: Query, rows: np.ndarray, workspace: Workspace
) -> Iterator[Scored]:
    """Yields probabilities for rows that the model has learnt, from experts refitted on folds."""
    stack, count = model.scorer, len(data.texts)
    assert isinstance(stack, Stack)
    if len(np.unique(data.labels[rows].indices)) < 2:
        return
    config = dataclasses.replace(stack.config, fine_tune_layers=0, encoder_bits=32)
    # A fine-tuned encoder has learnt these rows too, so the original is fetched again.
    workspace.encoder = None if stack.config.fine_tune_layers else stack.features.encoder
    split = np.full(count, Split.TEST, np.int8)
    split[rows] = Split.TRAIN
    data = dataclasses.replace(data, split=split, partial_labels=None)
    if model.graph:
        learnt = model.graph.training_rows(model.classes, model.multi_label)
        data = with_graph(data, learnt, query.links)
    data, sizes = data.for_training(), data.labels[data.rows(Split.TRAIN)].sum(axis=0)
    for fold, unseen in fold_stacks(config, data, workspace):
        # Nothing can speak for a class that has no row outside the fold.
        lone = sizes == data.labels[unseen].sum(axis=0)
        remaining = unseen[(unseen < count) & (data.labels[unseen] @ lone == 0)]
        for logits in fold.scores(data.query(remaining)):
            block, remaining = remaining[: len(logits)], remaining[len(logits) :]
            yield block, probabilities(logits, data.multi_label), data.classes
