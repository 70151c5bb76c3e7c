"""Fitting a class map to the classes that there are, and applying it to lists and to rows."""

import collections
import dataclasses
import difflib
from collections.abc import Collection, Iterable

import numpy as np

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.columns import listing, shown
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.labels import moved_columns
from shorttext_jax.data.tree import Path, own_path, path_key, written
from shorttext_jax.util.errors import InputError, warn

_LEAST_LIKENESS = 0.8  # of a label to the same label with a typing error


def completed(given: ClassMap, book: Aliases, labels: Iterable[str]) -> ClassMap:
    """Returns the map with a line for everything that it changes, in the classes' own spelling.

    `book` has the classes and names from before the change, and `labels` are those of the files.
    """
    present = [*dict.fromkeys([*book.classes, *labels])]
    changes = _by_codes(given, book)
    given = ClassMap(tuple(changes.items()), given.exact_labels)
    below = sorted(_below_nodes(given, present, set(book.classes)).items())
    changes |= {given.key(old): (old, new) for old, new in below}.values()  # one for each spelling
    # A new label takes the spelling of the class that it joins, unless that is being respelt.
    key = given.key
    spellings = {key(label): label for label in reversed(present)}
    spellings |= {key(new): new for old, new in changes.items() if key(old) == key(new)}
    changes = {old: spellings.setdefault(key(new), new) for old, new in changes.items()}
    return ClassMap(tuple(sorted(changes.items())), given.exact_labels).checked("--class_map")


def _by_codes(given: ClassMap, book: Aliases) -> dict[str, str]:
    """Returns the map's lines by code, with lines for the names that no class has any longer."""
    found, classes = {}, set(book.classes)
    for old, new in given.changes:
        code, new = book.code(old, "--class_map"), new and book.code(new, "--class_map")
        found[old], loses_name = new, not new or new in classes
        if code not in (old, new) and code not in given:
            if not loses_name:
                raise InputError(
                    f"--class_map: {shown(old)} is the name of the class {shown(code)}. To change"
                    " its name, edit --classes. To change its label, write that in `from`."
                )
            found[code] = new
        name = book.names.get(code)
        if name and loses_name and name not in given and book.meanings(name) == [code] != [new]:
            found[name] = new
    return found


def _below_nodes(given: ClassMap, labels: list[str], classes: set[str]) -> dict[str, str]:
    """Returns lines for the labels and nodes under a changed node of the tree, which follow it."""
    found: dict[str, str] = {}
    class_keys, paths = set(map(given.key, classes)), map(own_path, labels)
    for path in {whole[:depth] for whole in paths for depth in range(2, len(whole) + 1)}:
        above = (depth for depth in range(len(path), 0, -1) if written(path[:depth]) in given)
        if (depth := next(above, len(path))) == len(path):
            continue
        node = written(path[:depth])
        if (new := given(node)) is None:
            # A class may be retired in favour of new ones below it.
            found |= {} if given.key(node) in class_keys else {written(path): ""}
        elif path_key(own_path(new))[:-1][:depth] != path_key(path[:depth]):  # not below itself
            found[written(path)] = written((new, *path[depth:]))
    return found


def check_old_labels(given: ClassMap, book: Aliases, labels: Collection[str]) -> None:
    """Refuses a map that misspells a class or fits none, and warns of its other idle lines."""
    present = {*labels, *book.classes}
    keys = {
        given.key(written(path[:depth]))
        for path in map(own_path, present)
        for depth in range(1, len(path) + 1)
    }
    idle = {
        old: new
        for old, new in given.changes
        if given.key(old) not in keys and not book.meanings(old)
    }
    # Files that have been renamed already lack the old label, and have the new one.
    unknown = [old for old, new in idle.items() if given.key(new) not in keys]
    targets = {given.key(new) for _, new in given.changes}
    others = {given.key(x): x for x in present if x not in given and given.key(x) not in targets}
    for old in list(idle)[:20]:
        near = difflib.get_close_matches(given.key(old), others, 1, _LEAST_LIKENESS)
        if near and not any(map(str.isdigit, old)):  # Codes are alike without any error.
            raise InputError(
                f"--class_map changes {shown(old)}, which is no class. Did you mean"
                f" {shown(others[near[0]])}?"
            )
    if unknown and len(idle) == len(given.changes):
        raise InputError(
            f"--class_map changes {listing(unknown)}, but the classes are"
            f" {listing(sorted(present), 10)}. Check its column `from`."
        )
    if idle:
        warn(f"--class_map changes {listing(idle)}, which no row, list or earlier model has.")


def mapped_list(listed: ClassList, class_map: ClassMap) -> ClassList:
    """Returns the list after the changes. A merged class has all its parts' descriptions."""
    if not class_map:
        return listed
    parts = collections.defaultdict(list)
    for label in listed.descriptions | listed.paths | listed.names | listed.synonyms:
        if new := class_map(label):
            parts[new].append(label)
    found = ClassList({}, {}, nodes=listed.nodes, is_complete=listed.is_complete)
    for new, labels in parts.items():
        labels.sort(key=lambda label: label != new)  # A class that others join keeps its own.
        if described := [listed.descriptions[x] for x in labels if x in listed.descriptions]:
            found.descriptions[new] = " ".join(filter(None, dict.fromkeys(described)))
        if (labels[0] == new or len(labels) == 1) and labels[0] in listed.names:
            found.names[new] = listed.names[labels[0]]
        synonyms = [text for label in labels for text in listed.synonyms.get(label, ())]
        names = [listed.names.get(label) for label in labels]
        synonyms += [name for name in names if name and name != found.names.get(new)]
        if synonyms:
            found.synonyms[new] = [*dict.fromkeys(synonyms)]
        path = listed.paths.get(labels[0], ())
        if labels[0] != new and new not in found.names:
            path = () if len(own_path(new)) > 1 else class_map.path(path)
        if path:
            found.paths[new] = path
    return found


def mapped_rows(data: Dataset, class_map: ClassMap) -> Dataset:
    """Returns the data after the changes. A row whose labels are all retired is unlabelled."""
    if not class_map:
        return data
    classes = class_map.classes(data.classes)
    unseen = sorted(set(class_map.classes(data.unseen_classes)) - set(classes))
    column = {label: number for number, label in enumerate(classes + unseen)}
    old_labels = data.classes + data.unseen_classes
    places = np.array([column.get(class_map(label) or "", -1) for label in old_labels], int)
    labels = moved_columns(data.labels, places, len(column))
    is_emptied = (np.diff(data.labels.indptr) > 0) & (np.diff(labels.indptr) == 0)
    paths = dict(zip(data.classes, data.paths or [()] * len(data.classes), strict=True))
    listed = mapped_list(ClassList(data.descriptions, paths, data.names, data.synonyms), class_map)
    nodes = {node: _mapped_node(node, class_map) for node in set(data.partial_labels or ())}
    partial = [nodes[node] for node in data.partial_labels or ()]
    return dataclasses.replace(
        data,
        labels=labels,
        classes=classes,
        unseen_classes=unseen,
        split=np.where(is_emptied, np.int8(Split.UNLABELLED), data.split),
        paths=[listed.paths.get(label, ()) for label in classes] if listed.paths else None,
        partial_labels=partial if any(partial) else None,
        descriptions=listed.descriptions,
        names=listed.names,
        synonyms=listed.synonyms,
    )


def _mapped_node(node: Path, class_map: ClassMap) -> Path:
    if not node or written(node) not in class_map:
        return node
    return path_key(own_path(new)) if (new := class_map(written(node))) else ()
