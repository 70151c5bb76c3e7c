"""The rules that turn a cell of any source into text, a list of texts or a weight."""

import datetime
import decimal
import enum
import json
import re
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data.columns import shown

MAX_CELL_LENGTH = 1_000_000
MAX_WEIGHT = 1e18  # sums of weights must stay finite in float32
WHOLE = r"^([+-]?\d+)\.0+$"  # a whole number that is written with a point
_MARKS = dict.fromkeys(["1", "true", "yes", "y", "x"], True)
_MARKS |= dict.fromkeys(["0", "false", "no", "n", ""], False)

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class Form(enum.IntEnum):
    """How a label cell gave its values."""

    SINGLE = 0
    LIST = 1
    MARKS = 2  # a yes or a no for every class


class CellError(Exception):
    """A cell cannot be read. The caller turns its index into a file and a row."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


class WrittenNumber(str):
    """A JSON number with a fraction, kept as it was written."""


def as_mask(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns Arrow booleans as a NumPy array, in which null is False."""
    return pc.fill_null(flags, False).to_numpy(zero_copy_only=False)


def texts(cells: Any, *, whole: bool = False) -> pa.Array:
    """Returns the cells as strings, with "" for a missing one and `\\n` for every line break.

    If `whole`, the number 7.0 becomes "7".
    """
    strings = pc.fill_null(_strings(cells, whole), "")
    if (pc.max(pc.binary_length(strings)).as_py() or 0) > MAX_CELL_LENGTH:
        too_long = as_mask(pc.greater(pc.utf8_length(strings), MAX_CELL_LENGTH))
        if too_long.any():
            problem = f"is longer than {MAX_CELL_LENGTH:,} characters. Shorten it"
            raise CellError(int(too_long.argmax()), problem)
    if pc.any(pc.match_substring(strings, "\r")).as_py():
        return pc.replace_substring_regex(strings, "\r\n?", "\n")
    return strings


def ids(cells: Any) -> pa.Array:
    """Returns the cells as strings without surrounding spaces. The number 7.0 becomes "7"."""
    return pc.utf8_trim_whitespace(texts(cells, whole=True))


def anything(cells: Any) -> pa.Array:
    """Returns the cells as `ids` does, but writes a list or an object as JSON."""
    if isinstance(cells, pa.Array) and not pa.types.is_nested(cells.type):
        return ids(cells)
    return ids([*map(_as_json, cells.to_pylist() if isinstance(cells, pa.Array) else cells)])


def _as_json(cell: Any) -> Any:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    nested = isinstance(cell, list | tuple | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if nested else cell


def lists(cells: Any) -> pa.StructArray:
    """Returns each cell as a list of `values`, with the `form` in which it gave them."""
    forms: Sequence[Form]
    if isinstance(cells, pa.Array) and not pa.types.is_nested(cells.type):
        flat, forms, lengths = cells, (Form.SINGLE,), np.ones(len(cells), int)
    else:
        if isinstance(cells, pa.Array):
            cells = cells.to_pylist(maps_as_pydicts="lossy")
        forms, rows = (
            zip(*map(_listed, cells, range(len(cells))), strict=True) if cells else ((), ())
        )
        flat, lengths = [value for row in rows for value in row], np.array([*map(len, rows)], int)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    try:
        values = pa.ListArray.from_arrays(offsets, texts(flat))
    except CellError as error:
        raise CellError(int(offsets.searchsorted(error.index, "right")) - 1, str(error)) from None
    form = np.resize(np.array(forms, np.int8), len(cells))
    return pa.StructArray.from_arrays([values, pa.array(form)], ["values", "form"])


def mark(cell: str) -> bool | None:
    """Returns whether a mark such as `1` or `no` says yes, or None if the cell is not a mark."""
    said = cell.strip().lower()
    return _MARKS.get(said if said in _MARKS or not re.match(NUMBER, said) else f"{float(said):g}")


def _marked(marks: dict[Any, Any], index: int) -> list[str]:
    """Returns the names whose mark says yes."""
    names = []
    for name, cell in marks.items():
        if (says_yes := mark(text := _text(cell, index, whole=False))) is None:
            raise CellError(index, f"has {shown(text)} for {shown(str(name))}. Write 1 or 0")
        if says_yes:
            names.append(name)
    return names


def _listed(cell: Any, index: int) -> tuple[Form, Any]:
    """Returns one cell's form and its values."""
    if isinstance(cell, list | tuple | np.ndarray):
        return Form.LIST, cell
    if not isinstance(cell, dict):
        return Form.SINGLE, [cell]
    if isinstance(cell.get("choices"), list):  # as Label Studio writes
        return Form.LIST, cell["choices"]
    if all(mark in (None, "") for mark in cell.values()):
        return Form.SINGLE, []
    return Form.MARKS, _marked(cell, index)


def weights(cells: Any) -> pa.Array:
    """Returns the cells as float32, with null for a missing one. A negative one is an error."""
    numeric = isinstance(cells, pa.Array) and (
        pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    )
    if not numeric:
        written = ids(cells)
        missing = pc.is_in(pc.utf8_lower(written), pa.array(["", "na", "n/a", "nan", "null"]))
        cells = pc.if_else(missing, None, written)
        wrong = as_mask(pc.invert(pc.match_substring_regex(cells, NUMBER)))
        if wrong.any():
            value = shown(cells[wrong.argmax()].as_py())
            raise CellError(int(wrong.argmax()), f"is {value}. Write a number such as 2 or 1.5")
    numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    wrong = (numbers < 0) | (numbers > MAX_WEIGHT)
    if wrong.any():
        value = numbers[wrong.argmax()]
        rule = "must not be negative" if value < 0 else f"must be at most {MAX_WEIGHT:g}"
        raise CellError(int(wrong.argmax()), f"is {value:g}, but {rule}. Correct or remove the row")
    return pa.array(numbers.astype(np.float32), from_pandas=True)


def _strings(cells: Any, whole: bool) -> pa.Array:
    """Returns a column of any type as Arrow strings, which may be null."""
    if isinstance(cells, pa.Array):
        if pa.types.is_dictionary(cells.type):
            return _strings(_strings(cells.dictionary, whole).take(cells.indices), whole)
        if pa.types.is_integer(cells.type) or cells.type in _STRING_TYPES:
            strings = cells.cast(pa.string())
            strings.validate(full=True)  # Parquet does not promise valid UTF-8
            return strings
        if pa.types.is_floating(cells.type):
            numbers = cells.to_numpy(zero_copy_only=False)
            missing = np.isnan(numbers)
            if whole and (missing | ((np.rint(numbers) == numbers) & (abs(numbers) < 1e18))).all():
                integers = np.where(missing, 0, numbers).astype(np.int64)
                return pa.array(integers, mask=missing).cast(pa.string())
            cells = numbers  # NumPy prints a float32 with a float32's digits
        else:
            cells = cells.to_pylist()
    values = [
        cell if type(cell) is str else _text(cell, index, whole) for index, cell in enumerate(cells)
    ]
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:  # half an emoji, as left by cutting a text short
        return pa.array([re.sub("[\ud800-\udfff]", "\ufffd", text) for text in values], pa.string())


def _text(cell: Any, index: int, whole: bool) -> str:
    """Returns one Python value as the text that a file would hold."""
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(cell, WrittenNumber):
        return re.sub(r"\.0+$", "", cell) if whole else str(cell)
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating):
        if np.isnan(cell):
            return ""
        return str(int(cell)) if whole and cell.is_integer() else str(cell)
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise CellError(index, "holds bytes that are not UTF-8. Store it as text") from None
    if isinstance(cell, decimal.Decimal):  # a column's scale pads it with zeros, which are dropped
        return "" if cell.is_nan() else re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{cell:f}")
    times = datetime.date | datetime.time | datetime.timedelta | np.datetime64
    if isinstance(cell, str | int | np.integer | uuid.UUID | times):
        return str(cell)
    raise CellError(index, f"holds a {type(cell).__name__} where text belongs. Flatten it")
