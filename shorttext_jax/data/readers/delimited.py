"""CSV, TSV and other delimited text, through the standard library's parser."""

import contextlib
import csv
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import sources
from shorttext_jax.data.cells import as_mask
from shorttext_jax.data.columns import (
    Batch,
    Column,
    Kind,
    counted,
    require,
    shown,
)
from shorttext_jax.data.delimited_lines import unescaped
from shorttext_jax.data.readers.headers import Header
from shorttext_jax.util.errors import InputError, warn

_ROWS_AT_ONCE, _BATCH_CELLS = 128, 1 << 16
_UNNAMED = re.compile(r"\s*|Unnamed: \d+")
_ADVICE = " If it has no header, name its columns in order, as in --columns=label,text."
_ADVICE_ON_SEPARATOR = " If its cells are parted by another sign, pass --separator=@ or the like."
_OPEN_QUOTE = 'a quote is not closed. Close it, and write a quote inside quotes as ""'


class _RowError(Exception):
    """A row cannot be read. Its arguments, if it has any, are the line's number and the problem."""


def read_delimited(
    path: Path,
    header: Header,
    columns: Sequence[Column],
    encoding: str,
    left_out: list[str],
    *,
    quoted: bool = True,
) -> Iterator[Batch]:
    """Yields the wanted columns of the rows under `header`. Unless `quoted`, a quote is data."""
    advice = _ADVICE + _ADVICE_ON_SEPARATOR * (len(header.names) < 2 or path.suffix != ".csv")
    found = require(header.names, columns, str(path), advice if header.last_line else "")
    if header.title_rows:
        left_out.append(f"{counted(header.title_rows, 'line')} above the header of {path}")
    if header.further_rows:
        left_out.append(f"{counted(header.further_rows, 'further header row')} in {path}")
    # Many TSV files have no quoting, so a lone quote must not swallow the lines after it.
    may_be_unquoted = header.delimiter not in (",", ";", "|") and len(header.names) > 1
    as_lines = _first_fault(path, header, encoding, False) if may_be_unquoted else None
    by_quotes = quoted and (not may_be_unquoted or as_lines is not None)
    try:
        with _rows(path, header, encoding, by_quotes) as rows:
            tables: Iterable[pa.Table] = _tables(rows, header, found, path, left_out)
            for column in columns:
                if header.delimiter == ";" and column.kind == Kind.WEIGHT and column.role in found:
                    tables = _with_decimal_points(tables, column.role, path)
            done = 0
            for table in tables:
                cells = {role: table[role].combine_chunks() for role in found}
                if quoted and not by_quotes:
                    cells = {role: _unquoted(column) for role, column in cells.items()}
                cells = {role: unescaped(column) for role, column in cells.items()}
                numbers = range(done + 1, done + len(table) + 1)
                yield Batch(cells, numbers, f"{path}, data row", header.names)
                done += len(table)
    except (csv.Error, _RowError):
        faults = as_lines, _first_fault(path, header, encoding, by_quotes)
        line, problem = max(fault.args for fault in faults if fault)
        raise InputError(f"{path}, line {line}: {problem}.") from None


@contextlib.contextmanager
def _rows(path: Path, header: Header, encoding: str, by_quotes: bool) -> Iterator[Any]:
    with sources.open_text(path, encoding) as stream:
        yield header.reader(itertools.islice(stream, header.last_line, None), by_quotes=by_quotes)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip().strip("\x1a")  # DOS ends a file with that character


def _cell_runs(
    rows: Iterator[list[str]], header: Header, counts: dict[str, int]
) -> Iterator[list[str]]:
    """Yields many rows' cells as one flat list, with short rows padded and blank ones dropped.

    A list for each row would keep the garbage collector busy.
    """
    cells: list[str] = []
    # Without a header, only a whole row can show that --columns and --separator fit the file.
    width, fits = len(header.names), bool(header.last_line)
    while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        if width == 1:  # an empty line is an empty text, and predictions must stay aligned
            batch = [row or [""] for row in batch]
        widths = set(map(len, batch))
        fits = fits or width in widths
        if widths != {width}:
            kept = [row for row in batch if len(row) == width or not _is_blank(row)]
            if any(len(row) > width or not fits for row in kept):
                raise _RowError
            counts["blank row"] += len(batch) - len(kept)
            counts["short row"] += sum(len(row) < width for row in kept)
            batch = [row + [""] * (width - len(row)) for row in kept]
        cells += itertools.chain.from_iterable(batch)
        if len(cells) >= _BATCH_CELLS:
            yield cells
            cells = []
    yield cells


def _tables(
    rows: Iterator[list[str]],
    header: Header,
    found: dict[str, int],
    path: Path,
    left_out: list[str],
) -> Iterator[pa.Table]:
    """Yields the wanted columns, without blank rows and repeated headers."""
    width, names = len(header.names), {at: header.names[at].strip() for at in found.values()}
    counts, spilled, last = {"blank row": 0, "repeated header": 0, "short row": 0}, 0, max(names)
    overflow = last + 1 < width and all(map(_UNNAMED.fullmatch, header.names[last + 1 :]))
    for cells in _cell_runs(rows, header, counts):
        table = pa.table(
            {role: pa.array(cells[at::width], pa.string()) for role, at in found.items()}
        )
        # Only a row whose first wanted cell is empty or its column's name needs a closer look.
        first = pc.utf8_trim_whitespace(table.column(0))
        suspect = as_mask(pc.is_in(first, pa.array(["", names[next(iter(found.values()))]])))
        kept = np.ones(len(table), bool)
        for number in np.flatnonzero(suspect).tolist() if width > 1 else ():
            row = cells[number * width : (number + 1) * width]
            repeat = len(found) > 1 and all(row[at].strip() == name for at, name in names.items())
            if repeat or _is_blank(row):
                kept[number] = False
                counts["repeated header" if repeat else "blank row"] += 1
        for end in range(width, len(cells) + 1, width) if overflow else ():
            spilled += not _is_blank(cells[end - width + last + 1 : end])
        if kept.any():
            yield table if kept.all() else table.filter(kept)
    if short := counts.pop("short row"):
        left_out.append(f"the last cells of {counted(short, 'short row')} in {path}, read as empty")
    left_out += [f"{counted(count, noun)} in {path}" for noun, count in counts.items() if count]
    if spilled:
        warn(
            f"{path}: {counted(spilled, 'row')} with cells under no name, after"
            f" {shown(header.names[last])}. Those cells are not read. If they continue its text,"
            f" put quotes around a text that holds {header.delimiter!r}."
        )


def _first_fault(path: Path, header: Header, encoding: str, by_quotes: bool) -> _RowError | None:
    """Returns the first fault in the rows, or None. Unless `by_quotes`, each line is one row."""
    width, line = len(header.names), header.last_line + 1
    if not by_quotes:  # counting delimiters clears most files, several times as fast
        with sources.open_text(path, encoding) as stream:
            lines = itertools.islice(stream, header.last_line, None)
            if set(map(operator.methodcaller("count", header.delimiter), lines)) == {width - 1}:
                return None
    expected = f"the header's {width}" if header.last_line else f"the {width} of --columns"
    short_line, open_line, fits = 0, 0, bool(header.last_line)
    with _rows(path, header, encoding, by_quotes) as rows:
        try:
            for number, row in enumerate(rows, 1):
                if len(row) > width and not _is_blank(row):
                    advice = f"Put quotes around a text that holds {header.delimiter!r}"
                    return _RowError(line, f"the row has more cells than {expected}. {advice}")
                if len(row) < width and not _is_blank(row):
                    short_line = short_line or line
                if not by_quotes and any(c.startswith('"') and c.count('"') % 2 for c in row):
                    open_line = open_line or line
                fits = fits or len(row) == width
                if short_line and not fits and number >= _ROWS_AT_ONCE:
                    break
                line = header.last_line + rows.line_num + 1
        except csv.Error:
            return _RowError(line, _OPEN_QUOTE)
    if short_line and not fits:
        advice = "Check that, and --separator"
        return _RowError(short_line, f"the row has fewer cells than {expected}. {advice}")
    # Short lines beside an open quote are pieces of a quoted cell, and not rows of their own.
    return _RowError(open_line, _OPEN_QUOTE) if short_line and open_line else None


def _with_decimal_points(tables: Iterable[pa.Table], role: str, path: Path) -> list[pa.Table]:
    """Rewrites a column's decimal commas as points, and refuses numbers that could be either.

    Files with semicolons come from countries that write 1,5 for 1.5, and 1.200 for 1200.
    """
    if not (tables := list(tables)):
        return []
    table = pa.concat_tables(tables)
    numbers = table[role]
    marked = pc.match_substring_regex(numbers, "[.,]")
    unclear = pc.match_substring_regex(numbers, r"^\s*[1-9]\d{0,2}[.,]\d{3}\s*$")
    if pc.any(unclear).as_py() and pc.all(pc.equal(marked, unclear)).as_py():
        row = pc.index(unclear, True).as_py()
        raise InputError(
            f"{path}, data row {row + 1}: {numbers[row]} may be a fraction or thousands. Remove"
            " thousands separators, or save the file with commas between cells."
        )
    return [table.drop(role).append_column(role, pc.replace_substring(numbers, ",", "."))]


def _unquoted(cells: pa.Array) -> pa.Array:
    """Returns the cells without the quotes that enclose a whole cell."""
    enclosed = pc.match_substring_regex(cells, '^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return cells
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, cells)
