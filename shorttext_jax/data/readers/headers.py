"""Finding a delimited file's header and delimiter, and cutting its lines accordingly."""

import csv
import dataclasses
import io
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from shorttext_jax.data.columns import (
    MAX_TITLE_ROWS,
    Column,
    find_header,
    further_header_rows,
    likeliest_header,
    positions,
)
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.sources import MAX_LINE_BYTES


@dataclasses.dataclass(frozen=True)
class Header:
    """A delimited file's column names, and how its lines are cut into cells."""

    names: Sequence[str]
    delimiter: str
    last_line: int = 1  # 0 if the names are not in the file
    title_rows: int = 0
    spaced: bool = False  # a space follows each delimiter
    further_rows: int = 0  # of the header, under the names; `last_line` is the end of those
    text_place: int = -1

    def reader(self, lines: Iterable[str], *, by_quotes: bool, strict: bool = True) -> Any:
        """Returns an iterator over the lines' cells, which counts lines as `csv.reader` does."""
        if len(self.delimiter) > 1 or self.delimiter == " ":
            return _Splitter(lines, self)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if by_quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


class _Splitter:
    """Cuts lines at a delimiter that `csv` does not take: several characters, or any spaces."""

    def __init__(self, lines: Iterable[str], header: Header) -> None:
        self._lines, self._header, self.line_num = iter(lines), header, 0

    def __iter__(self) -> "_Splitter":
        return self

    def __next__(self) -> list[str]:
        line, header = next(self._lines).rstrip("\n"), self._header
        self.line_num += 1
        if header.delimiter != " ":
            return line.split(header.delimiter)
        if not (width := len(header.names)):
            return line.split()
        # The text keeps its spaces: the other columns are cut from the line's two ends.
        before = header.text_place % width
        cells = line.strip().split(None, before)
        return cells[:-1] + "".join(cells[-1:]).rsplit(None, width - 1 - before)


def locate_header(
    start: str, columns: Sequence[Column], options: DataOptions, *, tabs_first: bool
) -> Header:
    """Returns the header whose row and delimiter give the most wanted columns.

    If none has the required columns, it returns the likeliest, so that an error can list its names.
    With `--columns`, a first row that has the wanted names is still taken for the header.
    """
    names, usual = options.listed("columns"), "\t,;|" if tabs_first else ",;\t|"
    fitting: list[tuple[Any, Header]] = []
    likely = fitting.copy()
    for delimiter in [options.delimiter] if options.delimiter else usual:
        trial = Header([], delimiter, spaced=True)
        reader = trial.reader(io.StringIO(start), by_quotes=True, strict=False)
        found = [(row, reader.line_num) for row in itertools.islice(reader, MAX_TITLE_ROWS + 3)]
        rows = [row for row, _ in found]
        if best := find_header(rows[:1] if names and delimiter == " " else rows, columns):
            matches, index = best
            titles, end = sum(any(map(str.strip, row)) for row in rows[:index]), found[index][1]
            line = start.split("\n", end)[end - 1]
            spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
            if not names or matches > 1 or not titles:
                further = further_header_rows(rows[index], rows[index + 1 :])
                end = found[index + further][1]
                header = Header(rows[index], delimiter, end, titles, spaced, further)
                fitting.append((matches, header))
        widths = [len(row) for row in rows if len(row) > 1]
        width = max(widths, key=lambda width: width * widths.count(width), default=1)
        # Rows that are all wider than --columns have columns that are not wanted.
        spare = width - len(names) if len(set(widths)) == 1 and delimiter != " " else 0
        named = names and names + [""] * spare
        width = len(named) or width
        first = likeliest_header([row for row in rows if len(row) == width])
        share = widths.count(width) / max(sum(map(any, rows)), 1)
        # A sign that happens to stand in every row cuts it into pieces full of the true one.
        if not names and max(map("".join(first).count, usual)) >= width:
            share /= 4
        likely.append(
            ((share, -spare * bool(names)), Header(named or first, delimiter, int(not names)))
        )
    header = max(fitting or likely, key=operator.itemgetter(0))[1]
    if header.delimiter != " ":
        return header
    text_place = positions(header.names, columns, "The header").get("text", -1)
    return dataclasses.replace(header, text_place=text_place)
