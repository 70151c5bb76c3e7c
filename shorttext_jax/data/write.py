"""Writing a table, whole or not at all, in the format that the extension names."""

import csv
import gzip
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.data import sources
from shorttext_jax.errors import InputError
from shorttext_jax.files import replacing, writing

EXCEL_ROWS = 1_048_575  # under the header
EXCEL_CELL_LENGTH = 32_767

# A signed number such as the label -1, or a sign alone, is no formula.
_FORMULA = re.compile(r"(?![+-][\d.]*\Z)(\s*[=+\-@]|[\t\r])")


def check_output(output: str, inputs: list[str]) -> None:
    """Refuses, before any work is done, an output that cannot or must not be written."""
    path = sources.expanded(output)
    with writing(path):
        if path.is_dir():
            raise InputError(f"{output or '.'} is a folder. Name a file, such as labelled.csv.")
        _writer(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{output} is a pipe or a device. Name a file.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {output}: {folder} is not a folder open to writing.")
        for pattern in filter(None, inputs):
            files = [file for file in sources.matching(pattern) if file.exists()]
            if path.exists() and any(map(path.samefile, files)):
                raise InputError(f"{output} is also an input ({pattern}). Choose another output.")


def write_table(table: pa.Table, output: str) -> None:
    path = sources.expanded(output)
    write = _writer(path)
    with replacing(path) as scratch, scratch.open("wb") as raw:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=raw, mtime=0) as compressed:
                write(table, compressed, path)
        else:
            write(table, raw, path)


def _writer(path: Path) -> Callable[[pa.Table, Any, Path], None]:
    writers = {
        ".csv": _write_delimited,
        ".tsv": _write_delimited,
        ".json": _write_json,
        ".jsonl": _write_json,
        ".parquet": lambda table, stream, _: pq.write_table(table, stream),
        ".xlsx": _write_excel,
    }
    if sources.extension(path) not in writers:
        raise InputError(
            f"{path} has no known extension. Use {', '.join(writers)}, with or without .gz."
        )
    return writers[sources.extension(path)]


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(8192):
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    """Python values. A float32 goes by way of its own digits, so that 0.1 stays 0.1."""
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    elif column.type == pa.list_(pa.float32()):
        column = column.cast(pa.list_(pa.string())).cast(pa.list_(pa.float64()))
    return [None if value != value else value for value in column.to_pylist()]


def _flat_rows(table: pa.Table) -> Iterator[list[Any]]:
    yield table.column_names
    for row in _rows(table):
        yield ["|".join(map(str, cell)) if isinstance(cell, list) else cell for cell in row]


def _write_delimited(table: pa.Table, stream: Any, path: Path) -> None:
    line = io.StringIO()
    # The writer quotes a lone carriage return only if its own line ending has one.
    writer = csv.writer(line, delimiter="\t" if sources.extension(path) == ".tsv" else ",")
    for row in _flat_rows(table):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row
        )
        stream.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
        line.seek(0)
        line.truncate()


def _write_json(table: pa.Table, stream: Any, path: Path) -> None:
    array = sources.extension(path) == ".json"
    names = table.column_names
    stream.write(b"[\n" if array else b"")
    for number, row in enumerate(_rows(table), 1):
        record = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str)
        stream.write(f"{record}{',' if array and number < len(table) else ''}\n".encode())
    stream.write(b"]\n" if array else b"")


def _write_excel(table: pa.Table, stream: Any, path: Path) -> None:
    import xlsxwriter

    if len(table) > EXCEL_ROWS:
        raise InputError(f"{path}: Excel holds at most {EXCEL_ROWS:,} rows. Write .csv instead.")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(_flat_rows(table)):
            for column, cell in enumerate(row):
                if isinstance(cell, int | float):
                    sheet.write(number, column, cell)
                elif len(str(cell)) > EXCEL_CELL_LENGTH:
                    raise InputError(
                        f"{path}, row {number + 1}: an Excel cell holds at most"
                        f" {EXCEL_CELL_LENGTH:,} characters. Write .csv instead."
                    )
                elif cell is not None:
                    sheet.write_string(number, column, str(cell))
    stream.write(content.getvalue())
