"""Reading the lines of a list of classes, from a table, a plain file or Python values."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from shorttext_jax.data import sources
from shorttext_jax.data.columns import Batch, Column, Kind, counted, folded, shown
from shorttext_jax.data.labels import line_paths
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.readers.frames import column_cells
from shorttext_jax.data.tables import Table, gather, read_table
from shorttext_jax.data.tree import Path, own_path
from shorttext_jax.util.errors import InputError, warn

# With the role "text", the labels may be a plain file's lines.
_ROLES = {
    "label": ("text", Kind.ID),
    "name": ("name", Kind.TEXT),
    "description": ("description", Kind.TEXT),
    "parent": ("parent", Kind.ID),
    "label_path": ("path", Kind.LIST),
}
_ADVICE = (
    "Say which columns hold what, as in --class_columns=label=Code,name=Title, or list the classes"
    " one a line in a .txt file."
)
_COMMENT = re.compile(r"#+(\s|$|[^\W\d]\S*:)")  # but not `#1 seller` or `#travel`
_CODE_AND_NAME = re.compile(r"(\S+)(?: *\t\s*|\s+[-:\u2013]\s+)(.+)")
_MOSTLY = 0.8


class Entry(NamedTuple):
    """One line of the list. Whatever the line does not give is empty."""

    line: int
    label: str
    name: str
    description: str
    parent: str
    path: Path


def read_entries(
    source: Any, options: DataOptions, class_columns: Any
) -> tuple[list[Entry], Table]:
    """Returns the lines that give a class, and the table, which tells where each line is."""
    table = _table(source, options, named_columns(class_columns))
    paths, path_of_line = line_paths(table) if "path" in table else ([()], [0] * len(table))
    labels, names, descriptions, parents = (
        [unicodedata.normalize("NFC", cell).strip() for cell in table.strings(role) or ()]
        or [""] * len(table)
        for role in ("text", "name", "description", "parent")
    )
    if table.columns.num_columns == 1 and _is_plain(source):
        labels, names = _codes_and_names(["" if _COMMENT.match(x) else x for x in labels], table)
    entries, headings = [], []
    for line, label in enumerate(labels):
        name, description = " ".join(names[line].split()), " ".join(descriptions[line].split())
        path = paths[path_of_line[line]]
        if label:
            entries.append(Entry(line, label, name, description, parents[line], path))
        elif name:
            headings.append(line)
        elif description or path:
            raise InputError(f"{table.where(line)}: the class has no name. Fill in its label.")
    if headings:
        warn(
            f"Left out {counted(len(headings), 'line')} with a name and no label, such as"
            f" {table.where(headings[0])}."
        )
    if not entries:
        raise InputError(f"{table.origin} lists no class. Name at least two.")
    return entries, table


def named_columns(given: Any) -> dict[str, str]:
    """Parses `--class_columns`, such as `label=Code,name=Title`, or takes a dict of the same."""
    if isinstance(given, Mapping):
        pairs = [(str(kind), "=", str(name)) for kind, name in given.items()]
    else:
        # A column's own name may hold a comma.
        pairs = [part.partition("=") for part in re.split(r",(?=[^,=]*=)", given or "") if part]
    found: dict[str, str] = {}
    for kind, sign, name in pairs:
        kind = folded(kind).replace(" ", "_")
        if not sign or kind not in _ROLES or kind in found or not (name or kind != "label"):
            raise InputError(
                f"--class_columns cannot take {shown(kind + sign + name)}. Write pairs such as"
                f" label=Code,name=Title, with each of {', '.join(_ROLES)} at most once."
            )
        found[kind] = name.strip()
    return found


def _table(source: Any, options: DataOptions, named: dict[str, str]) -> Table:
    aliases = {"label": options.label_column, "label_path": options.taxonomy_column}
    taken, columns = set(map(folded, named.values())), []
    for kind, (role, cells) in _ROLES.items():
        if named.get(kind):
            columns.append(Column(role, named[kind], cells, True, _ADVICE, needs_header=True))
        elif kind == "label" or not (kind in named or folded(kind) in taken):
            others = (aliases.get(kind) or kind,)
            columns.append(
                Column(role, kind, cells, kind == "label", _ADVICE, others, needs_header=True)
            )
    is_table = hasattr(source, "columns") or hasattr(source, "column_names")
    if is_table or isinstance(source, str | os.PathLike):
        return read_table(source, columns, DataOptions(encoding=options.encoding), "classes")
    if not isinstance(source, Iterable):
        raise InputError("classes must be a list of names, a dict of descriptions, or a table.")
    if named:
        raise InputError("class_columns names the columns of a table, and classes is not one.")
    values = {"text": column_cells(list(source))}
    if isinstance(source, Mapping):
        values["description"] = list(source.values())
    batch = Batch(values, range(len(values["text"])), "classes, index")
    return gather([batch], columns, "classes", [])


def _is_plain(source: Any) -> bool:
    paths = sources.find_files(str(source)) if isinstance(source, str | os.PathLike) else []
    return any(sources.extension(path) == ".txt" for path in paths)


def _codes_and_names(lines: list[str], table: Table) -> tuple[list[str], list[str]]:
    """Splits lines such as `412 - Garden > Tools` if they begin with codes of their own.

    A list such as `1 - Poor`, `2 - Fair` stays whole: only a tree or a tab shows that it has codes.
    """
    filled = [line for line in lines if line]
    found = {line: match for line in filled if (match := _CODE_AND_NAME.fullmatch(line))}
    codes = {match[1] for match in found.values()}
    has_codes = len(found) == len(codes) >= _MOSTLY * len(set(filled)) and any(
        ("\t" in line or len(own_path(match[2])) > 1) and re.search(r"\d", match[1])
        for line, match in found.items()
    )
    if not has_codes:
        return lines, [""] * len(lines)
    if odd := next((line for line in filled if line not in found), None):
        raise InputError(
            f"{table.where(lines.index(odd))}: {shown(odd)} has no code, unlike the other lines."
            " Give it one, or begin a comment with # and a space."
        )
    labels, names = ([line and found[line][part] for line in lines] for part in (1, 2))
    return labels, names
