"""Labels that depend on more than one column: `--label_columns`, and an annotator's verdict."""

import collections
import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import cells
from shorttext_jax.data.columns import Column, Kind, counted
from shorttext_jax.data.formats import MARK
from shorttext_jax.data.joining import joined_labels
from shorttext_jax.data.tables import Table
from shorttext_jax.util.errors import InputError

VERDICT = Column("verdict", "answer", Kind.CELL, join=lambda columns: cells.anything(columns[0]))
"""The column in which Prodigy records whether a person accepted the row's label."""

_STRAY_SHARE = 0.1


def with_marks_as_labels(table: Table, known: Sequence[str] = ()) -> Table:
    """Returns the table with the labels that `--label_columns` give.

    Either each column is a class and its cells are marks, or the cells are themselves labels.
    The `known` classes of a model settle which, where there are any.
    """
    roles = [role for role in table.columns.column_names if role.startswith(MARK)]
    names = [role.removeprefix(MARK) for role in roles]
    rows = list(zip(*(table.columns[role].to_pylist() for role in roles), strict=True))
    try:
        if _holds_marks(names, rows, known):
            labels = cells.lists([dict(zip(names, row, strict=True)) for row in rows])
        else:
            labels = joined_labels([*map(list, zip(*_without_padding(rows), strict=True))])
    except cells.CellError as error:
        raise InputError(f"{table.where(error.index)} {error}.") from None
    return table.with_column("label", labels)


def without_rejected_labels(table: Table) -> Table:
    """Returns the table with no label in the rows whose `VERDICT` is other than `accept`."""
    if VERDICT.role not in table:
        return table
    verdicts = pc.utf8_lower(table.columns[VERDICT.role])
    table = dataclasses.replace(table, columns=table.columns.drop(VERDICT.role))
    filled = cells.as_mask(pc.not_equal(verdicts, ""))
    rejected = filled & cells.as_mask(pc.not_equal(verdicts, "accept"))
    valid = cells.as_mask(pc.is_in(verdicts, pa.array(["accept", "reject", "ignore"])))
    # A column that mostly holds other values has answers of another kind, as to a question.
    if not rejected.any() or 2 * valid.sum() <= filled.sum():
        return table
    labels = pa.chunked_array([*table.columns["label"].chunks, cells.lists([None])])
    places = np.where(rejected, len(table), np.arange(len(table)))
    left_out = f"{counted(int(rejected.sum()), 'label')} whose answer is not 'accept'"
    table = table.with_column("label", labels.take(places))
    return dataclasses.replace(table, left_out=[*table.left_out, left_out])


def _holds_marks(names: list[str], rows: list[tuple[str, ...]], known: Sequence[str]) -> bool:
    """Returns whether the cells are meant as marks, even if some of them are not valid ones."""
    counts = collections.Counter(cell for row in rows for cell in row if cell)
    if not (counts and set(names).isdisjoint(known)):
        return True
    if not counts.keys().isdisjoint(known):
        return False
    marks = {cell: cells.mark(cell) for cell in counts}
    ticks = sum(count for cell, count in counts.items() if marks[cell])
    others = sum(count for cell, count in counts.items() if marks[cell] is None)
    if others <= max(1, _STRAY_SHARE * ticks):
        return True
    # A row lists a label once, but it often repeats a rating, or a mark such as `Checked`.
    filled = ([cell for cell in row if cell and marks[cell] is not False] for row in rows)
    repeating = sum(len(set(row)) < len(row) for row in filled)
    is_scale = len(counts) <= 2 or all(re.match(cells.NUMBER, cell) for cell in counts)
    return is_scale and repeating > _STRAY_SHARE * len(rows)


def _without_padding(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Empties the zeros that fill a row's unused columns. A 0 before another code is a code."""
    after_zero = {cell for row in rows if "0" in row for cell in row[row.index("0") :]}
    if after_zero - {"0", ""} or not any("0" in row[1:] for row in rows):
        return rows
    return [tuple("" if cell == "0" else cell for cell in row) for row in rows]
