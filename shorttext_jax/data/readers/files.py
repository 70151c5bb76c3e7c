"""Choosing a file's reader, and adding the columns that its folders' names hold."""

import dataclasses
import itertools
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

from shorttext_jax.data import sources
from shorttext_jax.data.columns import Batch, Column, folded, positions
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.readers.delimited import read_delimited
from shorttext_jax.data.readers.excel import read_excel
from shorttext_jax.data.readers.folders import read_folder
from shorttext_jax.data.readers.headers import locate_header
from shorttext_jax.data.readers.lines import LABEL_PREFIX, read_lines
from shorttext_jax.data.readers.parquet import read_parquet
from shorttext_jax.data.readers.rasa import read_rasa
from shorttext_jax.data.readers.records import read_json
from shorttext_jax.util.errors import InputError

_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")


def read_file(
    path: Path, columns: Sequence[Column], options: DataOptions, left_out: list[str]
) -> Iterator[Batch]:
    """Yields the wanted columns of one file or folder, and adds what it skips to `left_out`."""
    partition = _partition(path, columns)
    if "text" in partition:
        partition = {}
    in_file = [
        dataclasses.replace(c, required=c.required and c.role not in partition) for c in columns
    ]
    for batch in _batches(path, in_file, options, left_out):
        constant = {role: [value] * len(batch.numbers) for role, value in partition.items()}
        yield dataclasses.replace(batch, cells=constant | batch.cells)


def _partition(path: Path, columns: Sequence[Column]) -> dict[str, str]:
    """Returns, by role, the values in the names of Hive's `NAME=VALUE` folders above the file."""
    folders = (parent.name for parent in path.absolute().parents)
    steps = (name.partition("=") for name in itertools.takewhile(lambda n: "=" in n, folders))
    values = {urllib.parse.unquote(name): urllib.parse.unquote(value) for name, _, value in steps}
    cells = [value.replace("__HIVE_DEFAULT_PARTITION__", "") for value in values.values()]
    return {role: cells[at] for role, at in positions(list(values), columns, str(path)).items()}


def _batches(
    path: Path, columns: Sequence[Column], options: DataOptions, left_out: list[str]
) -> Iterator[Batch]:
    extension, encoding = sources.extension(path), options.encoding
    if path.is_dir():
        return read_folder(path, columns, encoding)
    if extension in (".parquet", ".pq"):
        return read_parquet(path, columns)
    if extension in _EXCEL:
        return read_excel(path, columns, options, left_out)
    start = sources.read_start(path, encoding)
    if extension in _JSON:
        return read_json(path, columns, options)
    if extension in (".yml", ".yaml"):
        return read_rasa(path, columns, encoding)
    described = bool(options.columns or options.separator)
    if extension not in _DELIMITED and LABEL_PREFIX in start and not described:
        return read_lines(path, columns, encoding, labelled=True)
    if extension not in (*_DELIMITED, ".txt") and not described:
        raise InputError(
            f"{path} has no known extension. Use .csv, .tsv, .json, .jsonl, .parquet, .xlsx, .yml"
            " or .txt, with or without .gz. Or say how its lines are laid out, as in"
            " --columns=label,text --separator=space."
        )
    header = locate_header(start, columns, options, tabs_first=extension != ".csv")
    if extension == ".txt" and [column.role for column in columns if column.required] == ["text"]:
        titled_list = header.title_rows and len(header.names) == 1
        names = {*map(folded, header.names)}
        if titled_list or not all(column.is_among(names) for column in columns if column.required):
            return read_lines(path, columns, encoding, labelled=False)
    # Amazon's own files have no quoting, but a copy that another program saved may have.
    as_shipped = options.format == "amazon_reviews" and header.delimiter == "\t"
    quoted = not as_shipped or start.startswith('"')
    return read_delimited(path, header, columns, encoding, left_out, quoted=quoted)
