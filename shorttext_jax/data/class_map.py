"""`--class_map`: which classes are renamed, merged or retired.

No label is both an old name and a new one. Applying a map twice therefore changes nothing more, and
a file may mix old names with new ones.
"""

import dataclasses
import functools
import json
import os
import pathlib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Self

from shorttext_jax.data.columns import Batch, Column, Kind, listing, shown
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import Table, gather, read_table
from shorttext_jax.data.tree import Path, own_path, written
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text

_ADVICE = "Name the column of old labels from, and that of new ones to."
_COLUMNS = [
    Column(name, name, Kind.ID, True, _ADVICE, needs_header=True) for name in ("from", "to")
]


@dataclasses.dataclass(frozen=True)
class ClassMap:
    """Maps old labels to new ones. Build it with `of`, which checks it."""

    changes: tuple[tuple[str, str], ...] = ()  # Sorted pairs. An empty new label retires the class.
    exact_labels: bool = False

    @classmethod
    def of(cls, source: Any, options: DataOptions | None = None) -> Self:
        """Reads a path, a table, another map, or a dict in which None or "" retires a class."""
        options = options or DataOptions()
        table = _table(dict(source.changes) if isinstance(source, ClassMap) else source, options)
        key = str if options.exact_labels else label_key
        cells = (
            [unicodedata.normalize("NFC", cell) for cell in table.strings(role) or ()]
            for role in ("from", "to")
        )
        found: dict[str, tuple[str, str]] = {}
        for line, (old, new) in enumerate(zip(*cells, strict=True)):
            if new and not old:
                raise InputError(
                    f"{table.where(line)}: {shown(new)} has no old label in `from`. Fill it in. A"
                    " new class needs no line here."
                )
            if old and key(first := found.setdefault(key(old), (old, new))[1]) != key(new):
                raise InputError(
                    f"{table.where(line)}: {shown(old)} {_fate(new)} here, but {_fate(first)}"
                    " above. A map cannot split a class. Retire it, and label its rows again."
                )
        return cls(tuple(sorted(found.values())), options.exact_labels).checked(table.origin)

    def checked(self, origin: str) -> Self:
        """Refuses chains and swaps, after which a label in a file could mean either class."""
        for old, new in self.changes:
            if new and self.is_old(new):
                later = self(new) or ""
                advice = f"If {shown(old)} is to follow it, write that on its line. If not, give"
                advice = "Give" if self.key(later) == self.key(old) else advice
                raise InputError(
                    f"{origin}: {shown(old)} {_fate(new)}, and {shown(new)} {_fate(later)}, so"
                    f" {shown(new)} in a file could mean either class. {advice} {shown(old)} a name"
                    " that no class has had."
                )
        return self

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __contains__(self, label: str) -> bool:
        return bool(self.changes) and self.key(label) in self._new_labels

    def __call__(self, label: str) -> str | None:
        """Returns what the label has become, or None if its class is retired."""
        return (self._new_labels.get(self.key(label), label) if self.changes else label) or None

    def __str__(self) -> str:
        changes = [f"{shown(old)} {_fate(new)}" for old, new in self.changes if old != new]
        return "; ".join(changes[:5]) + f"; and {len(changes) - 5:,} more" * (len(changes) > 5)

    def key(self, label: str) -> str:
        return label if self.exact_labels else label_key(label)

    def is_old(self, label: str) -> bool:
        """Returns whether the label is retired, or has become another in more than its spelling."""
        return self.key(self(label) or "") != self.key(label)

    def classes(self, labels: Iterable[str]) -> list[str]:
        """Returns the classes that these labels have become, sorted."""
        return sorted(set(filter(None, map(self, labels))))

    def path(self, path: Path) -> Path:
        """Returns a path that ends in an old label, or spells one, with the new label instead."""
        if not (self.changes and path):
            return path
        if new := written(path) in self and self(written(path)):
            return own_path(new)
        if new := path[-1] in self and self(path[-1]):
            return own_path(new) if len(own_path(new)) > 1 else (*path[:-1], new)
        return path

    def then(self, later: "ClassMap") -> "ClassMap":
        """Returns the map that makes these changes and then the `later` ones.

        Where both name an old label, the later one holds. So a line from a label to itself frees
        that label, or brings its retired class back.
        """
        if not (self and later):
            return later if later else self
        followed = [(old, new and (later(new) or "")) for old, new in self.changes]
        changes = [change for change in followed if change[0] not in later] + [*later.changes]
        both = ClassMap(tuple(sorted(changes)), later.exact_labels)
        if reused := [new for _, new in later.changes if new and both.is_old(new)]:
            raise InputError(
                f"--class_map gives a class the name {listing(reused[:1])}, which old files may"
                f" still use for a class that {_fate(both(reused[0]) or '')}. Choose another name"
                " or, if no file does, add a line with that name in both columns."
            )
        return both

    def write(self, path: pathlib.Path) -> None:
        lines = (json.dumps({"from": a, "to": b}, ensure_ascii=False) for a, b in self.changes)
        write_text(path, "".join(f"{line}\n" for line in lines))

    @functools.cached_property
    def _new_labels(self) -> dict[str, str]:
        return {self.key(old): new for old, new in self.changes}


def _fate(new: str) -> str:
    return f"becomes {shown(new)}" if new else "is retired"


def _table(source: Any, options: DataOptions) -> Table:
    if isinstance(source, Mapping):
        cells = {"from": list(source), "to": list(source.values())}
        batch = Batch(cells, range(len(source)), "class_map, index")
        return gather([batch], _COLUMNS, "class_map", [])
    if isinstance(source, str | os.PathLike) and str(source).endswith(".jsonl"):
        options = DataOptions()  # A run's own copy is UTF-8, whatever its data is.
    return read_table(source, _COLUMNS, DataOptions(encoding=options.encoding), "class_map")
