"""Picks the unlabelled rows whose labels would teach the model the most."""

import dataclasses
import heapq
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.inner_nodes import allowed_classes
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.vectors import unit_length

_MOST_ROWS = 6000  # the most unlabelled rows that are compared
_RULED_OUT = 100.0  # subtracted from the logit of a class that a row cannot have
_NEAR_DUPLICATE = 0.95  # the cosine above which a row is too like a picked one
_SMALL_CLASS_POWER = 0.25  # a class with 16 times the rows counts half as much


def informative(
    model: Classifier,
    data: Dataset,
    query: Query,
    workspace: Workspace,
    count: int,
    taken: Sequence[int] = (),
) -> list[Suggestion]:
    """Returns up to `count` rows that resemble many doubtful rows, but not each other.

    The `taken` rows are to be labelled anyway.
    """
    stack = model.scorer
    assert isinstance(stack, Stack)
    if not len(rows := data.distinct_unlabelled(_MOST_ROWS, model.config.seed)):
        return []
    stack, query = stack.cached_in(workspace), query.take(rows)
    read = Rows(query, stack.features)
    vectors = read.vectors if stack.features.encoder else read.word_means
    model = dataclasses.replace(model, scorer=stack)
    ranking = Ranking.of(_below_partial_labels(model, data, rows, query), model.multi_label, 2)
    chances, best = ranking.probabilities, ranking.classes[:, 0]
    if model.multi_label:
        doubt = 1 - np.abs(2 * chances - 1).min(axis=1)
    else:
        doubt = 1 - (chances[:, 0] - chances[:, 1])
    labelled = dict(zip(data.classes, data.labels.sum(axis=0), strict=False))
    sizes = np.array([labelled[name] for name in model.classes])
    worth = np.sqrt(doubt) / (1 + sizes[best]) ** _SMALL_CLASS_POWER
    is_taken = np.isin(text_keys(query.texts), text_keys([data.texts[row] for row in taken]))
    picked = covering(vectors, worth, count, np.flatnonzero(is_taken).tolist())
    given = model.chosen(ranking)
    return [
        Suggestion(
            int(rows[at]),
            [model.classes[label] for label in ranking.classes[at, given[at]]],
            float(chances[at, 0]),
        )
        for at in picked
    ]


def _below_partial_labels(
    model: Classifier, data: Dataset, rows: np.ndarray, query: Query
) -> ScoreBlocks:
    """Yields the logits of these `rows`, ruling out classes outside a row's partial label."""
    columns = data.columns_of(model.classes)
    for logits in model.logits(query):
        block, rows = rows[: len(logits)], rows[len(logits) :]
        allowed = allowed_classes(data, block)[:, columns]
        yield logits - _RULED_OUT * ~allowed


def covering(
    vectors: Vectors, worth: Float[np.ndarray, " _texts"], count: int, taken: Sequence[int] = ()
) -> list[int]:
    """Picks up to `count` rows that, with those `taken`, cover the others.

    This is greedy facility location. A row's coverage is its likeness to the nearest picked row.
    Each pick raises the sum of the coverages, weighted by `worth`, as far as it can.
    """
    centred = unit_length(vectors - vectors.mean(axis=0))
    likeness, picked = (centred @ centred.T).clip(0) ** 2, list(taken)
    covered = likeness[picked].max(axis=0, initial=0)
    # Gains only fall, so only the one at the top has to be brought up to date.
    gains = sorted(zip((-likeness @ worth).tolist(), range(len(vectors)), strict=True))
    while gains and len(picked) < len(taken) + count:
        _, row = heapq.heappop(gains)
        gain = -float((likeness[row] - covered).clip(0) @ worth)
        if gains and gain > gains[0][0]:
            heapq.heappush(gains, (gain, row))
        elif row not in taken and not (vectors[picked] @ vectors[row] >= _NEAR_DUPLICATE).any():
            picked.append(row)
            covered = np.maximum(covered, likeness[row])
    return picked[len(taken) :]
