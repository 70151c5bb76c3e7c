"""pandas, Polars and Arrow tables in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shorttext_jax.data.columns import Batch, Column, require
from shorttext_jax.util.errors import InputError

BATCH_ROWS = 1 << 16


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
        yield Batch(cells, range(start + 1, end + 1), f"{origin}, row", [*map(str, header)])


def column_cells(column: Any) -> pa.Array | list[Any]:
    """Returns a column as an Arrow array if it has one type, and otherwise as Python values."""
    if hasattr(column, "dtype") and str(column.dtype).lower() != "object":
        try:
            column = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column)
        except (pa.ArrowException, UnicodeError):
            return list(column)
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    return column if isinstance(column, pa.Array) else list(column)
