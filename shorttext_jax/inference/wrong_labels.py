"""Finds labels that are likely wrong, by asking models that have not seen their rows."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from shorttext_jax.data.carry_over import with_graph
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.evaluation.listed import Logits
from shorttext_jax.experts.fitting import fold_stacks
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Block, Suggestion, blocks_of, doubted
from shorttext_jax.training.workspace import Workspace

Scored = tuple[Int[np.ndarray, " rows"], Logits, list[str]]


def likely_wrong(
    model: Classifier, data: Dataset, query: Query, workspace: Workspace, by_machine: np.ndarray
) -> list[Suggestion]:
    """Returns the rows whose labels are in doubt, the most contradicted first.

    They are followed by the rows `by_machine` whose label is merely not the model's own. `query`
    holds the same rows as `data`.
    """
    rows = data.rows(Split.TRAIN)
    seen = model.may_have_trained_on(data.query(rows))
    sizes = data.labels[rows[seen]].sum(axis=0)
    scored = itertools.chain(
        _by_model(model, query, rows[~seen]),
        _out_of_fold(model, data, query, rows[seen], workspace),
    )

    def blocks() -> Iterator[Block]:
        for rows, logits, classes in scored:
            columns = data.columns_of(classes)
            truth = data.labels[rows][:, columns]
            (known,) = np.nonzero(truth.sum(axis=1) == data.labels[rows].sum(axis=1))
            found = rows[known], logits[known], truth[known]
            yield from blocks_of(*found, classes, sizes[columns], data.multi_label)

    disputed: list[Suggestion] = []

    def noting_disputes(block: Block) -> Block:
        disputed.extend(_disputed(block, by_machine[block.rows], data.multi_label))
        return block

    wrong = doubted(map(noting_disputes, blocks()), data.multi_label)
    listed = {suggestion.row for suggestion in wrong}
    disputed.sort(key=lambda suggestion: -suggestion.probability)
    return wrong + [suggestion for suggestion in disputed if suggestion.row not in listed]


def _disputed(block: Block, wanted: np.ndarray, multi_label: bool) -> Iterator[Suggestion]:
    """Yields the `wanted` rows to which the model would give other labels."""
    best = block.chances.max(axis=1, keepdims=True)
    given = block.chances >= (0.5 if multi_label else best)
    columns = np.arange(len(block.classes)) if block.columns is None else block.columns
    for place in np.flatnonzero(wanted & (given != block.truth).any(axis=1)):
        labels = [block.classes[label] for label in columns[given[place]]]
        yield Suggestion(int(block.rows[place]), labels, float(best[place, 0]))


def _by_model(model: Classifier, query: Query, rows: np.ndarray) -> Iterator[Scored]:
    """Yields the logits of rows that the model has not learnt, a block at a time."""
    for logits in model.listed_logits(query.take(rows)):
        block, rows = rows[: len(logits)], rows[len(logits) :]
        yield block, logits, model.classes


def _out_of_fold(
    model: Classifier, data: Dataset, query: Query, rows: np.ndarray, workspace: Workspace
) -> Iterator[Scored]:
    """Yields logits for rows that the model has learnt, from experts refitted on folds."""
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
        for logits in fold.listed_scores(data.query(remaining)):
            block, remaining = remaining[: len(logits)], remaining[len(logits) :]
            yield block, logits, data.classes
