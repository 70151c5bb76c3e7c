"""The tree of classes: labels that are paths, and the nodes at each depth."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.util.characters import normalize

Path = tuple[str, ...]

BETWEEN_STEPS = re.compile(r"\s*-?>+(?![=>])\s*")


def written(path: Path) -> str:
    """Returns a path as a label, such as `A > B > C`."""
    return " > ".join(path)


def path_key(path: Path) -> Path:
    """Returns a path without the case and spacing that people vary."""
    return tuple(" ".join(normalize(step).split()) for step in path)


def own_path(label: str) -> Path:
    """Returns the steps of a label such as `A > B > C`. Any other, such as `>50K`, is one step."""
    steps = tuple(BETWEEN_STEPS.split(label.strip()))
    return steps if all(steps) else (label,)


def taxonomy(classes: Sequence[str], given: Sequence[Path] | None) -> list[Path] | None:
    """Returns each class's path, or None if no class has one.

    A class takes its `given` path, or else the path that its name spells, or else (). Each node is
    spelt the same way in all the paths.
    """
    paths = []
    for name, path in zip(classes, given or [()] * len(classes), strict=True):
        steps = own_path(name)
        paths.append(path or (steps if len(steps) > 1 else ()))
    if not any(paths):
        return None
    spellings: dict[Path, str] = {}
    return [
        tuple(spellings.setdefault(path_key(path[: at + 1]), step) for at, step in enumerate(path))
        for path in paths
    ]


def inner_nodes(labels: Sequence[str], classes: Sequence[str]) -> dict[str, Path]:
    """Returns the `labels` that lie above one of the `classes`, each with its path's key."""
    keys = (path_key(own_path(name)) for name in classes)
    above = {key[:depth] for key in keys for depth in range(1, len(key))}
    return {name: key for name in labels if (key := path_key(own_path(name))) in above}


@dataclasses.dataclass(frozen=True)
class Level:
    """The tree's nodes at one depth. A class that ends above that depth counts as a node."""

    depth: int
    nodes: list[Path]
    of_class: Int[np.ndarray, " classes"]

    @classmethod
    def all_of(cls, classes: Sequence[str], paths: Sequence[Path]) -> list[Self]:
        """Returns every level from the top down. The last has a node for each class."""
        paths = [path or (name,) for name, path in zip(classes, paths, strict=True)]
        # Classes that share a path hang below it.
        counts = collections.Counter(paths)
        paths = [p + (name,) * (counts[p] > 1) for name, p in zip(classes, paths, strict=True)]
        levels = []
        for depth in range(1, max(map(len, paths)) + 1):
            numbers: dict[Path, int] = {}
            of_class = [numbers.setdefault(path[:depth], len(numbers)) for path in paths]
            levels.append(cls(depth, list(numbers), np.array(of_class)))
        return levels

    @property
    def members(self) -> sparse.csr_array:
        """The classes × nodes matrix that is 1 where a class lies under a node."""
        return sparse.eye_array(len(self.nodes), dtype=np.float32, format="csr")[self.of_class]
