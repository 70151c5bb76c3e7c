"""Files of records: JSON, JSON Lines, Python-literal lines, and fastText's labelled lines.

Python's parser reads JSON because DuckDB's and Arrow's rewrite numbers: 1.10 would become 1.1.
"""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from shorttext_jax.data import sources
from shorttext_jax.data.cells import WrittenNumber
from shorttext_jax.data.columns import Batch, Column, positions, require
from shorttext_jax.errors import InputError

MAX_NESTING = 64
MAX_LITERAL_LENGTH = 2_000_000
LABEL_PREFIX = "__label__"

_BATCH_ROWS = 8192
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep. Flatten it."
_LABEL = re.compile(rf"(?<!\S){LABEL_PREFIX}(\S*)\s*")
_decode = json.JSONDecoder(
    parse_int=str,
    parse_float=WrittenNumber,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
).decode


def read_json(
    path: Path, columns: Sequence[Column], encoding: str, *, literals: bool = False
) -> Iterator[Batch]:
    """Reads one record a line or one document, whichever the content is."""
    with sources.open_text(path, encoding) as stream:
        start = list(itertools.islice(filter(str.strip, stream), 2))
    opens = [line.lstrip().startswith("{") for line in start]
    by_line = len(start) == 2 and opens[0] and (opens[1] or start[0].rstrip().endswith("}"))
    with sources.open_text(path, encoding) as stream:
        if by_line or (literals and start[0].lstrip().startswith("{'")):
            lines = ((n, _parse(line, path, n, literals)) for n, line in _filled_lines(stream))
            yield from batches(lines, columns, str(path), "line")
        else:
            records = _document_records(_parse(stream.read(), path, 1), columns, str(path))
            yield from batches(enumerate(records, 1), columns, str(path), "record")


def read_lines(
    path: Path, columns: Sequence[Column], encoding: str, *, labelled: bool
) -> Iterator[Batch]:
    """Reads one text a line, with fastText's `__label__` words if `labelled`."""
    plain = [Column(column.role, column.role) for column in columns]
    for column in columns:
        if column.required and column.role not in ("text", "label"):
            raise InputError(f"{path} has only texts and labels, and no column {column.name!r}.")
    with sources.open_text(path, encoding) as stream:
        if labelled:
            records = ((number, _fasttext_record(line)) for number, line in _filled_lines(stream))
        else:
            records = ((n, {"text": line.rstrip("\n")}) for n, line in enumerate(stream, 1))
        yield from batches(records, plain, str(path), "line")


def batches(
    records: Iterable[tuple[int, Any]], columns: Sequence[Column], origin: str, unit: str
) -> Iterator[Batch]:
    """Gathers numbered records into columns. A record may lack a key that others have."""
    keys_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    records = iter(records)
    while True:
        numbers, rows = [], []
        for number, record in itertools.islice(records, _BATCH_ROWS):
            if not isinstance(record, dict):
                raise InputError(
                    f"{origin}, {unit} {number} is not an object."
                    ' Write each row like {"text": "...", "label": "..."}.'
                )
            if _too_deep(record):
                raise InputError(f"{origin}, {unit} {number} {_TOO_DEEP}")
            header = tuple(record)
            if header not in keys_by_header:
                found = positions([*map(str, header)], columns, f"{origin}, {unit} {number}")
                keys_by_header[header] = {role: header[index] for role, index in found.items()}
            numbers.append(number)
            rows.append({role: record[key] for role, key in keys_by_header[header].items()})
        if not rows:
            break
        cells = {role: [row.get(role) for row in rows] for role in set().union(*rows)}
        yield Batch(cells, numbers, f"{origin}, {unit}")
    if keys_by_header:
        roles = set().union(*keys_by_header.values())
        every_key = dict.fromkeys(str(key) for header in keys_by_header for key in header)
        require([*every_key], [column for column in columns if column.role not in roles], origin)


def parse_literal(text: str) -> Any:
    """A Python literal, parsed and never evaluated. Anything else is a ValueError."""
    if len(text) > MAX_LITERAL_LENGTH:
        raise ValueError(f"is longer than {MAX_LITERAL_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as "\d"
            return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
        raise ValueError("is not a plain Python literal") from None


def _filled_lines(stream: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(stream, 1):
        if filled := line.lstrip("\ufeff").strip():  # joined files keep their byte-order marks
            yield number, filled


def _fasttext_record(line: str) -> dict[str, Any]:
    labels = list(dict.fromkeys(filter(None, _LABEL.findall(line))))
    return {
        "text": _LABEL.sub("", line).strip(),
        "label": labels if len(labels) > 1 else "".join(labels),
    }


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


def _document_records(document: Any, columns: Sequence[Column], origin: str) -> list[Any]:
    """The rows of an array, of `{"data": [...]}`, or of an object of columns as pandas writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if not positions(list(document), [column for column in columns if column.required], origin):
        arrays = [value for value in values if isinstance(value, list) and value]
        tables = [array for array in arrays if isinstance(array[0], dict)]
        return tables[0] if len(tables) == 1 else [document]
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"{origin} has columns of different lengths. Make them equal.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(value, dict) for value in values):
        index = dict.fromkeys(key for value in values for key in value)
        return [{name: cells.get(key) for name, cells in document.items()} for key in index]
    return [document]


def _too_deep(record: dict[str, Any]) -> bool:
    level: Iterable[Any] = record.values()
    for _ in range(MAX_NESTING):
        nested = [value for value in level if isinstance(value, (dict, list, tuple))]
        if not nested:
            return False
        level = [x for value in nested for x in (value.values() if type(value) is dict else value)]
    return True
