"""CSV and TSV. We find the header and the delimiter; DuckDB reads the rest and guesses nothing."""

import contextlib
import csv
import dataclasses
import io
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import sources
from shorttext_jax.data.columns import (
    MAX_TITLE_ROWS,
    Batch,
    Column,
    Kind,
    counted,
    find_header,
    likeliest_header,
    require,
)
from shorttext_jax.errors import InputError
from shorttext_jax.files import writing

MAX_LINE_BYTES = 16_000_000
_MAX_REJECTS = 1_000_000
_BATCH_ROWS = 1 << 16
# DuckDB drops what follows a quote that is never closed. A last row of ours shows if it did.
_LAST_ROW = "\x03end of the rows\x03"
_OPEN_QUOTE = 'a quote is not closed. Close it, and write a quote inside quotes as ""'


@dataclasses.dataclass(frozen=True)
class Header:
    names: Sequence[str]
    delimiter: str
    last_line: int = 1
    title_rows: int = 0
    spaced: bool = False  # a space follows each delimiter


@dataclasses.dataclass(frozen=True, order=True)
class _Fault:
    line: int
    problem: str


def _connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """A database that fetches no extension. Without a limit, it would cache the whole file."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    bounded = {"memory_limit": "256MB", "temp_directory": str(scratch / "spill")}
    connection = duckdb.connect(config={**offline, **bounded})
    connection.execute("SET enable_progress_bar = false")
    return connection


def locate_header(start: str, columns: Sequence[Column], *, tabs_first: bool) -> Header:
    """The row and delimiter that give the most wanted columns, or else the likeliest ones."""
    fitting, likely = [], []
    for delimiter in "\t,;|" if tabs_first else ",;\t|":
        reader = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
        rows, last_lines = [], []
        with contextlib.suppress(csv.Error):  # a very long cell, which DuckDB will judge
            for row in itertools.islice(reader, MAX_TITLE_ROWS + 1):
                rows.append(row)
                last_lines.append(reader.line_num)
        if best := find_header(rows, columns):
            matches, index = best
            titles = sum(any(map(str.strip, row)) for row in rows[:index])
            end = last_lines[index]
            line = start.split("\n", end)[end - 1]
            spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
            fitting.append((matches, Header(rows[index], delimiter, end, titles, spaced)))
        widths = [len(row) for row in rows if len(row) > 1]
        usual = max(widths, key=widths.count, default=1)
        names = likeliest_header([row for row in rows if len(row) == usual][:2])
        likely.append((widths.count(usual), Header(names, delimiter)))
    return max(fitting or likely, key=lambda candidate: candidate[0])[1]


def read_delimited(
    path: Path,
    header: Header,
    columns: Sequence[Column],
    encoding: str,
    left_out: list[str],
    *,
    quoted: bool = True,
) -> Iterator[Batch]:
    found = require(header.names, columns, str(path))
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        # The rows wait on disk, since a fault is known only once DuckDB has read them all.
        body, parsed = Path(folder) / "body.csv", Path(folder) / "rows.arrow"
        _copy_body(path, encoding, header, body)
        # Many TSV files have no quoting, so a lone quote must not swallow the lines after it.
        lines_first = header.delimiter == "\t" and len(header.names) > 1
        faults = []
        for quote in [""] if not quoted else ["", '"'] if lines_first else ['"']:
            if not (fault := _parse(body, parsed, header, found, quote, str(path))):
                break
            faults.append(fault)
        else:
            raise InputError(f"{path}, line {max(faults).line}: {max(faults).problem}.")
        if header.title_rows:
            left_out.append(f"{counted(header.title_rows, 'line')} above the header of {path}")
        tables: Iterable[pa.Table] = _kept_rows(parsed, path, left_out)
        for column in columns:
            if header.delimiter == ";" and column.kind == Kind.WEIGHT and column.role in found:
                table = pa.concat_tables(tables)
                numbers = _with_decimal_points(table[column.role], path)
                tables = [table.drop(column.role).append_column(column.role, numbers)]
        done = 0
        for batch in (batch for table in tables for batch in table.to_batches() if len(batch)):
            cells = {role: batch[role] for role in found}
            if header.spaced:
                cells = {role: pc.utf8_ltrim(column, " ") for role, column in cells.items()}
            if quoted and not quote:
                cells = {role: _unquoted(column) for role, column in cells.items()}
            yield Batch(cells, range(done + 1, done + len(batch) + 1), f"{path}, data row")
            done += len(batch)


def _kept_rows(parsed: Path, path: Path, left_out: list[str]) -> Iterator[pa.Table]:
    counts = {"blank row": 0, "repeated header": 0}
    with pa.OSFile(str(parsed)) as file:
        for batch in pa.ipc.open_stream(file):
            table = pa.table(batch)
            for flag, noun in zip(("blank", "repeat"), counts, strict=True):
                if count := pc.sum(table[flag]).as_py():
                    counts[noun] += count
                    table = table.filter(pc.invert(table[flag]))
            yield table
    left_out += [f"{counted(count, noun)} in {path}" for noun, count in counts.items() if count]


def _copy_body(path: Path, encoding: str, header: Header, body: Path) -> None:
    """Gives DuckDB plain UTF-8 with one kind of line break, under a name that is not a pattern."""
    with (
        body.open("w", encoding="utf-8", newline="") as copy,
        sources.open_text(path, encoding) as stream,
    ):
        for _ in range(header.last_line):
            stream.readline()
        for block in _blocks(stream, header):
            with writing(body):
                copy.write(block)


def _blocks(stream: IO[str], header: Header) -> Iterator[str]:
    unbroken, ending = 0, "\n"
    # Once a line is too long, DuckDB has enough to refuse it.
    while unbroken <= MAX_LINE_BYTES and (block := stream.read(1 << 20)):
        unbroken, ending = 0 if "\n" in block else unbroken + len(block), block[-1]
        yield block
    yield "" if ending == "\n" else "\n"
    yield header.delimiter.join([_LAST_ROW] * len(header.names)) + "\n"


def _parse(
    body: Path, parsed: Path, header: Header, found: dict[str, int], quote: str, origin: str
) -> _Fault | None:
    """Writes the wanted columns and the flags `blank` and `repeat`, or finds the first fault."""
    width = len(header.names)
    cells = [f"coalesce(c{index}, '')" for index in range(width)]
    wanted = ", ".join(f'c{index} AS "{role}"' for role, index in found.items())
    repeat = " AND ".join(f"trim({cells[index]}) = $names[{index + 1}]" for index in found.values())
    # In a single column an empty line is an empty text, and predictions must stay aligned.
    query = f"""
        SELECT {wanted},
            {width > 1} AND regexp_full_match(concat({", ".join(cells)}), '\\s*') AS blank,
            {len(found) > 1} AND {repeat} AS repeat
        FROM read_csv($body, columns = $columns, delim = $delimiter, quote = $quote,
            escape = $quote, comment = '', new_line = '\\n', header = false, auto_detect = false,
            hive_partitioning = false, strict_mode = true, parallel = false,
            max_line_size = {MAX_LINE_BYTES}, buffer_size = {2 * MAX_LINE_BYTES},
            store_rejects = true, rejects_limit = {_MAX_REJECTS})"""
    parameters = {
        "body": str(body),
        "columns": {f"c{index}": "VARCHAR" for index in range(width)},
        "names": [name.strip() for name in header.names],
        "delimiter": header.delimiter,
        "quote": quote,
    }
    try:
        with _connect(body.parent) as connection:
            rows = connection.sql(query, params=parameters).to_arrow_reader(_BATCH_ROWS)
            last_row = _write_all_but_last(rows, parsed)
            # A blank row may have any number of cells.
            reject = connection.execute(
                f"""SELECT line_byte_position, error_type FROM reject_errors
                WHERE trim(csv_line, ?) != ''
                    OR (SELECT count(*) FROM reject_errors) >= {_MAX_REJECTS}
                ORDER BY line_byte_position, error_type = 'UNQUOTED VALUE' DESC LIMIT 1""",
                [header.delimiter + " \t\n\x1a"],
            ).fetchone()
    except duckdb.Error as error:
        raise InputError(f"Cannot read {origin}: {str(error).splitlines()[0]}") from error
    if reject is not None:
        return _Fault(header.last_line + _line_at(body, reject[0]), _problem(reject[1], header))
    if last_row != [_LAST_ROW]:
        return _Fault(header.last_line + _line_of_open_quote(body), _OPEN_QUOTE)
    return None


def _write_all_but_last(rows: pa.RecordBatchReader, path: Path) -> list[str]:
    """Returns the last row's first cell, in a list that is empty if there is no row."""
    held = pa.RecordBatch.from_pylist([], rows.schema)
    with pa.ipc.new_stream(str(path), rows.schema) as file:
        for batch in filter(len, rows):
            file.write_batch(held)
            held = batch
        file.write_batch(held[:-1])
    return held.column(0)[-1:].to_pylist()


def _line_of_open_quote(body: Path) -> int:
    """The last line with a quote that is not doubled."""
    with body.open("rb") as lines:
        return max(
            (n for n, line in enumerate(lines, 1) if b'"' in line.replace(b'""', b"")), default=1
        )


def _line_at(body: Path, position: int) -> int:
    """The first line with content that reaches past `position`, since DuckDB counts records."""
    number = end = 0
    with body.open("rb") as lines:
        for line in lines:
            number, end = number + 1, end + len(line)
            if end > position and line.strip():
                break
    return number


def _problem(error_type: str, header: Header) -> str:
    expected = f"the header's {len(header.names)}"
    return {
        "MISSING COLUMNS": f"the row has fewer cells than {expected}. Add the missing ones",
        "TOO MANY COLUMNS": f"the row has more cells than {expected}."
        f" Put quotes around a text that holds {header.delimiter!r}",
        "LINE SIZE OVER MAXIMUM": f"the row is longer than {MAX_LINE_BYTES:,} bytes."
        " Shorten it, or close its quote",
    }.get(error_type, _OPEN_QUOTE)


def _with_decimal_points(numbers: pa.ChunkedArray, path: Path) -> pa.ChunkedArray:
    """Semicolons come from countries that write 1,5 for 1.5, and 1.200 for 1200."""
    marked = pc.match_substring_regex(numbers, "[.,]")
    unclear = pc.match_substring_regex(numbers, r"^\s*[1-9]\d{0,2}[.,]\d{3}\s*$")
    if pc.any(unclear).as_py() and pc.all(pc.equal(marked, unclear)).as_py():
        row = pc.index(unclear, True).as_py()
        raise InputError(
            f"{path}, data row {row + 1}: {numbers[row]} may be a fraction or thousands. Remove"
            " thousands separators, or save the file with commas between cells."
        )
    return pc.replace_substring(numbers, ",", ".")


def _unquoted(cells: pa.Array) -> pa.Array:
    enclosed = pc.match_substring_regex(cells, '^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return cells
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, cells)
