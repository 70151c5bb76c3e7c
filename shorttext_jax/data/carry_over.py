"""Adding to new data what an earlier model knew: its classes and its rows."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Links, LinkTables, Query, Split
from shorttext_jax.data.links import renumbered, resolve_links
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.util.errors import warn


def with_classes(data: Dataset, more: list[str]) -> Dataset:
    """Returns the data with `more` among its classes, even those that no training row has."""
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


def with_old_rows(data: Dataset, old: Dataset, *, one_test_set: bool = False) -> Dataset:
    """Appends the rows of an earlier text model, which stay in their parts of the split.

    A new row replaces an old one with the same text and cells, unless only the old one has a label.
    A held-out part that the new data names is made of its rows alone, but with `one_test_set` the
    old test rows stay. Old test rows that the user named are never learnt.
    """
    split, old_split, named = data.split.copy(), old.split.copy(), data.named_parts
    is_kept, was_named = np.ones(len(old.texts), bool), Split.TEST in old.named_parts
    if was_named and Split.TEST not in named:
        split[split == Split.TEST] = Split.VALIDATION
    elif was_named and not one_test_set:
        is_kept = old_split != Split.TEST
    for part in set(named) - ({Split.TEST} if was_named else set()):
        old_split[old_split == part] = Split.TRAIN

    # Near-copies stay on one side of the split.
    labelled = np.flatnonzero(is_kept & (old_split != Split.UNLABELLED))
    movable = np.flatnonzero(~np.isin(split, (*named, Split.UNLABELLED)))
    groups = copy_groups(data.query(movable).texts + old.query(labelled).texts).tolist()
    part_of_group = dict(zip(groups[len(movable) :], old_split[labelled], strict=True))
    for row, group in zip(movable.tolist(), groups, strict=False):
        split[row] = part_of_group.get(group, split[row])

    old_row_of = dict(zip(_identities(old, data.columns), itertools.count()))
    for row, identity in enumerate(_identities(data, data.columns)):
        if (old_row := old_row_of.get(identity)) is not None:
            is_kept[old_row] &= split[row] == Split.UNLABELLED != old_split[old_row]

    taken = set(data.ids or ())  # Files often number their rows from 1, so an id proves nothing.
    ids = old.ids and ["" if name in taken else name for name in old.ids]
    named = tuple(sorted({*named, *([Split.TEST] * was_named)}))
    data = dataclasses.replace(data, split=split, named_parts=named)
    old = dataclasses.replace(old, split=old_split, ids=ids)
    return _with_trained_classes(_followed_by(data, old, np.flatnonzero(is_kept)))


def with_graph(data: Dataset, old: Dataset, tables: LinkTables | None) -> Dataset:
    """Appends the rows of an earlier graph model, and joins all by its links and by `tables`.

    A new row replaces the old one with its id, and takes over its edges.
    """
    numbers = {name: number for number, name in enumerate(data.ids or ()) if name}
    places = np.array([numbers.get(name, -1) for name in old.ids or ()], np.int64)
    kept = np.flatnonzero(places < 0)
    places[kept] = len(data.texts) + np.arange(len(kept))
    data = _followed_by(data, old, kept)
    links, warnings = resolve_links(tables or LinkTables(), data.ids or [""] * len(data.texts))
    warn(*warnings)
    return dataclasses.replace(
        data, links=_joined(links, old.links, places) if old.links else links
    )


def without_scoring(data: Dataset, rows: np.ndarray) -> Dataset:
    """Moves these held-out rows to training. Test rows that the user named lose their labels."""
    split = data.split.copy()
    hidden = rows[(split[rows] == Split.TEST) & (Split.TEST in data.named_parts)]
    split[rows], split[hidden] = Split.TRAIN, Split.UNLABELLED
    labels = sparse.csr_array(
        sparse.diags_array(split != Split.UNLABELLED, dtype=bool) @ data.labels
    )
    private = set(hidden.tolist())
    contexts = data.contexts and ["" if n in private else c for n, c in enumerate(data.contexts)]
    data = dataclasses.replace(data, split=split, labels=labels, contexts=contexts)
    return _with_trained_classes(data)


def _with_trained_classes(data: Dataset) -> Dataset:
    return with_classes(data, data.labels_of(Split.TRAIN))


def _identities(data: Dataset, columns: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    """Yields each row's text and cells, with the number of earlier rows that have the same."""
    query, seen = Query(data.texts, columns=data.columns), collections.Counter[Any]()
    for cells in zip(data.texts, *map(query.cells, columns), strict=True):
        seen[cells] += 1
        yield *cells, seen[cells]


def _followed_by(data: Dataset, old: Dataset, rows: np.ndarray) -> Dataset:
    """Appends these rows of `old`, with its classes. Where both describe a class, `data` wins."""
    data, count = with_classes(data, old.classes), len(data.texts)
    unseen = sorted({*data.unseen_classes, *old.unseen_classes} - set(data.classes))
    labels = [
        _relabelled(part, source.classes + source.unseen_classes, data.classes + unseen)
        for part, source in ((data.labels, data), (old.labels[rows], old))
    ]

    def both(field: str, empty: Any) -> list[Any] | None:
        first, second = getattr(data, field) or [empty] * count, getattr(old, field)
        found = first + [second[row] if second else empty for row in rows]
        return found if any(found) else None

    weights = None
    if data.weights is not None or old.weights is not None:
        # A file without weights gets the mean weight of the other.
        weights = np.full(count + len(rows), np.nan, np.float32)
        weights[:count] = np.nan if data.weights is None else data.weights
        weights[count:] = np.nan if old.weights is None else old.weights[rows]
        weights[np.isnan(weights)] = np.nanmean(weights)
    sources = np.zeros(count + len(rows), np.int8)
    sources[:count] = 0 if data.sources is None else data.sources
    sources[count:] = 0 if old.sources is None else old.sources[rows]
    paths = {
        name: path
        for source in (old, data)
        for name, path in zip(source.classes, source.paths or (), strict=False)
        if path
    }
    columns = data.columns if count else {name: [] for name in old.columns}
    query = Query(data.texts, data.ids, columns=columns).followed_by(old.query(rows))
    return dataclasses.replace(
        data,
        texts=query.texts,
        labels=sparse.vstack(labels, format="csr"),
        unseen_classes=unseen,
        split=np.concatenate([data.split, old.split[rows]]),
        ids=query.ids,
        contexts=both("contexts", ""),
        columns=query.columns,
        paths=[paths.get(name, ()) for name in data.classes] if paths else None,
        partial_labels=both("partial_labels", ()),
        descriptions=old.descriptions | data.descriptions,
        names=old.names | data.names,
        synonyms={
            label: [*dict.fromkeys(old.synonyms.get(label, []) + data.synonyms.get(label, []))]
            for label in old.synonyms | data.synonyms
        },
        nodes=old.nodes | data.nodes,
        place_columns=tuple(sorted({*data.place_columns, *old.place_columns})),
        weights=weights,
        sources=sources if sources.any() else None,
    )


def _relabelled(labels: sparse.csr_array, names: list[str], wanted: list[str]) -> sparse.csr_array:
    column = {name: number for number, name in enumerate(wanted)}
    columns = np.array([column[name] for name in names], np.int32)
    arrays = labels.data, columns[labels.indices], labels.indptr
    return sparse.csr_array(arrays, (labels.shape[0], len(wanted))).sorted_indices()


def _joined(new: Links, old: Links, places: np.ndarray) -> Links:
    """Returns both graphs as one. A link that is in both keeps its larger weight."""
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
