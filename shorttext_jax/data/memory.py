"""Reading data that is already in memory, under the same rules as files."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.data import cells
from shorttext_jax.data.columns import FEATURE, Batch, Column, Kind
from shorttext_jax.data.dataset import Cells
from shorttext_jax.data.readers.frames import column_cells
from shorttext_jax.data.tables import Table, gather
from shorttext_jax.util.errors import InputError


def as_texts(values: Any, name: str) -> list[str]:
    """Returns a list, array or series as strings. A missing value is "", and 7.0 is "7"."""
    if type(values) is list and all(map(_is_clean, values)):
        return values.copy()  # Arrow would take a fifth of a student's time on one text
    if isinstance(values, str | bytes):
        raise InputError(f"{name} is a single string. Pass a list of strings, such as [text].")
    if not isinstance(values, Iterable) or isinstance(values, Mapping | Set):
        raise InputError(f"{name} must be a list or a column, not a {type(values).__name__}.")
    if (shape := getattr(values, "shape", (0,)))[1:] == (1,) and not sparse.issparse(values):
        values = np.asarray(values)[:, 0]
    elif len(shape) != 1:
        raise InputError(f"{name} must be one column, but its shape is {tuple(shape)}.")
    try:
        return cells.texts(column_cells(values), whole=True).to_pylist()
    except cells.CellError as error:
        raise InputError(f"{name}[{error.index}] {error}.") from None


def _is_clean(value: Any) -> bool:
    return type(value) is str and len(value) <= cells.MAX_CELL_LENGTH and value.isprintable()


def table_of_columns(
    texts: list[str],
    labels: list[list[str] | None],
    *,
    ids: list[str] | None = None,
    contexts: list[str] | None = None,
    split: list[str] | None = None,
    taxonomy: list[str] | None = None,
    weights: list[float] | None = None,
    features: Cells | None = None,
) -> Table:
    """Returns the columns as a checked table. Each must have one value for each text."""
    # A lone label is a plain cell, which may be a list that was saved as text.
    label_cells = [row[0] if row and len(row) == 1 else row for row in labels]
    given: dict[Column, list[Any] | None] = {
        Column("text", "texts"): texts,
        Column("label", "labels", Kind.LIST): label_cells,
        Column("id", "ids", Kind.ID): ids,
        Column("context", "context"): contexts,
        Column("split", "split", Kind.ID): split,
        Column("path", "taxonomy", Kind.LIST): taxonomy,
        Column("weight", "sample_weight", Kind.WEIGHT): weights,
    }
    given |= {Column(FEATURE + name, name): values for name, values in (features or {}).items()}
    present = {column: values for column, values in given.items() if values is not None}
    for column, values in present.items():
        if len(values) != len(texts):
            raise InputError(
                f"The length of {column.name} is {len(values):,}, but that of the texts is"
                f" {len(texts):,}. Give one for each text."
            )
    by_role = {column.role: values for column, values in present.items()}
    return gather([Batch(by_role, range(len(texts)), "index")], list(present), "The data", [])
