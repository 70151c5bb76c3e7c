"""One way in for every source: wanted columns in, a checked Arrow table out."""

import bisect
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from shorttext_jax.data import cells, delimited, records, sources, typed
from shorttext_jax.data.columns import Batch, Column, Kind, positions, shown
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError

_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")
_RULES: dict[Kind, Callable[[Any], pa.Array]] = {
    Kind.TEXT: cells.texts,
    Kind.ID: cells.ids,
    Kind.LIST: cells.lists,
    Kind.WEIGHT: cells.weights,
}


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns that were found, named by role."""

    columns: pa.Table
    origin: str
    where: Callable[[int], str]  # a row's file and line
    left_out: list[str]
    published: bool = False  # someone else's data, which the user cannot be asked to correct

    def __contains__(self, role: str) -> bool:
        return role in self.columns.column_names

    def __len__(self) -> int:
        return self.columns.num_rows

    def strings(self, role: str) -> list[str] | None:
        return self.columns[role].to_pylist() if role in self else None


def read_table(source: Any, columns: Sequence[Column], options: DataOptions, name: str) -> Table:
    """Reads a path, a glob, or a table in memory, which messages then call `name`."""
    if not isinstance(source, str | os.PathLike):
        return gather(typed.read_frame(source, columns, name), columns, name, [])
    left_out: list[str] = []
    paths = sources.find_files(str(source))
    batches = (batch for path in paths for batch in _read_file(path, columns, options, left_out))
    table = gather(batches, columns, str(source), left_out)
    return dataclasses.replace(table, published=bool(options.format))


def read_parts(source: str, columns: Sequence[Column], options: DataOptions) -> Iterator[Table]:
    """As `read_table`, a batch at a time."""
    for path in sources.find_files(source):
        for batch in _read_file(path, columns, options, []):
            yield gather([batch], columns, source, [])


def gather(
    batches: Iterable[Batch], columns: Sequence[Column], origin: str, left_out: list[str]
) -> Table:
    """Applies the cell rules. A column that only some batches have is empty in the others."""
    parts, places, starts = [], [], [0]
    for batch in batches:
        found = [column for column in columns if column.role in batch.cells]
        parts.append({column.role: _checked(batch, column) for column in found})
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

    return Table(pa.table(joined), origin, where, left_out)


def _empty(column: Column, rows: int) -> pa.Array:
    return _RULES[column.kind](pa.nulls(rows, pa.string()))


def _checked(batch: Batch, column: Column) -> pa.Array:
    values = batch.cells[column.role]
    try:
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


def _read_file(
    path: Path, columns: Sequence[Column], options: DataOptions, left_out: list[str]
) -> Iterator[Batch]:
    extension, encoding = sources.extension(path), options.encoding
    if extension in (".parquet", ".pq"):
        return typed.read_parquet(path, columns)
    if extension in _EXCEL:
        return typed.read_excel(path, columns, options.sheet, left_out)
    start = sources.read_start(path, encoding)
    if extension in _JSON:
        return records.read_json(path, columns, encoding, literals=options.format == "amazon_meta")
    if extension not in _DELIMITED and records.LABEL_PREFIX in start:
        return records.read_lines(path, columns, encoding, labelled=True)
    if extension not in (*_DELIMITED, ".txt"):
        raise InputError(
            f"{path} has no known extension. Use .csv, .tsv, .json, .jsonl, .parquet, .xlsx or"
            " .txt, with or without .gz."
        )
    header = delimited.locate_header(start, columns, tabs_first=extension != ".csv")
    if extension == ".txt" and [column.role for column in columns if column.required] == ["text"]:
        titled_list = header.title_rows and len(header.names) == 1
        if titled_list or "text" not in positions(header.names, columns, str(path)):
            return records.read_lines(path, columns, encoding, labelled=False)
    # Amazon's own files have no quoting, but a copy that another program saved may have.
    as_shipped = options.format == "amazon_reviews" and header.delimiter == "\t"
    quoted = not as_shipped or start.startswith('"')
    return delimited.read_delimited(path, header, columns, encoding, left_out, quoted=quoted)
