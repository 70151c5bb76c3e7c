"""Files of records: JSON, JSON Lines and Python-literal lines.

Python's parser reads JSON because Arrow's rewrites numbers: 1.10 would become 1.1.
"""

import ast
import itertools
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from shorttext_jax.data import sources
from shorttext_jax.data.cells import WrittenNumber
from shorttext_jax.data.columns import Batch, Column, folded, listing, positions, require
from shorttext_jax.data.dataset import SPLIT_NAMES
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError

MAX_NESTING = 64
MAX_LITERAL_LENGTH = 2_000_000

_BATCH_ROWS = 8192
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep. Flatten it."
_LABEL_STUDIO = " For an export of Label Studio, pass --format=label_studio."
_decode = json.JSONDecoder(
    parse_int=str,
    parse_float=WrittenNumber,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
).decode


def read_json(path: Path, columns: Sequence[Column], options: DataOptions) -> Iterator[Batch]:
    """Yields the records of a file that holds one a line, or of one JSON document."""
    encoding, literals = options.encoding, options.format == "amazon_meta"
    names = options.listed("columns")
    with sources.open_text(path, encoding, document=sources.extension(path) == ".json") as stream:
        start = list(itertools.islice(filter(str.strip, stream), 2))
    brackets = "[]" if start[0].lstrip().startswith("[") else "{}"
    opens = [line.lstrip().startswith(brackets[0]) for line in start]
    closes = start[0].rstrip().endswith(brackets[1])
    by_line = len(start) == 2 and opens[0] and (closes or (opens[1] and brackets == "{}"))
    by_line |= literals and start[0].lstrip().startswith("{'")
    del start
    with sources.open_text(path, encoding, document=not by_line) as stream:
        if by_line:
            lines = ((n, _parse(line, path, n, literals)) for n, line in filled_lines(stream))
            yield from batches(
                ((n, _keyed(r, names)) for n, r in lines), columns, str(path), "line"
            )
        else:
            records = _document_records(_parse(stream.read(), path, 1), columns, names, str(path))
            yield from batches(enumerate(records, 1), columns, str(path), "record")


def batches(
    records: Iterable[tuple[int, Any]], columns: Sequence[Column], origin: str, unit: str
) -> Iterator[Batch]:
    """Gathers numbered records into columns. A record may lack a key that others have."""
    keys_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    records, first = iter(records), None
    needed = [column.name for column in columns if column.required]
    nested = any("." in name for column in columns for name in (column.name, *column.parts))
    while True:
        numbers, rows = [], []
        for number, record in itertools.islice(records, _BATCH_ROWS):
            if isinstance(record, str) and len(needed) == 1 and unit == "record":
                record = {needed[0]: record}  # an array of texts, or of names
            if not isinstance(record, dict):
                raise InputError(
                    f"{origin}, {unit} {number} is not an object."
                    ' Write each row like {"text": "...", "label": "..."}.'
                    + " Or name a list's values in order, as in --columns=text,label."
                    * isinstance(record, list)
                )
            if _too_deep(record):
                raise InputError(f"{origin}, {unit} {number} {_TOO_DEEP}")
            first = first or record
            record = _flattened(record) if nested else record
            header = tuple(record)
            if header not in keys_by_header:
                found = positions([*map(str, header)], columns, f"{origin}, {unit} {number}")
                keys_by_header[header] = {role: header[index] for role, index in found.items()}
            numbers.append(number)
            rows.append({role: record[key] for role, key in keys_by_header[header].items()})
        if not rows:
            break
        cells = {role: [row.get(role) for row in rows] for role in set().union(*rows)}
        yield Batch(
            cells, numbers, f"{origin}, {unit}", [*map(str, itertools.chain(*keys_by_header))]
        )
    if first is not None:
        roles = set().union(*keys_by_header.values())
        every_key = dict.fromkeys(map(str, itertools.chain(*keys_by_header, _flattened(first))))
        advice = _LABEL_STUDIO if {"data", "annotations"} <= first.keys() else ""
        missing = [column for column in columns if column.role not in roles]
        require([*every_key], missing, origin, advice)


def parse_literal(text: str) -> Any:
    """Parses a Python literal without running any code. Anything else is a ValueError."""
    if len(text) > MAX_LITERAL_LENGTH:
        raise ValueError(f"is longer than {MAX_LITERAL_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as "\d"
            return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
        raise ValueError("is not a plain Python literal") from None


def filled_lines(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Yields each line that is not blank, with its number."""
    for number, line in enumerate(stream, 1):
        if filled := line.lstrip("\ufeff").strip():  # joined files keep their byte-order marks
            yield number, filled


def _keyed(record: Any, names: list[str]) -> Any:
    """Returns a record that is a list as a dict, if there is a name for each of its values."""
    fits = isinstance(record, list) and names and len(record) == len(names)
    return dict(zip(names, record, strict=True)) if fits else record


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the record with a further key `a.b` for each key `b` inside an object `a`."""
    inner = {
        f"{outer}.{key}": value
        for outer, values in record.items()
        if isinstance(values, dict)
        for key, value in _flattened(values).items()
    }
    return record | inner | record


def _parse(text: str, path: Path, line: int, literals: bool = False) -> Any:
    try:
        return parse_literal(text) if literals and text.startswith("{'") else _decode(text)
    except json.JSONDecodeError as error:
        advice = "Try --format=amazon_meta" if text.startswith("{'") else "Correct it"
        raise InputError(
            f"{path}, line {line + error.lineno - 1} is not valid JSON ({error.msg}: column"
            f" {error.colno}). {advice}."
        ) from None
    except ValueError as error:
        raise InputError(f"{path}, line {line} {error}. Correct or remove it.") from None
    except RecursionError:
        raise InputError(f"{path}, line {line} {_TOO_DEEP}") from None


def _document_records(
    document: Any, columns: Sequence[Column], names: list[str], origin: str
) -> list[Any]:
    """Returns the rows of a JSON document.

    It may be an array, an object that holds arrays of rows, an object of columns as pandas writes,
    or a single row.
    """
    if not isinstance(document, dict):
        return (
            [_keyed(row, names) for row in document] if isinstance(document, list) else [document]
        )
    if _too_deep({k: v for k, v in document.items() if isinstance(v, dict)}):
        raise InputError(f"{origin} {_TOO_DEEP}")
    values = list(document.values())
    required = [column for column in columns if column.required]
    if not all(present := _has_columns([document], required)):
        tables = dict(_tables(document, names))
        whole = [key for key, rows in tables.items() if all(_has_columns(rows, required))]
        if whole or not any(present):
            return _chosen_records(tables, whole, columns, origin) or [document]
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"{origin} has columns of different lengths. Make them equal.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(value, dict) for value in values):
        index = dict.fromkeys(key for value in values for key in value)
        return [{name: cells.get(key) for name, cells in document.items()} for key in index]
    return [document]


def _tables(document: dict[str, Any], names: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """Yields each list of rows in an object or in the objects inside it, with its key."""
    for key, rows in _flattened(document).items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict | list):
            yield key, [_keyed(row, names or document.get("columns") or []) for row in rows]


def _has_columns(rows: list[Any], columns: Sequence[Column]) -> list[bool]:
    """Returns, for each column, whether any of the rows has it."""
    nested = any("." in name for column in columns for name in (column.name, *column.parts))
    records = (row for row in rows if isinstance(row, dict))
    keys = {*map(folded, set().union(*(map(_flattened, records) if nested else records)))}
    return [column.is_among(keys) for column in columns]


def _chosen_records(
    tables: dict[str, list[Any]], whole: list[str], columns: Sequence[Column], origin: str
) -> list[Any]:
    """Returns the rows of the lists that are named for splits, or of the one list that is `whole`.

    A list is whole if it has every required column. If none is, the longest stands for the table,
    so that the error names its columns.
    """
    words = {key: {*folded(key.replace(".", " ")).split()} & SPLIT_NAMES.keys() for key in tables}
    splits = {key: min(found) for key, found in words.items() if len(found) == 1}  # as in "oos_val"
    if splits and splits.keys() >= set(whole):
        split_key = next((column.name for column in columns if column.role == "split"), "")
        return [
            {split_key: split} | row if isinstance(row, dict) else row
            for key, split in splits.items()
            for row in tables[key]
        ]
    if len(whole) > 1:
        raise InputError(
            f"{origin} has several lists of rows: {listing(whole)}. Keep one, or name them for"
            " their splits, such as train and test."
        )
    return tables[whole[0]] if whole else max(tables.values(), key=len, default=[])


def _too_deep(record: dict[str, Any]) -> bool:
    level: Iterable[Any] = record.values()
    for _ in range(MAX_NESTING):
        nested = [value for value in level if isinstance(value, (dict, list, tuple))]
        if not nested:
            return False
        level = [x for value in nested for x in (value.values() if type(value) is dict else value)]
    return True
