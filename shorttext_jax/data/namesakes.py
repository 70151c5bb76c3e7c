"""Telling apart classes that share a name, such as `Garden > Other` and `Kitchen > Other`."""

import collections
import re
from collections.abc import Mapping, Sequence

from shorttext_jax.data.cells import NUMBER
from shorttext_jax.data.tree import Path, own_path, path_key, written

# A path is no stray if it has over this share of the rows that the name's commonest path has...
_LARGE_SHARE = 0.25
# ...or if it has this many rows, and this smaller share.
_MANY_ROWS, _SMALL_SHARE = 10, 0.02


def namesakes(
    counts: Mapping[tuple[str, Path], int], known: Sequence[str]
) -> dict[tuple[str, Path], str]:
    """Returns the class, written as a path, of each label and path whose label alone is ambiguous.

    `counts` holds the number of rows of each label and path. `known` are a model's or a list's
    classes, which keep their names.
    """
    spellings = {path_key(own_path(name)): name for name in (*(pair[0] for pair in counts), *known)}
    settled = set(spellings)
    shared_names = {key[-1:] for key in settled if len(key) > 1}
    whole_paths = _whole_paths(counts)
    votes: dict[str, collections.Counter[Path]] = collections.defaultdict(collections.Counter)
    for pair in sorted(whole_paths, key=lambda pair: (-counts[pair], pair)):
        spellings.setdefault(key := path_key(whole_paths[pair]), written(whole_paths[pair]))
        votes[pair[0]][key] += counts[pair]
    parents = {name: _without_strays(paths) for name, paths in votes.items()}
    found, known_names = {}, set(known)
    for (name, path), whole in whole_paths.items():
        key = path_key(whole)
        if key in settled:
            found[name, path] = spellings[key]
        elif name not in known_names and (len(parents[name]) > 1 or key[-1:] in shared_names):
            same = (other for other in parents[name] if other[-len(key) :] == key)
            found[name, path] = spellings[next(same, parents[name][0])]
    return found


def _whole_paths(counts: Mapping[tuple[str, Path], int]) -> dict[tuple[str, Path], Path]:
    """Returns the path down to the label, for each pair in which the path says what is above it."""
    votes: dict[str, collections.Counter[Path]] = collections.defaultdict(collections.Counter)
    for (name, path), count in counts.items():
        if path:
            votes[name][path_key(path)] += count
    # Paths that leave the label out are its parents only if most labels have just one.
    are_parents = 2 * sum(len(_without_strays(paths)) == 1 for paths in votes.values()) > len(votes)
    found = {}
    for name, path in counts:
        (step,), key = path_key((name,)), path_key(path)
        if not path or len(own_path(name)) > 1 or re.match(NUMBER, name):
            continue
        if key[-1] == step and len(path) > 1:
            found[name, path] = path
        elif are_parents and step not in key:
            found[name, path] = (*path, name)
    return found


def _without_strays(votes: collections.Counter[Path]) -> list[Path]:
    """Returns the paths that have enough rows to be classes, the commonest first."""
    most = max(votes.values())
    kept = [
        path
        for path, rows in votes.most_common()
        if rows == most
        or (rows > 1 and rows > _LARGE_SHARE * most)
        or rows >= max(_MANY_ROWS, _SMALL_SHARE * most)
    ]
    # `Tools > Rakes` is only a shorter way to write `Garden > Tools > Rakes`.
    endings = {path[start:] for path in kept for start in range(1, len(path))}
    return [path for path in kept if path not in endings]
