"""Finds feature columns that only tell where a row stands in its file, such as a serial number.

In a file that is sorted by class, such a column gives every training label away, and then
misleads on every new row.
"""

import functools
import re

import numpy as np
import scipy

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.numbers import ColumnReading

_FEWEST_ROWS = 12
_IN_ORDER = 0.98  # The rank correlation with the row's place from which a column counts as sorted.
_DIGITS = re.compile(r"\d+")


def place_columns(data: Dataset) -> tuple[str, ...]:
    """Returns the names of such columns. `data` must still be in the order of its file."""
    rows = data.rows(Split.TRAIN)
    return tuple(name for name, cells in data.columns.items() if _tells_place(cells, rows, data))


def _tells_place(cells: list[str], rows: np.ndarray, data: Dataset) -> bool:
    values = _sortable(cells)
    present = values[~np.isnan(values)]
    rows = rows[~np.isnan(values[rows])]
    # A column with about as many values as there are classes may well be a real category.
    if len(np.unique(values[rows])) < max(_FEWEST_ROWS, 2 * len(data.classes)):
        return False
    steps = np.diff(np.sort(present))
    counts_rows = steps.min() > 0 and np.mean(steps == np.median(steps)) >= 0.8
    if counts_rows and (present == present.round()).all() and np.median(steps) == 1:
        return True  # It is a serial number, even if the rows have been shuffled since.
    if abs(scipy.stats.spearmanr(rows, values[rows]).statistic) < _IN_ORDER:
        return False
    # A file may be sorted by a real price. Its classes then overlap, and do not come in blocks.
    changes = np.count_nonzero((data.labels[rows[1:]] != data.labels[rows[:-1]]).sum(axis=1))
    return bool(counts_rows or changes < min(2 * len(data.classes), len(rows) / 2))


def _sortable(cells: list[str]) -> np.ndarray:
    """Returns each cell's number or, for dates and codes such as `A-17`, its rank. Else NaN."""
    if (reading := ColumnReading.of(cells)).numeric:
        return np.array(list(map(functools.cache(reading.number), cells)), float)
    digits = {cell: tuple(map(int, _DIGITS.findall(cell[:40]))) for cell in set(cells)}
    rank = {found: place / 2 for place, found in enumerate(sorted(set(digits.values())))}
    return np.array([rank[digits[cell]] if digits[cell] else np.nan for cell in cells], float)
