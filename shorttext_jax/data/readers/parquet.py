"""Parquet, with the class names that Hugging Face keeps in its metadata."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import sources
from shorttext_jax.data.columns import Batch, Column, require
from shorttext_jax.data.readers.frames import BATCH_ROWS
from shorttext_jax.util.errors import InputError


def read_parquet(path: Path, columns: Sequence[Column]) -> Iterator[Batch]:
    import pyarrow.parquet as pq  # It takes memory that reading any other file can do without.

    with sources.open_bytes(path) as raw:
        try:
            file = pq.ParquetFile(raw, pre_buffer=False)
            header = list(_fields(file.schema_arrow))
            found = require([".".join(steps) for steps in header], columns, str(path))
            steps = {role: header[index] for role, index in found.items()}
            names = {
                role: _class_names(file.schema_arrow, field[0]) for role, field in steps.items()
            }
            done = 0
            for batch in file.iter_batches(
                BATCH_ROWS, columns=sorted({s[0] for s in steps.values()})
            ):
                cells = {
                    role: _named(_nested(batch, field), names[role])
                    for role, field in steps.items()
                }
                numbers = range(done + 1, done + len(batch) + 1)
                yield Batch(cells, numbers, f"{path}, row", file.schema_arrow.names)
                done += len(batch)
            if done != file.metadata.num_rows:
                raise OSError("rows are missing")
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{path} is not a whole Parquet file ({reason}). Check its extension, or save it"
                " again."
            ) from error


def _fields(fields: pa.Schema | pa.StructType) -> Iterator[tuple[str, ...]]:
    """Yields the path to every column, and to every field inside one."""
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *steps) for steps in _fields(field.type))


def _nested(batch: pa.RecordBatch, steps: tuple[str, ...]) -> pa.Array:
    return pc.struct_field(batch[steps[0]], list(steps[1:])) if steps[1:] else batch[steps[0]]


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    """Returns the class names of a Hugging Face `ClassLabel` column, or [] for any other column."""
    try:
        feature: Any = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return list(map(str, feature["names"]))
    except (LookupError, TypeError, ValueError, AttributeError):
        return []


def _named(cells: pa.Array, names: list[str]) -> pa.Array:
    """Replaces class numbers by their `names`. A negative number stands for no label."""
    if names and (pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)):
        return type(cells).from_arrays(
            cells.offsets, _named(cells.values, names), mask=cells.is_null()
        )
    if not (names and pa.types.is_integer(cells.type)):
        return cells
    return pa.array(names, pa.string()).take(pc.if_else(pc.less(cells, 0), None, cells))
