"""A user's rows with all their columns, for the commands that give those rows back."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pyarrow as pa

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.columns import Column, Kind, folded
from shorttext_jax.data.dataset import LinkTables, Query
from shorttext_jax.data.formats import MARK, NEW_ROWS
from shorttext_jax.data.load import links_of, read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import review_columns, review_name
from shorttext_jax.data.rows import MergedRows, merge_rows
from shorttext_jax.data.source_column import SOURCE
from shorttext_jax.data.stream import KEPT
from shorttext_jax.data.tables import Table

Labels = list[list[str] | None]


@dataclasses.dataclass(frozen=True)
class InputRows:
    table: Table
    options: DataOptions
    classes: list[str]

    @classmethod
    def read(cls, source: str, options: DataOptions, classes: list[str]) -> Self:
        """Reads the columns that a model needs, and every other one whose name is unique."""
        roles = [*NEW_ROWS, "label", "context"]
        if not options.is_default("context_column"):  # Only the training file has to have it.
            header = read_data(source, options, NEW_ROWS).header
            roles = roles if folded(options.context_column) in map(folded, header) else roles[:-1]
        table = read_data(source, options, roles, needs_labels=False, known=classes)
        keys = [folded(name) for name in table.header]
        present = [column for column in review_columns(options) if column.role in table]
        taken = {"", folded(SOURCE.name), *(folded(column.name) for column in present)}
        others = [
            Column(KEPT + name, name, Kind.CELL)
            for name, key in zip(table.header, keys, strict=True)
            if keys.count(key) == 1 and not {key, folded(review_name(name))} & taken
        ]
        if others and not options.format:
            table = read_data(source, options, roles, others, needs_labels=False, known=classes)
        return cls(table, options, classes)

    @functools.cached_property
    def merged(self) -> MergedRows:
        return merge_rows(self.table, self.options, [], self.classes)

    @functools.cached_property
    def labels(self) -> Labels:
        return self.merged.label_lists(self.options.multi_label)

    def query(self, links: LinkTables | None = None) -> Query:
        return Query(self.merged.texts, self.merged.ids, links, self.merged.columns)

    def links(self, edges: str = "", interactions: str = "") -> LinkTables | None:
        return links_of(self.table, self.options, edges, interactions)

    def columns(self, rows: np.ndarray, labels: Labels) -> dict[str, pa.Array]:
        """Returns these rows' columns in the file's order, with `labels` in place of theirs."""
        table, options, lines = self.table, self.options, self.merged.first_line[rows]
        spread, found = _spread_labels(labels, options, self.classes), {}
        for column in review_columns(options):
            if column.role == "label":
                found[column.name] = label_cells(labels, options.multi_label)
            elif column.role.startswith(MARK):
                found[column.name] = spread[column.role.removeprefix(MARK)]
            elif column.role == "text":
                found[column.name] = pa.array([self.merged.texts[n] for n in rows], pa.string())
            elif column.role in table:
                found[column.name] = table.columns[column.role].take(lines)
        for role in table.columns.column_names:
            if role.startswith(KEPT):
                found[review_name(role.removeprefix(KEPT))] = table.columns[role].take(lines)
        spellings = {folded(name): name for name in map(review_name, table.header)}
        by_key = {
            folded(name): (spellings.get(folded(name), name), cells)
            for name, cells in found.items()
        }
        return dict(by_key[key] for key in spellings | by_key if key in by_key)

    def followed_by(self, added: dict[str, pa.Array]) -> pa.Table:
        """Returns every line of the file, and then the `added` columns, which have a cell a row.

        A column of the file whose name is taken gains `input_`. An empty one of labels is left out.
        """
        rows, taken = self.merged.row_of_line, set(map(folded, added))
        found = self.columns(rows, [self.labels[row] for row in rows])
        found = {
            f"input_{name}" if folded(name) in taken else name: cells
            for name, cells in found.items()
            if cells.null_count < len(cells)
        }
        return pa.table(found | {name: cells.take(rows) for name, cells in added.items()})


def label_cells(labels: Labels, multi_label: bool) -> pa.Array:
    if multi_label:
        return pa.array(labels, pa.list_(pa.string()))
    return pa.array([row[0] if row else None for row in labels], pa.string())


def _spread_labels(labels: Labels, options: DataOptions, classes: list[str]) -> dict[str, pa.Array]:
    """Returns the cells of `--label_columns`: 1 or 0 if they are classes, or else a label each."""
    columns, aliases = options.listed("label_columns"), options.aliases or Aliases()
    class_of = {name: aliases.current(name) for name in columns}
    if not set(class_of.values()).isdisjoint(classes):
        return {
            name: pa.array([None if row is None else int(own in row) for row in labels], pa.int8())
            for name, own in class_of.items()
        }
    return {
        name: pa.array(
            ["|".join((row or [])[place :: len(columns)]) for row in labels], pa.string()
        )
        for place, name in enumerate(columns)
    }
