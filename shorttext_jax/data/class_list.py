"""`--classes`: the classes that a user lists, each perhaps with a name, description and path."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.class_table import read_entries
from shorttext_jax.data.class_tree import listed_nodes, paths_by_parent, readable_paths
from shorttext_jax.data.columns import shown
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tree import Path
from shorttext_jax.util.errors import InputError

# A word has two letters and no digit, as a code such as `A01` has not. In Chinese, one sign is one.
_WORD = re.compile(r"(?<![^\W_])[a-zA-Z]{2,}(?![^\W_])|[^\x00-\x7f]")


@dataclasses.dataclass(frozen=True)
class ClassList:
    """What is known of the classes apart from their rows. `Dataset` explains the fields."""

    descriptions: dict[str, str]  # by label, of every class; "" is none
    paths: dict[str, Path]
    names: dict[str, str] = dataclasses.field(default_factory=dict)
    synonyms: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    nodes: dict[str, Path] = dataclasses.field(default_factory=dict)
    is_complete: bool = True  # It is not if the classes are only those that have synonyms.

    def has_words(self) -> bool:
        """Returns whether it says anything of a class but its code."""
        steps = (step for path in self.paths.values() for step in path)
        texts = *self.descriptions, *self.descriptions.values(), *self.names.values(), *steps
        return bool(self.synonyms) or any(map(_WORD.search, texts))

    def added_to(self, data: Dataset) -> Dataset:
        """Returns the data with these classes too. A listed path replaces that of the rows."""
        data = with_classes(data, list(self.descriptions))
        of_rows = data.paths or [()] * len(data.classes)
        paths = [
            self.paths.get(name, path) for name, path in zip(data.classes, of_rows, strict=True)
        ]
        return dataclasses.replace(
            data,
            paths=paths if any(paths) else None,
            descriptions=self.descriptions,
            names=self.names,
            synonyms=self.synonyms,
            nodes=self.nodes,
        )


def read_classes(
    source: Any, options: DataOptions, known: Iterable[str] = (), class_columns: Any = ""
) -> ClassList:
    """Reads the classes from a file, a table, a list of labels, or a dict of descriptions by label.

    A class that is listed twice has both descriptions, and its second name is a synonym. One that
    matches a `known` class takes its spelling. A label that is given as a parent is no class.
    """
    entries, table = read_entries(source, options, class_columns)
    key = str if options.exact_labels else label_key
    spellings = {key(label): label for label in known}
    settled = set(spellings.values())
    descriptions: dict[str, str] = {}
    names: dict[str, str] = {}
    parents: dict[str, str] = {}
    synonyms: dict[str, list[str]] = {}
    paths: dict[str, Path] = {}
    for entry in entries:
        label = spellings.setdefault(key(entry.label), entry.label)
        earlier = descriptions.setdefault(label, "")
        if f" {entry.description} " not in f" {earlier} ":
            descriptions[label] = f"{earlier} {entry.description}".strip()
        if (
            entry.name not in ("", entry.label)
            and names.setdefault(label, entry.name) != entry.name
        ):
            synonyms[label] = [*dict.fromkeys([*synonyms.get(label, ()), entry.name])]
        # A book may give a class several parents. The tree takes the first.
        parents[label] = parents.get(label) or entry.parent
        if entry.path and paths.setdefault(label, entry.path) != entry.path:
            raise InputError(
                f"{table.where(entry.line)}: {shown(label)} has another path above. Give each class"
                " one path, and two classes different labels."
            )
    paths, inner = readable_paths(paths, names), set[str]()
    if any(parents.values()):
        by_parent, inner = paths_by_parent(parents, names, key, table.origin)
        paths = by_parent | paths
    nodes = listed_nodes(paths, names) | {label: paths[label] for label in sorted(inner)}
    for label in inner - settled:
        for field in (descriptions, paths, names, synonyms):
            field.pop(label, None)
    return ClassList(descriptions, paths, names, synonyms, nodes)
