"""Which rows each of a stack's fits does without."""

import numpy as np
from jaxtyping import Int

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.repeats import text_groups, text_keys
from shorttext_jax.data.splits import group_labels

RowNumbers = Int[np.ndarray, " _rows"]

_MOST_FOLDS = 5
_ROWS_FOR_ALL_FOLDS = 8000  # with more, the first folds give enough rows to weigh the evidence


def draw_folds(data: Dataset, enough: int, seed: int) -> list[RowNumbers]:
    """Folds of the rows whose labels `data` shows, until they have `enough` training rows.

    Equal texts share a fold. Each class is spread evenly, or a fold's rows could be told by their
    classes being the smaller ones. With many rows, the first fold has all the held-out ones.
    """
    labelled = data.rows(*data.labelled_parts)
    rows = labelled if data.known_rows is None else np.setdiff1d(labelled, data.known_rows)
    if not len(rows):
        return []
    groups = text_groups(text_keys(data.query(rows).texts))
    groups = groups if groups.any() else np.arange(len(rows))
    labels = group_labels(data.labels[rows], groups)
    classes = labels.indices[labels.indptr[:-1]]
    sizes, many = np.bincount(classes), len(rows) > _ROWS_FOR_ALL_FOLDS
    count = int(np.clip(np.median(sizes[classes]), 2, _MOST_FOLDS))
    held_out = np.bincount(groups, data.split[rows] != Split.TRAIN) > 0

    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(classes)), ~held_out & many, classes))
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[classes[order]]
    fold = ((ranks + rng.random(len(sizes))[classes]) * count / sizes[classes]).astype(int)
    fold[held_out & many] = 0

    folds = [own for number in range(count) if len(own := rows[fold[groups] == number])]
    before = np.cumsum([0, *(np.sum(data.split[own] == Split.TRAIN) for own in folds)])
    wanted = [own for own, done in zip(folds, before, strict=False) if done < enough or not many]
    return [own for own in wanted if data.labels[np.setdiff1d(labelled, own)].nnz]
