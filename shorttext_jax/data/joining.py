"""Joining several columns of a file into one text, one path or one list of labels a row."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from shorttext_jax.data import cells, tree
from shorttext_jax.data.cells import CellError, Form
from shorttext_jax.data.columns import shown


def joined_texts(columns: Sequence[Any]) -> pa.Array:
    """Returns each row's filled cells, such as a subject and a body, with a space between them."""
    rows = zip(*(cells.texts(column).to_pylist() for column in columns), strict=True)
    return cells.texts([" ".join(filter(None, map(str.strip, row))) for row in rows])


def joined_steps(columns: Sequence[Any]) -> pa.StructArray:
    """Returns each row's filled cells as one label, such as `Garden > Tools > Rakes`."""
    paths = []
    rows = zip(*(cells.ids(column).to_pylist() for column in columns), strict=True)
    for index, row in enumerate(rows):
        steps = tuple(filter(None, row))
        if steps and not row[0]:
            raise CellError(index, f"has {shown(steps[0])} under an empty top level. Fill that in")
        paths.append(tree.written(steps))
    return cells.lists(pa.array(paths, pa.string()))


def joined_labels(columns: Sequence[Any]) -> pa.StructArray:
    """Returns the labels in all of each row's cells. A row whose cells are empty is unlabelled."""
    rows = zip(*(cells.lists(column).to_pylist() for column in columns), strict=True)
    joined: list[list[str] | str | None] = []
    for row in rows:
        labels = [label for cell in row for label in cell["values"] if label.strip()]
        is_list = len(labels) > 1 or any(cell["form"] != Form.SINGLE for cell in row)
        joined.append(labels if is_list else "".join(labels))
    return cells.lists(joined)
