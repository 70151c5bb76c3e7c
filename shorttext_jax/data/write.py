"""Writes a table, whole or not at all, in the format that its extension names."""

import codecs
import contextlib
import gzip
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from shorttext_jax.data import sources
from shorttext_jax.data.delimited_lines import delimited_lines, joined
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import replacing, writing

Tables = Iterator[pa.Table]

EXCEL_ROWS = 1_048_575  # under the header
EXCEL_COLUMNS = 16_384
EXCEL_CELL_LENGTH = 32_767  # in UTF-16 units, of which an emoji takes two
_BATCH_ROWS = 8192
_WIDEST_PIXELS, _WIDEST_CHARACTERS = 450, 70  # of a column


def check_extension(output: str) -> None:
    """Refuses an output whose extension names no format that can be written."""
    _writer(sources.expanded(output))


def check_output(output: str, inputs: list[str]) -> None:
    """Refuses, before any work is done, an output that cannot or must not be written."""
    path = sources.expanded(output)
    with writing(path):
        if path.is_dir():
            raise InputError(f"{output or '.'} is a folder. Name a file, such as labelled.csv.")
        if path.exists() and not path.is_file():
            raise InputError(f"{output} is a pipe or a device. Name a file.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {output}: {folder} is not a folder open to writing.")
        for pattern in filter(None, inputs):
            if sources.includes(pattern, path):
                raise InputError(f"{output} is also an input ({pattern}). Choose another output.")


def check_length(output: str, rows: int) -> None:
    """Refuses to write more rows to an Excel file than it can hold."""
    if rows > EXCEL_ROWS and sources.extension(Path(output)) == ".xlsx":
        raise InputError(f"{output}: Excel holds at most {EXCEL_ROWS:,} rows. Write .csv instead.")


def write_table(table: pa.Table, output: str) -> None:
    check_length(output, len(table))
    write_tables(iter([table]), output)


def write_tables(tables: Tables, output: str, encoding: str = "utf-8") -> None:
    """Writes one or more tables with the same columns as one file, holding one at a time."""
    path = sources.expanded(output)
    write = _writer(path)
    with replacing(path) as scratch, contextlib.ExitStack() as opened:
        stream: Any = opened.enter_context(scratch.open("wb"))
        if path.suffix.lower() == ".gz":
            stream = opened.enter_context(gzip.GzipFile("", "wb", fileobj=stream, mtime=0))
        if encoding != "utf-8" and write in (_write_delimited, _write_json):
            stream = codecs.EncodedFile(stream, "utf-8", encoding)
        try:
            write(tables, stream, path)
        except UnicodeEncodeError as error:
            raise InputError(
                f"Cannot write {output} as {encoding}. Write .xlsx instead."
            ) from error


def write_choices(
    table: pa.Table, output: str, column: str | None, choices: list[str], encoding: str = "utf-8"
) -> None:
    """Writes a table for a person to edit. In Excel, the cells of `column` list the `choices`."""
    check_length(output, len(table))
    if (path := sources.expanded(output)).suffix.lower() != ".xlsx" or column is None:
        write_tables(iter([table]), output, encoding)
        return

    def offer(book: Any) -> None:
        sheet, place = book.worksheets()[0], table.column_names.index(column)
        listed = book.add_worksheet("classes")
        for number, name in enumerate(choices):
            listed.write_string(number, 0, name)
        listed.hide()
        # Any other value gives only a warning, so that a person can still type a new class.
        rule = {"source": f"=classes!$A$1:$A${len(choices)}", "error_type": "warning"}
        sheet.data_validation(1, place, max(len(table), 1), place, {"validate": "list"} | rule)
        sheet.freeze_panes(1, 0)
        sheet.autofit(_WIDEST_PIXELS)
        # The column is formatted as text, or Excel would turn a chosen 007 into 7.
        width = min(max(map(len, [column, *choices])) + 2, _WIDEST_CHARACTERS)
        sheet.set_column(place, place, width, book.add_format({"num_format": "@"}))

    with replacing(path) as scratch, scratch.open("wb") as raw:
        _write_excel(iter([table]), raw, path, offer)


def print_tables(tables: Tables, extension: str) -> None:
    """Writes the tables to standard output, in the format of that extension."""
    path = Path(f"output.{extension}")
    _writer(path)(tables, sys.stdout.buffer, path)
    sys.stdout.buffer.flush()


def _writer(path: Path) -> Callable[[Tables, Any, Path], None]:
    writers = {
        ".csv": _write_delimited,
        ".tsv": _write_delimited,
        ".json": _write_json,
        ".jsonl": _write_json,
        ".parquet": _write_parquet,
        ".xlsx": _write_excel,
    }
    if sources.extension(path) not in writers:
        raise InputError(
            f"{path} has no known extension. Use {', '.join(writers)}, with or without .gz."
        )
    return writers[sources.extension(path)]


def _rows(tables: Tables) -> Iterator[Sequence[Any]]:
    """Yields the header, and then each row."""
    for number, table in enumerate(tables):
        if not number:
            yield table.column_names
        for batch in table.to_batches(_BATCH_ROWS):
            yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    """Returns Python values. A float32 is converted through text, so that 0.1 stays 0.1."""
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    elif column.type == pa.list_(pa.float32()):
        column = column.cast(pa.list_(pa.string())).cast(pa.list_(pa.float64()))
    return [None if value != value else value for value in column.to_pylist()]


def _flat_rows(tables: Tables) -> Iterator[list[Any]]:
    """Yields the header and the rows, with each list joined into one cell."""
    for row in _rows(tables):
        yield [joined([*map(str, cell)]) if isinstance(cell, list) else cell for cell in row]


def _write_delimited(tables: Tables, stream: Any, path: Path) -> None:
    delimiter = "\t" if sources.extension(path) == ".tsv" else ","
    for number, table in enumerate(tables):
        header = [] if number else [[pa.array([name]) for name in table.column_names]]
        for columns in [*header, *(batch.columns for batch in table.to_batches(_BATCH_ROWS))]:
            stream.write(delimited_lines(columns, delimiter))


def _write_json(tables: Tables, stream: Any, path: Path) -> None:
    array = sources.extension(path) == ".json"
    names = next(rows := _rows(tables))
    stream.write(b"[" if array else b"")
    for number, row in enumerate(rows):
        record = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str)
        stream.write((f"{',' if number else ''}\n{record}" if array else f"{record}\n").encode())
    stream.write(b"\n]\n" if array else b"")


def _write_parquet(tables: Tables, stream: Any, _: Path) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with pq.ParquetWriter(stream, first.schema) as file:
        for table in itertools.chain([first], tables):
            file.write_table(table)


def _write_excel(
    tables: Tables, stream: Any, path: Path, finish: Callable[[Any], None] | None = None
) -> None:
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(_flat_rows(tables)):
            if len(row) > EXCEL_COLUMNS:
                raise InputError(
                    f"{path}: Excel holds at most {EXCEL_COLUMNS:,} columns, not {len(row):,}."
                    " Write .csv instead."
                )
            for column, cell in enumerate(row):
                if isinstance(cell, int | float):
                    sheet.write(number, column, cell)
                elif len(str(cell).encode("utf-16-le")) > 2 * EXCEL_CELL_LENGTH:
                    raise InputError(
                        f"{path}, row {number + 1}: an Excel cell holds at most"
                        f" {EXCEL_CELL_LENGTH:,} characters, and an emoji counts as two. Write .csv"
                        " instead."
                    )
                elif cell is not None:
                    sheet.write_string(number, column, str(cell))
        if finish:
            finish(book)
    stream.write(content.getvalue())
