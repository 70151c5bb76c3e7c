"""Tables whose cells have types: Parquet, Excel, and pandas, Polars and Arrow in memory."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine

from shorttext_jax.data import sources
from shorttext_jax.data.columns import (
    MAX_TITLE_ROWS,
    Batch,
    Column,
    counted,
    find_header,
    folded,
    likeliest_header,
    listing,
    require,
    shown,
)
from shorttext_jax.errors import InputError

BATCH_ROWS = 1 << 16


def read_parquet(path: Path, columns: Sequence[Column]) -> Iterator[Batch]:
    with sources.open_bytes(path) as raw:
        try:
            file = pq.ParquetFile(raw, pre_buffer=False)
            header = file.schema_arrow.names
            names = {role: header[i] for role, i in require(header, columns, str(path)).items()}
            done = 0
            for batch in file.iter_batches(BATCH_ROWS, columns=sorted(set(names.values()))):
                cells = {role: batch[name] for role, name in names.items()}
                yield Batch(cells, range(done + 1, done + len(batch) + 1), f"{path}, row")
                done += len(batch)
            if done != file.metadata.num_rows:
                raise OSError("rows are missing")
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{path} is not a whole Parquet file ({reason}). Check its extension, or save it"
                " again."
            ) from error


def read_excel(
    path: Path, columns: Sequence[Column], sheet: str, left_out: list[str]
) -> Iterator[Batch]:
    """Reads the named sheet, or else the first that has the required columns."""
    sheets = _sheets(path, sheet)
    starts = {
        name: [[*map(str, row)] for row in rows[: MAX_TITLE_ROWS + 1]]
        for name, rows in sheets.items()
    }
    fitting = {name: best[1] for name in sheets if (best := find_header(starts[name], columns))}
    name = next(iter(fitting or sheets))
    origin = f"{path}, sheet {shown(name)}"
    top = fitting.get(name, 0)
    header = starts[name][top] if fitting else likeliest_header(starts[name])
    found = require(header, columns, origin)
    if len(fitting) > 1:
        left_out.append(f"the sheets {listing(list(fitting)[1:])} of {path}; --sheet chooses one")
    filled = [i for i, row in enumerate(sheets[name]) if any(str(cell).strip() for cell in row)]
    if titles := sum(index < top for index in filled):
        left_out.append(f"{counted(titles, 'row')} above the header of {path}")
    below = range(top + 1, filled[-1] + 1)
    # In a single column an empty row is an empty text, and predictions must stay aligned.
    single = sum(bool(cell.strip()) for cell in header) == 1
    kept = below if single else [index for index in filled if index > top]
    if len(kept) < len(below):
        left_out.append(f"{counted(len(below) - len(kept), 'blank row')} in {path}")
    cells = {role: [_as_shown(sheets[name][i][at]) for i in kept] for role, at in found.items()}
    yield Batch(cells, [index + 1 for index in kept], f"{origin}, row")


def read_frame(frame: Any, columns: Sequence[Column], origin: str) -> Iterator[Batch]:
    header = getattr(frame, "column_names", None)
    if header is None:
        header = list(getattr(frame, "columns", []))
    if not header:
        raise InputError(
            f"{origin} must be a path or a pandas, Polars or Arrow table with named columns,"
            f" not a {type(frame).__name__}."
        )
    found = require([*map(str, header)], columns, origin)
    whole = {role: column_cells(frame[header[index]]) for role, index in found.items()}
    for start in range(0, len(frame), BATCH_ROWS):
        end = min(start + BATCH_ROWS, len(frame))
        cells = {role: column[start:end] for role, column in whole.items()}
        yield Batch(cells, range(start + 1, end + 1), f"{origin}, row")


def column_cells(column: Any) -> pa.Array | list[Any]:
    """An Arrow array where the column has one type, and otherwise its Python values."""
    if hasattr(column, "dtype") and str(column.dtype).lower() != "object":
        try:
            column = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column)
        except (pa.ArrowException, UnicodeError):
            return list(column)
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    return column if isinstance(column, pa.Array) else list(column)


def _sheets(path: Path, wanted: str) -> dict[str, list[list[Any]]]:
    with sources.open_bytes(path) as raw:
        content = io.BytesIO(raw.read())
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(content)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
            if not wanted or folded(name) == folded(wanted)
        }
    except (python_calamine.CalamineError, OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole Excel file ({error}). Check its extension, or save it again."
        ) from error
    if wanted and not sheets:
        raise InputError(
            f"{path} has no sheet {shown(wanted)}. Set --sheet to one of"
            f" {listing(book.sheet_names, 15)}."
        )
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        raise InputError(f"{path} is empty. Name a file that has rows.")
    return sheets


def _as_shown(cell: Any) -> Any:
    """Excel stores every number as a float, but shows 7.0 as 7."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
