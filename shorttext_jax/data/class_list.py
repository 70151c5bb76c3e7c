"""`--classes`: the classes that a user lists, each perhaps with a description and a path."""

import dataclasses
import os
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.columns import Batch, Column, Kind, shown
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.labels import label_key, line_paths
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.readers.frames import column_cells
from shorttext_jax.data.tables import Table, gather, read_table
from shorttext_jax.util.errors import InputError

_ADVICE = "Name the column of classes label, or list them one a line in a .txt file."


@dataclasses.dataclass(frozen=True)
class ClassList:
    descriptions: dict[str, str]  # by name, of every class; "" is none
    paths: dict[str, tuple[str, ...]]

    def added_to(self, data: Dataset) -> Dataset:
        """Returns the data with these classes too. A listed path replaces that of the rows."""
        data = with_classes(data, list(self.descriptions))
        of_rows = data.paths or [()] * len(data.classes)
        paths = [
            self.paths.get(name, path) for name, path in zip(data.classes, of_rows, strict=True)
        ]
        return dataclasses.replace(
            data, paths=paths if any(paths) else None, descriptions=self.descriptions
        )


def read_classes(source: Any, options: DataOptions, known: Iterable[str] = ()) -> ClassList:
    """Reads the classes from a file, a table, a list of names, or a dict of descriptions by name.

    A class that is listed twice has both descriptions. One that matches a `known` class takes its
    spelling.
    """
    table = _table(source, options)
    key = str if options.exact_labels else label_key
    spellings = {key(name): name for name in known}
    distinct_paths, path_of_line = (
        line_paths(table) if "path" in table else ([()], [0] * len(table))
    )
    descriptions: dict[str, dict[str, None]] = {}
    paths: dict[str, tuple[str, ...]] = {}
    lines = table.strings("text") or [], table.strings("description") or [""] * len(table)
    for line, (name, description) in enumerate(zip(*lines, strict=True)):
        path = distinct_paths[path_of_line[line]]
        if not (name := unicodedata.normalize("NFC", name).strip()):
            if description.strip() or path:
                raise InputError(f"{table.where(line)}: the class has no name. Fill in its label.")
            continue
        name = spellings.setdefault(key(name), name)
        descriptions.setdefault(name, {})[" ".join(description.split())] = None
        if path and paths.setdefault(name, path) != path:
            raise InputError(
                f"{table.where(line)}: {shown(name)} has another path above. Give each class one"
                " path, and two classes different labels."
            )
    if not descriptions:
        raise InputError(f"{table.origin} lists no class. Name at least two.")
    return ClassList({name: " ".join(parts).strip() for name, parts in descriptions.items()}, paths)


def _table(source: Any, options: DataOptions) -> Table:
    # As the role "text", the names may be a plain file's lines.
    columns = [
        Column("text", "label", Kind.ID, True, _ADVICE, aliases=(options.label_column,)),
        Column("description", "description"),
        Column("path", "label_path", Kind.LIST, aliases=(options.taxonomy_column or "label_path",)),
    ]
    is_table = hasattr(source, "columns") or hasattr(source, "column_names")
    if is_table or isinstance(source, str | os.PathLike):
        return read_table(source, columns, DataOptions(encoding=options.encoding), "classes")
    if not isinstance(source, Iterable):
        raise InputError("classes must be a list of names, a dict of descriptions, or a table.")
    cells = {"text": column_cells(list(source))}
    if isinstance(source, Mapping):
        cells["description"] = list(source.values())
    return gather(
        [Batch(cells, range(len(cells["text"])), "classes, index")], columns, "classes", []
    )
