"""Labels as Python holds them: turned into text for training, and back for predictions."""

import itertools
import numbers
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from shorttext_jax.errors import InputError

_SEVERAL = list | tuple | set | frozenset | np.ndarray
_READERS: dict[str, Any] = {"bool": "True".__eq__, "int": int, "float": float, "indicator": int}


def label_names(labels: Any) -> tuple[list[list[str]], bool, str]:
    """Each row's label names, whether the data is multi-label, and the labels' type."""
    if labels is None or isinstance(labels, str | bytes) or not np.iterable(labels):
        raise InputError("y must hold one label, or one list of labels, for each text.")
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        return _indicator_names(labels), True, "indicator"
    if len(shape) == 2:
        labels = np.asarray(labels)[:, 0]
    cells = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    # Iterating a Polars list column gives a Series for each row.
    cells = [cell.to_list() if hasattr(cell, "to_list") else cell for cell in cells]
    rows = [
        [label for label in (cell if isinstance(cell, _SEVERAL) else [cell]) if _is_given(label)]
        for cell in cells
    ]
    kind = _common_type({type(label) for row in rows for label in row})
    convert = {"bool": bool, "int": int, "float": float, "str": str}[kind]
    names = [sorted(str(convert(label)) for label in row) for row in rows]
    return names, any(isinstance(cell, _SEVERAL) for cell in cells), kind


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


def _indicator_names(labels: Any) -> list[list[str]]:
    values = labels if sparse.issparse(labels) else np.asarray(labels)
    if values.dtype.kind not in "biuf" or set((matrix := sparse.csr_array(values)).data) - {0, 1}:
        raise InputError("A matrix y must hold 0 and 1 only. Or give one list of labels a row.")
    matrix = sparse.csr_array(matrix != 0)
    if empty := set(range(matrix.shape[1])) - set(matrix.indices):
        raise InputError(f"Column {min(empty)} of y is never 1. Leave it out.")
    return [list(map(str, matrix.indices[a:b])) for a, b in itertools.pairwise(matrix.indptr)]
