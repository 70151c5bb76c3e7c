"""What else a file may call a class: its name, its path, or a label that it once had."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.columns import listing, shown
from shorttext_jax.data.kept_corrections import Correction, RowLabels
from shorttext_jax.data.tree import Path, own_path, path_key, written
from shorttext_jax.util.errors import InputError

_CODE_THEN_NAME = re.compile(r"(\S+?)(?:\s*[-:\u2013]\s+|\s+)(.+)")
_MOST_FORMER_ROWS = 256  # ways to write one row's labels with former ones


@dataclasses.dataclass(frozen=True, eq=False)
class Aliases:
    """Reads a label as the class that it stands for. Readers find it in `DataOptions`."""

    classes: Sequence[str] = ()  # The class map has been applied to these, and to the next three.
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    paths: Mapping[str, str] = dataclasses.field(default_factory=dict)  # with steps joined by ">"
    nodes: Mapping[str, Path] = dataclasses.field(default_factory=dict)
    class_map: ClassMap = dataclasses.field(default_factory=ClassMap)

    def __bool__(self) -> bool:
        return bool(self.names or self.nodes or self.class_map)

    def meanings(self, label: str) -> list[str]:
        """Returns the codes of which `label` is the name or the path. A code is nobody's name."""
        if label in self._classes or label in self.class_map or not (self.names or self.nodes):
            return []
        if found := self._codes.get(self.class_map.key(label)):
            return [] if found == [label] else found
        if not (both := _CODE_THEN_NAME.fullmatch(label)):  # as in `1002 - Rakes`
            return []
        named = self._codes.get(self.class_map.key(both[2]), [])
        return [both[1]] if both[1] in named or (self.names and both[1] in self._old_codes) else []

    def code(self, label: str, place: str = "") -> str:
        """Returns the code that `label` names, or else `label`. `place` is for the error."""
        if len(codes := self.meanings(label)) > 1:
            raise InputError(
                f"{place}{': ' * bool(place)}{shown(label)} is the name of {len(codes):,} classes:"
                f" {listing(codes)}. Write the code of the one that is meant."
            )
        return codes[0] if codes else label

    def current(self, label: str, place: str = "") -> str | None:
        """Returns the class that a label stands for today, or None if that is retired."""
        return self.class_map(self.code(label, place))

    def of_row(self, labels: RowLabels) -> RowLabels:
        """Returns a row's labels as they are today. With only retired ones, it is unlabelled."""
        if not (labels and self):
            return labels
        return tuple(sorted(set(filter(None, map(self.current, labels))))) or None

    def of_correction(self, correction: Correction) -> Correction:
        labels, data_labels = self.of_row(correction.labels), self.of_row(correction.data_labels)
        return dataclasses.replace(correction, labels=labels, data_labels=data_labels)

    def former_rows(self, labels: RowLabels) -> Iterable[RowLabels]:
        """Returns the ways in which a row that has these labels today may have been written."""
        if not (labels and self):
            return [labels]
        ways = [
            [label, *self._former.get(label, ()), *filter(None, [self.names.get(label)])]
            for label in labels
        ]
        return itertools.islice(itertools.product(*ways), _MOST_FORMER_ROWS)

    def inner_nodes(self, labels: Iterable[str]) -> dict[str, Path]:
        """Returns the `labels` that are the codes of inner nodes, each with its path's key."""
        return {label: path_key(self.nodes[label]) for label in labels if label in self.nodes}

    @functools.cached_property
    def _classes(self) -> set[str]:
        return set(self.classes)

    @functools.cached_property
    def _old_codes(self) -> set[str]:
        return {old for old, _ in self.class_map.changes if any(map(str.isdigit, old))}

    @functools.cached_property
    def _former(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for old, new in self.class_map.changes:
            found[new].append(old)
        return found

    @functools.cached_property
    def _codes(self) -> dict[str, list[str]]:
        """The codes that each key may mean. An earlier kind of match hides a later one."""
        paths = {code: own_path(path) for code in self.names if (path := self.paths.get(code))}
        kinds = (
            ((code, code) for code in (*self.classes, *self.nodes)),
            self.names.items(),
            ((code, written(path)) for code, path in (*paths.items(), *self.nodes.items())),
            ((code, own_path(name)[-1]) for code, name in self.names.items() if ">" in name),
            ((code, path[-1]) for code, path in self.nodes.items()),
        )
        found: dict[str, list[str]] = {}
        for kind in kinds:
            codes = collections.defaultdict[str, dict[str, None]](dict)
            for code, alias in kind:
                codes[self.class_map.key(alias)][code] = None
            found = {key: list(alike) for key, alike in codes.items()} | found
        return found
