"""Reads the labels that a person has typed into a review, as the classes that they mean."""

import re
from collections.abc import Iterable, Sequence

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.columns import listing, shown
from shorttext_jax.data.kept_corrections import RowLabels
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tree import Path, own_path, path_key
from shorttext_jax.util.errors import InputError


class TypedLabels:
    """`settled` are a model's or a list's classes, and `others` are the labels of the data."""

    def __init__(self, options: DataOptions, settled: Sequence[str], others: Iterable[str]) -> None:
        self._options, self._aliases = options, options.aliases or Aliases()
        self._settled, self.classes = set(settled), sorted({*settled, *others})
        self._paths = {name: path_key(own_path(name)) for name in self.classes}
        self._class_of_key = {label_key(name): name for name in self.classes}
        self._inner_nodes = {
            path[:depth] for path in self._paths.values() for depth in range(1, len(path))
        }

    def is_class(self, label: str) -> bool:
        aliases = self._aliases
        return label in self._paths or label in aliases.class_map or bool(aliases.meanings(label))

    def is_incomplete(self, labels: RowLabels) -> bool:
        """Tells whether a row has no label, or only a node above the classes."""
        if not (labels := self._aliases.of_row(labels)):
            return True
        is_node = labels[0] in self._aliases.nodes and labels[0] not in self._settled
        return is_node or path_key(own_path(labels[0])) in self._inner_nodes

    def split(self, labels: RowLabels) -> RowLabels:
        """Spells the labels as the classes are spelled, and splits a cell that lists classes."""
        if labels is None:
            return None
        names = set()
        for label in labels:
            whole, parts = self._spelled(label), set(map(self._spelled, re.split("[|;,]", label)))
            may_be_a_list = self._options.multi_label and not self.is_class(whole)
            names |= parts if may_be_a_list and all(map(self.is_class, parts)) else {whole}
        return tuple(sorted(names))

    def as_classes(self, labels: RowLabels, place: str) -> RowLabels:
        """Reads a name as its code, `Tea` as `Drinks > Tea`, and `7` as a shortened `007`."""
        if labels is None:
            return None
        names, is_exact = set(), self._options.exact_labels
        for name in (self._aliases.code(label, place) for label in labels):
            meant = []
            if not (is_exact or self.is_class(name) or self.is_incomplete((name,))):
                end = path_key(own_path(name))
                meant = [known for known, path in self._paths.items() if _is_short_for(end, path)]
            if len(meant) > 1:
                raise InputError(f"{place}: {shown(name)} may be {listing(meant)}. Write which.")
            names.add(meant[0] if meant else name)
        return tuple(sorted(names))

    def _spelled(self, label: str) -> str:
        label = label.strip()
        if self._options.exact_labels or label in self._paths:
            return label
        return self._class_of_key.get(label_key(label), label)


def _is_short_for(typed: Path, whole: Path) -> bool:
    steps = *typed, *whole
    if len(steps) == 2 and all(re.fullmatch(r"\d+(\.\d+)?", step) for step in steps):
        return len(typed[0]) < len(whole[0]) and float(typed[0]) == float(whole[0])
    return whole[-len(typed) :] == typed
