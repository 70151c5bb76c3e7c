"""Labels as Python holds them: turned into text for training, and back for predictions."""

import itertools
import numbers
import os
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from shorttext_jax.util.errors import InputError

_SEVERAL = list | tuple | set | frozenset | np.ndarray
_READERS: dict[str, Any] = {
    "bool": "True".__eq__,
    "int": lambda name: int(name.partition(".")[0]),
    "float": float,
    "indicator": int,
}


class PythonLabels(NamedTuple):
    names: list[list[str] | None]  # None is an unlabelled row
    multi_label: bool
    kind: str
    indicator_columns: int = 0


def label_names(labels: Any) -> PythonLabels:
    if labels is None or isinstance(labels, str | bytes) or not np.iterable(labels):
        raise InputError("y must hold one label, or one list of labels, for each text.")
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        return PythonLabels(_indicator_names(labels), True, "indicator", shape[1])
    if len(shape) == 2:
        labels = np.asarray(labels)[:, 0]
    cells = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    # Iterating a Polars list column gives a Series for each row.
    cells = [cell.to_list() if hasattr(cell, "to_list") else cell for cell in cells]
    listed = [isinstance(cell, _SEVERAL) for cell in cells]
    rows = [
        [label for label in (cell if several else [cell]) if _is_given(label)]
        for cell, several in zip(cells, listed, strict=True)
    ]
    kind = _common_type({type(label) for row in rows for label in row})
    widths = {len(row) for row in rows} - {0}
    marks = kind != "str" and {label for row in rows for label in row} <= {0, 1}
    if marks and len(widths) == 1 and (width := widths.pop()) > 1 and set not in map(type, cells):
        on = [[str(at) for at, mark in enumerate(row) if mark] if row else None for row in rows]
        return PythonLabels(on, True, "indicator", width)
    convert = {"bool": bool, "int": int, "float": float, "str": str}[kind]
    names = [
        sorted(str(convert(label)) for label in row) if row or several else None
        for row, several in zip(rows, listed, strict=True)
    ]
    return PythonLabels(names, any(listed), kind)


def common_kind(new: str, earlier: str, names: list[str]) -> str:
    """Returns the type in which the classes of two fits come back: text, if the two differ."""
    if {new, earlier} == {"int", "float"}:
        is_whole = are_of_kind("float", names) and all(float(n).is_integer() for n in names)
        return "int" if earlier == "int" and is_whole else "float"
    return new if new == earlier else "str"


def listed_kind(classes: Any, of_rows: str | None, names: list[str]) -> str:
    """Returns the type in which classes come back, where some were listed and may have no row."""
    if not (isinstance(classes, str | os.PathLike) or len(getattr(classes, "shape", ())) == 2):
        of_classes = _common_type(set(map(type, classes)))
        return common_kind(of_classes, of_rows or of_classes, names)
    return kind_of_names(of_rows or "str", names)


def kind_of_names(kind: str, names: list[str]) -> str:
    """Returns `kind` if every name can be read as that type, or else "str"."""
    pattern = {"int": r"-?(0|[1-9]\d*)", "bool": "True|False"}.get(kind)
    return kind if pattern and all(re.fullmatch(pattern, name) for name in names) else "str"


def are_of_kind(kind: str, names: list[str]) -> bool:
    """Returns whether `label_values` can read every name as that type."""
    if kind == "float":
        return all(re.fullmatch(r"-?\d+(\.\d*)?(e[-+]?\d+)?", name) for name in names)
    return kind == "str" or kind_of_names("int" if kind == "indicator" else kind, names) != "str"


def label_values(names: list[str], kind: str) -> np.ndarray:
    if kind == "str":
        return np.array(names, dtype=object)
    return np.array([_READERS[kind](name) for name in names])


def _is_given(label: Any) -> bool:
    if isinstance(label, str | numbers.Integral | np.bool_):
        return label != ""
    try:  # None, NaN and pandas' NA
        return pa.scalar(label, from_pandas=True).is_valid
    except pa.ArrowException:
        raise InputError(f"A label must be text or a number, not {label!r}.") from None


def _common_type(types: set[type]) -> str:
    for kind, base in (
        ("bool", bool | np.bool_),
        ("int", numbers.Integral),
        ("float", numbers.Real),
    ):
        if all(issubclass(one, base) for one in types):
            return kind
    return "str"


def _indicator_names(labels: Any) -> list[list[str] | None]:
    values = labels if sparse.issparse(labels) else np.asarray(labels)
    if values.dtype.kind not in "biuf" or set((matrix := sparse.csr_array(values)).data) - {0, 1}:
        raise InputError("A matrix y must hold 0 and 1 only. Or give one list of labels a row.")
    matrix = sparse.csr_array(matrix != 0)
    return [list(map(str, matrix.indices[a:b])) for a, b in itertools.pairwise(matrix.indptr)]
