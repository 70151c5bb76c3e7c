"""The tree that a list of classes gives: by parents, by paths, or by names that are paths.

A path is made of names and not of codes, since models read it as words.
"""

import collections
from collections.abc import Callable, Mapping

from shorttext_jax.data.columns import shown
from shorttext_jax.data.tree import Path, own_path, path_key
from shorttext_jax.util.errors import InputError

_NO_PARENT = ("", "-", "0", "-1", "none", "null", "nan", "na", "n/a")


def paths_by_parent(
    parents: Mapping[str, str], names: Mapping[str, str], key: Callable[[str], str], origin: str
) -> tuple[dict[str, Path], set[str]]:
    """Returns each label's path, and the labels that have children.

    A parent is given by its label or its name. One that is not listed is a top of the tree, unless
    it is the only top, as `TOTAL` is in many books.
    """
    uses = collections.Counter(map(key, names.values()))
    label_of = {key(name): label for label, name in names.items() if uses[key(name)] == 1}
    label_of |= {key(label): label for label in parents}
    found = {parent: label_of.get(key(parent)) for parent in set(parents.values())}
    for parent in sorted(parent for parent, label in found.items() if not label):
        if uses[key(parent)]:
            raise InputError(
                f"{origin}: several classes have the name {shown(parent)}, which is given as a"
                " parent. Give parents by their codes."
            )
        if parent.lower() not in _NO_PARENT:
            found[parent] = label_of.setdefault(key(parent), parent)
    parent_of = {label: found[parent] for label, parent in parents.items()}
    above = {label: parent for label, parent in parent_of.items() if parent and parent != label}
    inner = set(above.values())
    if len(tops := (inner | parents.keys()) - above.keys()) == 1 and not tops & parents.keys():
        above = {label: parent for label, parent in above.items() if parent not in tops}
        inner -= tops

    steps = {label: _step(names.get(label, label)) for label in (*parents, *inner)}
    siblings = collections.Counter((above.get(label), key(step)) for label, step in steps.items())
    for label, step in steps.items():
        if siblings[above.get(label), key(step)] > 1:
            steps[label] = f"{step} ({_step(label)})"
    paths: dict[str, Path] = {}
    for label in steps if above else ():
        line = [label]
        while line[-1] in above and line[-1] not in paths:
            if (parent := above[line[-1]]) in line:
                raise InputError(
                    f"{origin}: {shown(parent)} is its own ancestor. Correct the parents, or name"
                    " their column with --class_columns."
                )
            line.append(parent)
        for node in reversed(line):
            paths.setdefault(node, (*paths.get(above.get(node, ""), ()), steps[node]))
    return paths, inner


def readable_paths(paths: Mapping[str, Path], names: Mapping[str, str]) -> dict[str, Path]:
    """Returns the paths with names in place of codes. Without paths, the names may be paths."""
    if paths:
        return {
            label: tuple(_step(names[step]) if step in names else step for step in path)
            for label, path in paths.items()
        }
    spelt = {label: own_path(name) for label, name in names.items()}
    return spelt if 2 * sum(len(path) > 1 for path in spelt.values()) >= len(spelt) else {}


def listed_nodes(paths: Mapping[str, Path], names: Mapping[str, str]) -> dict[str, Path]:
    """Returns the path of each code that lies above another."""
    above = {path[:depth] for path in paths.values() for depth in range(1, len(path))}
    return {
        label: path
        for label, path in paths.items()
        # A path that leaves its class out is its parent's.
        if path in above and label in names and _ends_in(path, names[label])
    }


def _ends_in(path: Path, name: str) -> bool:
    return path_key(path[-1:]) in (path_key(own_path(name)[-1:]), path_key((_step(name),)))


def _step(name: str) -> str:
    """Returns a name as one step of a path. A `>` in it, as in `Vans >3.5 t`, would make two."""
    return name.replace(">", "\uff1e")
