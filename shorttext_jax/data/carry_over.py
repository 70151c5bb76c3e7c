"""Adding to new data what an earlier model knew: its classes and, for a graph, its rows."""

import dataclasses

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Links, LinkTables, Query, Split
from shorttext_jax.data.links import renumbered, resolve_links
from shorttext_jax.util.errors import warn


def with_classes(data: Dataset, more: list[str]) -> Dataset:
    """`more` are classes too, even those that no training row has."""
    classes = sorted({*data.classes, *more})
    unseen = sorted(set(data.unseen_classes) - set(more))
    labels = _relabelled(data.labels, data.classes + data.unseen_classes, classes + unseen)
    paths = dict(zip(data.classes, data.paths or (), strict=False))
    return dataclasses.replace(
        data,
        labels=labels,
        classes=classes,
        unseen_classes=unseen,
        paths=[paths.get(name, ()) for name in classes] if paths else None,
    )


def with_rows(
    data: Dataset, rows: Query, labels: sparse.csr_array, names: list[str], split: np.ndarray
) -> Dataset:
    """Appends rows. `names` are the columns of `labels`, and all are classes."""
    count, labels = len(rows.texts), _relabelled(labels, names, data.classes + data.unseen_classes)
    both = Query(data.texts, data.ids, columns=data.columns).followed_by(rows)
    return dataclasses.replace(
        data,
        texts=both.texts,
        labels=sparse.vstack([data.labels, labels], format="csr"),
        split=np.concatenate([data.split, split]),
        ids=both.ids,
        columns=both.columns,
        partial_labels=data.partial_labels and data.partial_labels + [()] * count,
        contexts=data.contexts and data.contexts + [""] * count,
        weights=None if data.weights is None else np.pad(data.weights, (0, count), "mean"),
    )


def with_graph(data: Dataset, old: Dataset, tables: LinkTables | None) -> Dataset:
    """Appends the old rows and joins all by the old links and `tables`.

    A new row replaces the old one with its id, and takes over its edges.
    """
    numbers = {name: number for number, name in enumerate(data.ids or ()) if name}
    places = np.array([numbers.get(name, -1) for name in old.ids or ()], np.int64)
    kept = np.flatnonzero(places < 0)
    places[kept] = len(data.texts) + np.arange(len(kept))
    partial = data.partial_labels or [()] * len(data.texts)
    partial = partial + [old.partial_labels[row] if old.partial_labels else () for row in kept]
    data = with_rows(data, old.query(kept), old.labels[kept], old.classes, old.split[kept])

    paths = dict(zip(old.classes, old.paths or (), strict=False))
    paths |= {
        name: path for name, path in zip(data.classes, data.paths or (), strict=False) if path
    }
    links, warnings = resolve_links(tables or LinkTables(), data.ids or [""] * len(data.texts))
    warn(*warnings)
    return dataclasses.replace(
        data,
        paths=[paths.get(name, ()) for name in data.classes] if any(paths.values()) else None,
        partial_labels=partial if any(partial) else None,
        links=_joined(links, old.links, places) if old.links else links,
    )


def without_scoring(data: Dataset, rows: np.ndarray) -> Dataset:
    """These held-out rows are trained on instead, but for test rows that the user named."""
    split = data.split.copy()
    hidden = rows[(split[rows] == Split.TEST) & (Split.TEST in data.named_parts)]
    split[rows], split[hidden] = Split.TRAIN, Split.UNLABELLED
    labels = sparse.csr_array(
        sparse.diags_array(split != Split.UNLABELLED, dtype=bool) @ data.labels
    )
    private = set(hidden.tolist())
    contexts = data.contexts and ["" if n in private else c for n, c in enumerate(data.contexts)]
    names = data.classes + data.unseen_classes
    trained = [names[label] for label in np.unique(labels[split == Split.TRAIN].indices)]
    data = dataclasses.replace(data, split=split, labels=labels, contexts=contexts)
    return with_classes(data, trained)


def _relabelled(labels: sparse.csr_array, names: list[str], wanted: list[str]) -> sparse.csr_array:
    column = {name: number for number, name in enumerate(wanted)}
    columns = np.array([column[name] for name in names], np.int32)
    arrays = labels.data, columns[labels.indices], labels.indptr
    return sparse.csr_array(arrays, (labels.shape[0], len(wanted))).sorted_indices()


def _joined(new: Links, old: Links, places: np.ndarray) -> Links:
    """A link that is given again keeps its larger weight."""
    items = sorted({*new.items, *old.items})
    column = {item: number for number, item in enumerate(items)}
    rows = np.arange(new.edges.shape[0])
    logs = [
        renumbered(
            links.interactions,
            numbers,
            np.array([column[item] for item in links.items], np.int64),
            (len(rows), len(items)),
        )
        for links, numbers in ((new, rows), (old, places))
    ]
    edges = new.edges.maximum(renumbered(old.edges, places, places, new.edges.shape))
    return Links(edges, logs[0].maximum(logs[1]), items)
