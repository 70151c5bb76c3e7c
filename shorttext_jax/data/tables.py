"""Reading the wanted columns of any source into an Arrow table whose cells are checked."""

import bisect
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from shorttext_jax.data import cells, sources
from shorttext_jax.data.columns import FEATURE, Batch, Column, Kind, folded, shown
from shorttext_jax.data.dataset import Cells, LinkTables, Query
from shorttext_jax.data.options import LINE_PER_LABEL, DataOptions
from shorttext_jax.data.readers.files import read_file
from shorttext_jax.data.readers.frames import read_frame
from shorttext_jax.util.errors import InputError

_RULES: dict[Kind, Callable[[Any], pa.Array]] = {
    Kind.TEXT: cells.texts,
    Kind.ID: cells.ids,
    Kind.LIST: cells.lists,
    Kind.CELL: cells.anything,
    Kind.WEIGHT: cells.weights,
}


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns that were found in a source, named by their roles."""

    columns: pa.Table
    origin: str
    where: Callable[[int], str]  # gives a row's file and line, for a message
    left_out: list[str]
    published: bool = False  # someone else's data, which the user cannot be asked to correct
    line_per_label: bool = False  # an id with several labels is repeated, once for each
    header: Sequence[str] = ()  # the names of the source's columns, with joined ones as one

    def __contains__(self, role: str) -> bool:
        return role in self.columns.column_names

    def __len__(self) -> int:
        return self.columns.num_rows

    def with_column(self, role: str, values: Any) -> "Table":
        """Returns a copy in which this column is added or replaced."""
        others = self.columns.drop(role) if role in self else self.columns
        return dataclasses.replace(self, columns=others.append_column(role, values))

    def strings(self, role: str) -> list[str] | None:
        """Returns a column as a list, or None if the table lacks it."""
        return self.columns[role].to_pylist() if role in self else None


def feature_cells(columns: pa.Table) -> Cells:
    """Returns the cells of `--feature_columns`, by their column's name."""
    roles = [role for role in columns.column_names if role.startswith(FEATURE)]
    return {role.removeprefix(FEATURE): columns[role].to_pylist() for role in roles}


def query_of(columns: pa.Table, links: LinkTables | None = None) -> Query:
    """Returns a table's lines as rows to classify. Its columns must be named by role."""
    ids = columns["id"].to_pylist() if "id" in columns.column_names else None
    return Query(columns["text"].to_pylist(), ids, links, feature_cells(columns))


def read_table(source: Any, columns: Sequence[Column], options: DataOptions, name: str) -> Table:
    """Reads a path, a glob or a table in memory. Messages call a table in memory by `name`."""
    if not isinstance(source, str | os.PathLike):
        return gather(read_frame(source, columns, name), columns, name, [])
    left_out: list[str] = []
    paths = sources.find_files(str(source))
    batches = (batch for path in paths for batch in read_file(path, columns, options, left_out))
    table = gather(batches, columns, str(source), left_out)
    repeats = options.format in LINE_PER_LABEL
    published = options.format not in ("", "label_studio")
    return dataclasses.replace(table, published=published, line_per_label=repeats)


def read_parts(source: str, columns: Sequence[Column], options: DataOptions) -> Iterator[Table]:
    """Yields a path's or a glob's rows a batch at a time, so that few are in memory at once."""
    for path in sources.find_files(source):
        for batch in read_file(path, columns, options, []):
            yield gather([batch], columns, source, [])


def gather(
    batches: Iterable[Batch], columns: Sequence[Column], origin: str, left_out: list[str]
) -> Table:
    """Checks and converts the batches' cells, and joins the batches into one table.

    A column that only some batches have is empty in the others.
    """
    parts, places, starts, header = [], [], [0], dict[str, None]()
    joined_names = {folded(part): column.name for column in columns for part in column.parts}
    plain_texts = any(column.role == "text" and not column.convert for column in columns)
    for batch in map(_row_per_text, batches) if plain_texts else batches:
        found = [c for c in columns if c.role in batch.cells or c.part_roles(batch.cells)]
        parts.append({column.role: _checked(batch, column) for column in found})
        header |= dict.fromkeys(joined_names.get(folded(name), name) for name in batch.header)
        places.append((batch.place, batch.numbers))
        starts.append(starts[-1] + len(batch.numbers))
    joined = {
        column.role: pa.chunked_array(
            [
                part[column.role] if column.role in part else _empty(column, len(numbers))
                for part, (_, numbers) in zip(parts, places, strict=True)
            ]
            or [_empty(column, 0)]
        )
        for column in columns
        if column.required or any(column.role in part for part in parts)
    }

    def where(row: int) -> str:
        index = bisect.bisect_right(starts, row) - 1
        place, numbers = places[index]
        return f"{place} {numbers[row - starts[index]]}"

    return Table(pa.table(joined), origin, where, left_out, header=list(header))


def concatenated(tables: Sequence[Table]) -> Table:
    """Returns the tables one after another. A column that only some have is empty in the others."""
    starts = [0, *itertools.accumulate(map(len, tables))]
    types = {field.name: field.type for table in tables for field in table.columns.schema}

    def column(table: Table, role: str) -> Any:
        nothing = pa.nulls(len(table), pa.string())
        rule = cells.lists if pa.types.is_struct(types[role]) else cells.texts
        return table.columns[role] if role in table else rule(nothing)

    def where(row: int) -> str:
        index = bisect.bisect_right(starts, row) - 1
        return tables[index].where(row - starts[index])

    joined = pa.concat_tables(pa.table({role: column(t, role) for role in types}) for t in tables)
    left_out = [what for table in tables for what in table.left_out]
    return dataclasses.replace(tables[0], columns=joined, where=where, left_out=left_out)


def _empty(column: Column, rows: int) -> pa.Array:
    return _RULES[column.kind](pa.nulls(rows, pa.string()))


def _checked(batch: Batch, column: Column) -> pa.Array:
    """Returns one column of a batch in its final type. An error names the bad cell's row."""
    try:
        if column.join and (roles := column.part_roles(batch.cells)):
            # A part that every record of this batch lacks is empty.
            roles = [*map(column.part_role, range(len(column.parts)))] or roles
            return column.join([batch.cells.get(r, [None] * len(batch.numbers)) for r in roles])
        values = batch.cells[column.role]
        if column.convert:
            values = _converted(values, column.convert)
        return _RULES[column.kind](values)
    except cells.CellError as error:
        place = f"{batch.place} {batch.numbers[error.index]}"
        raise InputError(f"{place}: {shown(column.name)} {error}.") from None
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise InputError(
            f"{batch.place} {batch.numbers[0]} or later: {shown(column.name)} cannot be read"
            f" ({error}). Store it as text."
        ) from error


def _converted(values: Any, convert: Callable[[Any], Any]) -> list[Any]:
    converted = []
    for index, cell in enumerate(values.to_pylist() if isinstance(values, pa.Array) else values):
        try:
            converted.append(None if cell is None else convert(cell))
        except (LookupError, TypeError, ValueError, AttributeError):
            problem = "is not as its publisher writes it. Check --format"
            raise cells.CellError(index, problem) from None
    return converted


def _row_per_text(batch: Batch) -> Batch:
    """Makes a row of each text in a cell that lists several, as an intent lists its examples."""
    texts = batch.cells.get("text", [])
    if isinstance(texts, pa.Array):
        texts = texts.to_pylist() if pa.types.is_nested(texts.type) else []
    if list not in set(map(type, texts)):
        return batch
    listed = [cell if isinstance(cell, list) else [cell] for cell in texts]
    flat = list(itertools.chain(*listed))
    if all(isinstance(text, str) and text.isascii() and " " not in text for text in flat):
        raise InputError(
            f"{batch.place} {batch.numbers[0]}: the texts are lists of single words. Join each"
            " text's words with spaces."
        )
    rows = [row for row, cell in enumerate(listed) for _ in cell]
    repeated = {
        role: values.take(rows) if isinstance(values, pa.Array) else [values[row] for row in rows]
        for role, values in batch.cells.items()
    }
    numbers = [batch.numbers[row] for row in rows]
    return dataclasses.replace(batch, cells=repeated | {"text": flat}, numbers=numbers)
