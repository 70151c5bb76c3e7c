"""The classes that the page offers, and finding one by what a person types."""

import dataclasses
import functools
import heapq
from collections.abc import Iterable
from typing import Any, Self

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.tree import own_path, written
from shorttext_jax.util.characters import normalize, without_accents


def searchable(text: str) -> str:
    """Returns the text without what a search ignores: case, accents and underscores."""
    plain = text.lower() if text.isascii() else without_accents(normalize(text))
    return " ".join(plain.replace("_", " ").split())


@dataclasses.dataclass(frozen=True)
class Entry:
    label: str
    name: str = ""
    description: str = ""
    path: str = ""
    is_node: bool = False  # An inner node of the tree, for a row whose class is not known.


@dataclasses.dataclass(frozen=True)
class ClassIndex:
    entries: dict[str, Entry]  # By label.
    aliases: Aliases

    @classmethod
    def of_data(cls, data: Dataset, aliases: Aliases) -> Self:
        paths = dict(zip(data.classes, data.taxonomy or (), strict=False))
        entries = {
            label: Entry(
                label,
                data.names.get(label, ""),
                data.descriptions.get(label, ""),
                written(paths.get(label, ())[:-1]),
            )
            for label in data.classes + data.unseen_classes
        }
        if not data.multi_label:
            nodes = {
                code: Entry(code, p[-1], "", written(p[:-1]), True)
                for code, p in data.nodes.items()
            }
            for steps in map(own_path, data.classes):
                for node in (written(steps[:depth]) for depth in range(1, len(steps))):
                    nodes.setdefault(node, Entry(node, is_node=True))
            entries = entries | {
                label: node for label, node in nodes.items() if label not in entries
            }
        return cls(entries, aliases)

    @classmethod
    def of_labels(cls, labels: Iterable[str], described: dict[str, str], aliases: Aliases) -> Self:
        """Returns the index for classes that are still too few to train on."""
        found = ((aliases.current(label), described.get(label, "")) for label in labels)
        return cls({new: Entry(new, "", text) for new, text in found if new}, aliases)

    @functools.cached_property
    def classes(self) -> list[str]:
        return sorted(label for label, entry in self.entries.items() if not entry.is_node)

    def find(self, typed: str) -> str | None:
        """Returns today's label of the class or node that is written so, if there is one."""
        label = self.aliases.current(typed)
        return label if label in self.entries else self._by_key.get(label_key(label or ""))

    def matching(self, typed: str, most: int) -> list[str]:
        """Returns the classes that have every typed word, with the nearest matches first."""
        if not (wanted := searchable(typed)):
            return self.classes[:most]
        words = wanted.split()

        def order(found: tuple[str, str, str, str]) -> tuple[Any, ...]:
            label, code, name, _ = found
            own = f" {code} {name}"
            return (
                wanted not in (code, name),
                not (code.startswith(wanted) or name.startswith(wanted)),
                not all(f" {word}" in own for word in words),
                not all(word in own for word in words),
                self.entries[label].is_node,
                len(name or code),
                label,
            )

        found = self._texts
        for word in words:
            found = [each for each in found if word in each[3]]
        return [label for label, *_ in heapq.nsmallest(most, found, order)]

    @functools.cached_property
    def _by_key(self) -> dict[str, str]:
        return {label_key(label): label for label in self.entries}

    @functools.cached_property
    def _texts(self) -> list[tuple[str, str, str, str]]:
        """Each label, with its code, its name and all its words as they are searched."""
        found = []
        for label, entry in self.entries.items():
            code, name = searchable(label), searchable(entry.name)
            rest = searchable(f"{entry.path} {entry.description[:200]}")
            found.append((label, code, name, f"{code} {name} {rest}"))
        return found
