"""Training on a part of the data, as experiments do: fewer rows, classes or labels, or a fold."""

import dataclasses

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Links, Split
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.data.splits import draw_split, group_labels, split_groups
from shorttext_jax.util.errors import InputError, warn


def take_subset(data: Dataset, subset: Subset, options: DataOptions) -> Dataset:
    """Returns the part of the data that `subset` describes."""
    if not subset.flags():
        return data
    if 0 < subset.sample_rows < len(data.texts):
        # The rows that pandas' `sample` draws.
        order = np.random.RandomState(options.split_seed).permutation(len(data.texts))
        data = take_rows(data, order[: subset.sample_rows])
    elif subset.sample_rows > len(data.texts):
        warn(
            f"--sample_rows={subset.sample_rows} keeps all the rows: there are {len(data.texts):,}."
        )
    if subset.top_classes:
        if subset.top_classes > len(data.classes):
            warn(f"--top_classes={subset.top_classes} keeps all {len(data.classes):,} classes.")
        sizes = data.labels[data.rows(Split.TRAIN)].sum(axis=0)
        data = _classes(data, np.argsort(-sizes, kind="stable")[: subset.top_classes])
    if subset.fold:
        number, folds = map(int, subset.fold.split("/"))
        data = dataclasses.replace(
            data, split=_fold(data, number, folds, options), named_parts=(Split.TEST,)
        )
    if subset.labelled_share < 1 and len(rows := data.rows(Split.TRAIN)):
        drawn = draw_split(data.labels[rows], 0, 1 - subset.labelled_share, options.split_seed)
        data = without_labels(data, rows[drawn == Split.TEST])
    if 0 < subset.labelled_rows < len(rows := data.rows(Split.TRAIN, Split.VALIDATION)):
        rows = np.random.default_rng(options.split_seed).permutation(rows)
        kept = rows[: subset.labelled_rows]
        data = without_labels(data, rows[subset.labelled_rows :])
        groups = split_groups(data.query(kept).texts, options)
        data.split[kept] = draw_split(
            data.labels[kept], options.validation_share, 0, options.split_seed, groups
        )
        named = tuple(part for part in data.named_parts if part != Split.VALIDATION)
        data = dataclasses.replace(data, named_parts=named)
    return _with_trained_classes(data, subset)


def _with_trained_classes(data: Dataset, subset: Subset) -> Dataset:
    """Returns the data with only the classes that still have a training row, or that are listed."""
    names = np.array(data.classes + data.unseen_classes, object)
    order = np.argsort(names)
    trained = data.labels[data.rows(Split.TRAIN)].sum(axis=0)[order] > 0
    if not subset.top_classes:
        trained |= np.array([name in data.descriptions for name in names[order]], bool)
    known, unseen = order[trained], order[~trained & (data.labels.sum(axis=0)[order] > 0)]
    if len(known) < 2:
        flags = " ".join(f"--{name}={value}" for name, value in subset.flags().items())
        raise InputError(f"{flags} leaves training rows of under two classes. Keep more rows.")
    paths = data.paths and data.paths + [()] * len(data.unseen_classes)
    return dataclasses.replace(
        data,
        labels=data.labels[:, np.concatenate([known, unseen])].sorted_indices(),
        classes=names[known].tolist(),
        unseen_classes=names[unseen].tolist(),
        paths=paths and [paths[label] for label in known],
    )


def take_rows(data: Dataset, rows: np.ndarray) -> Dataset:
    query, links = data.query(rows), data.links
    return dataclasses.replace(
        data,
        texts=query.texts,
        ids=query.ids,
        labels=data.labels[rows],
        split=data.split[rows],
        contexts=data.contexts and [data.contexts[row] for row in rows],
        columns=query.columns,
        partial_labels=data.partial_labels and [data.partial_labels[row] for row in rows],
        weights=None if data.weights is None else data.weights[rows],
        sources=None if data.sources is None else data.sources[rows],
        links=links and Links(links.edges[rows][:, rows], links.interactions[rows], links.items),
    )


def _classes(data: Dataset, kept: np.ndarray) -> Dataset:
    labels = _masked(data.labels, np.isin(np.arange(data.labels.shape[1]), kept)[None])
    rows = np.flatnonzero((np.diff(labels.indptr) > 0) | (np.diff(data.labels.indptr) == 0))
    return take_rows(dataclasses.replace(data, labels=labels), rows)


def _fold(data: Dataset, number: int, folds: int, options: DataOptions) -> np.ndarray:
    """Returns the split that tests on one fold. A class's texts go to the folds in turn."""
    rows = data.rows(Split.TRAIN, Split.VALIDATION, Split.TEST)
    groups = split_groups(data.query(rows).texts, options)
    labels = group_labels(data.labels[rows], groups)
    if labels.shape[0] < folds:
        raise InputError(f"{labels.shape[0]} labelled texts are too few for {folds} folds.")
    order = np.random.default_rng(options.split_seed).permutation(labels.shape[0])
    order = order[np.argsort(labels.indices[labels.indptr[order]], kind="stable")]
    rest, split = ~np.isin(groups, order[number::folds]), data.split.copy()
    split[rows] = Split.TEST
    split[rows[rest]] = draw_split(
        data.labels[rows[rest]],
        options.validation_share,
        0,
        options.split_seed,
        np.unique(groups[rest], return_inverse=True)[1],
    )
    return split


def without_labels(data: Dataset, rows: np.ndarray) -> Dataset:
    split = data.split.copy()
    split[rows] = Split.UNLABELLED
    labels = _masked(data.labels, (split != Split.UNLABELLED)[:, None])
    return dataclasses.replace(data, labels=labels, split=split)


def _masked(labels: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    labels = sparse.csr_array(labels.multiply(mask))
    labels.eliminate_zeros()
    return labels
