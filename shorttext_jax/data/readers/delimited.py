"""CSV, TSV and other delimited text, through the standard library's parser."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import sources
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
from shorttext_jax.errors import InputError, warn

_BATCH_CELLS = 1 << 14  # small batches stay in the processor's cache
_UNNAMED = re.compile(r"\s*|Unnamed: \d+")
_ADVICE = " If it has no header, name its columns in order, as in --columns=label,text."
_ADVICE_ON_SEPARATOR = " If its cells are parted by another sign, pass --separator=@ or the like."

Rows = Iterator[list[str]]


class _RowError(Exception):
    """Holds the line's number, then the problem."""


def read_delimited(
    path: Path,
    header: Header,
    columns: Sequence[Column],
    encoding: str,
    left_out: list[str],
    *,
    quoted: bool = True,
) -> Iterator[Batch]:
    advice = _ADVICE + _ADVICE_ON_SEPARATOR * (len(header.names) < 2 or path.suffix != ".csv")
    found = require(header.names, columns, str(path), advice if header.last_line else "")
    if header.title_rows:
        left_out.append(f"{counted(header.title_rows, 'line')} above the header of {path}")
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
                yield Batch(cells, range(done + 1, done + len(table) + 1), f"{path}, data row")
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


def _tables(
    rows: Rows, header: Header, found: dict[str, int], path: Path, left_out: list[str]
) -> Iterator[pa.Table]:
    """The wanted columns, without blank rows and repeated headers."""
    width, blank, repeats, spilled = len(header.names), 0, 0, 0
    last = max(found.values())
    overflow = last + 1 < width and all(map(_UNNAMED.fullmatch, header.names[last + 1 :]))
    first, names = min(found.values()), {at: header.names[at].strip() for at in found.values()}
    while batch := list(itertools.islice(rows, max(_BATCH_CELLS // width, 16))):
        if width == 1:  # an empty line is an empty text, and predictions must stay aligned
            batch = [row or [""] for row in batch]
        # Most batches have no row that deserves a closer look.
        usual = set(map(len, batch)) == {width}
        leading = {row[first].strip() for row in batch} if usual and width > 1 else set()
        if not usual or leading & {"", names[first]}:
            filled = [row for row in batch if not _is_blank(row) or len(row) == width == 1]
            if any(len(row) != width for row in filled):
                raise _RowError
            kept = [
                row
                for row in filled
                if len(found) == 1 or any(row[at].strip() != name for at, name in names.items())
            ]
            blank, repeats = blank + len(batch) - len(filled), repeats + len(filled) - len(kept)
            batch = kept
        if overflow:
            spilled += sum(not _is_blank(row[last + 1 :]) for row in batch)
        if batch:
            cells = {role: [row[at] for row in batch] for role, at in found.items()}
            yield pa.table({role: pa.array(texts, pa.string()) for role, texts in cells.items()})
    counts = {"blank row": blank, "repeated header": repeats}
    left_out += [f"{counted(count, noun)} in {path}" for noun, count in counts.items() if count]
    if spilled:
        warn(
            f"{path}: {counted(spilled, 'row')} with cells under no name, after"
            f" {shown(header.names[last])}. Those cells are not read. If they continue its text,"
            f" put quotes around a text that holds {header.delimiter!r}."
        )


def _first_fault(path: Path, header: Header, encoding: str, by_quotes: bool) -> _RowError | None:
    width, line = len(header.names), 0
    with _rows(path, header, encoding, by_quotes) as rows:
        try:
            for row in rows:
                if len(row) != width and not _is_blank(row):
                    problem = _wrong_width(len(row), header)
                    break
                line = rows.line_num
            else:
                return None
        except csv.Error:
            problem = 'a quote is not closed. Close it, and write a quote inside quotes as ""'
    return _RowError(header.last_line + line + 1, problem)


def _wrong_width(cells: int, header: Header) -> str:
    width = len(header.names)
    expected = f"the header's {width}" if header.last_line else f"the {width} of --columns"
    if cells < width:
        advice = "Add the missing ones" if header.last_line else "Check that, and --separator"
        return f"the row has fewer cells than {expected}. {advice}"
    return (
        f"the row has more cells than {expected}. Put quotes around a text that holds"
        f" {header.delimiter!r}"
    )


def _with_decimal_points(tables: Iterable[pa.Table], role: str, path: Path) -> list[pa.Table]:
    """Semicolons come from countries that write 1,5 for 1.5, and 1.200 for 1200."""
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
    enclosed = pc.match_substring_regex(cells, '^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return cells
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, cells)
