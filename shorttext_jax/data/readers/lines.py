"""A text a line, plain or with fastText's `__label__` words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.data import sources
from shorttext_jax.data.columns import Batch, Column
from shorttext_jax.data.readers.records import batches, filled_lines
from shorttext_jax.util.errors import InputError

LABEL_PREFIX = "__label__"

_LABEL = re.compile(rf"(?<!\S){LABEL_PREFIX}(\S*)\s*")


def read_lines(
    path: Path, columns: Sequence[Column], encoding: str, *, labelled: bool
) -> Iterator[Batch]:
    with sources.open_text(path, encoding) as stream:
        if labelled:
            records = ((number, _fasttext_record(line)) for number, line in filled_lines(stream))
        else:
            records = ((n, {"text": line.rstrip("\n")}) for n, line in enumerate(stream, 1))
        yield from unnamed_batches(records, columns, path, "line")


def unnamed_batches(
    records: Iterable[tuple[int, dict[str, Any]]], columns: Sequence[Column], path: Path, unit: str
) -> Iterator[Batch]:
    """Gathers records that are keyed by role, from a source that has no column names."""
    for column in columns:
        if column.required and column.role not in ("text", "label"):
            raise InputError(f"{path} has only texts and labels, and no column {column.name!r}.")
    return batches(records, [Column(c.role, c.role) for c in columns], str(path), unit)


def _fasttext_record(line: str) -> dict[str, Any]:
    return {"text": _LABEL.sub("", line).strip(), "label": _LABEL.findall(line) or None}
