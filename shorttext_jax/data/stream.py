"""Reading rows to classify a part at a time, so that a file of any length fits in memory."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from shorttext_jax.data.columns import Column
from shorttext_jax.data.formats import NEW_ROWS, feature_columns, wanted_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import read_parts
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import writing

STANDARD = "-"
KEPT = "kept:"  # what the roles of the columns to carry along begin with

_PART_ROWS = 32_768


@dataclasses.dataclass(frozen=True)
class Spool:
    """Holds rows that have been read and checked, in a temporary file."""

    file: pa.NativeFile
    roles: list[str]
    rows: int

    def parts(self) -> Iterator[pa.Table]:
        """Yields all the rows, a part at a time."""
        reader = pa.ipc.open_file(self.file)
        for number in range(reader.num_record_batches):
            yield pa.table(reader.get_batch(number)).select(self.roles)

    def share(self, shard: int, shards: int) -> range:
        """Returns the row numbers of one of several equal shards. Shards count from 1."""
        return range(self.rows * (shard - 1) // shards, self.rows * shard // shards)

    def parts_of(self, wanted: range) -> Iterator[pa.Table]:
        """Yields the wanted rows, in at least one part so that an empty shard has a header."""
        start = 0
        for part in self.parts():
            overlap = part[max(wanted.start - start, 0) : max(wanted.stop - start, 0)]
            if len(overlap) or not start:
                yield overlap
            start += len(part)


def no_rows(data: str) -> InputError:
    return InputError(f"{data} has no rows. Name a file that has some.")


def kept_columns(names: Sequence[str]) -> list[Column]:
    advice = "Check --keep_columns."
    return [
        Column(f"{KEPT}{n}", name, required=True, advice=advice) for n, name in enumerate(names)
    ]


def kept_cells(names: Sequence[str], rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {name: rows[f"{KEPT}{number}"] for number, name in enumerate(names)}


@contextlib.contextmanager
def spooled(data: str, options: DataOptions, kept: Sequence[Column]) -> Iterator[Spool]:
    """Copies all of `data` to a spool, so that a fault in any row is found before work begins."""
    others = (column.role for column in (*feature_columns(options), *kept))
    schema = pa.schema({role: pa.string() for role in ("text", "id", *others)})
    # Windows cannot delete an open file, so every file is closed first, after an error too.
    with _scratch() as folder:
        path, seen, rows = folder / "rows.arrow", set[str](), 0
        with (
            contextlib.closing(_tables(data, options, kept)) as tables,
            writing(path),
            pa.OSFile(str(path), "wb") as file,
            pa.ipc.new_file(file, schema) as spool,
        ):
            for table in tables:
                seen, rows = seen | set(table.column_names), rows + len(table)
                cells = [
                    table[role] if role in table.column_names else pa.repeat("", len(table))
                    for role in schema.names
                ]
                spool.write_table(pa.table(cells, schema=schema), _PART_ROWS)
        with pa.OSFile(str(path)) as file:
            yield Spool(file, [role for role in schema.names if role in seen], rows)


def _tables(
    data: str, options: DataOptions, kept: Sequence[Column]
) -> Generator[pa.Table, None, None]:
    if data.startswith("tfds:") or options.format:  # these can only be read whole
        from shorttext_jax.data.load import read_data

        yield read_data(data, options, NEW_ROWS, kept).columns
        return
    for part in read_parts(data, [*wanted_columns(options, NEW_ROWS), *kept], options):
        yield part.columns


@contextlib.contextmanager
def as_file(data: str, extension: str) -> Iterator[str]:
    """Yields `data` or, for `-`, the path of a copy of standard input.

    Errors that name the copy are reworded to say "standard input".
    """
    if data != STANDARD:
        yield data
        return
    with _scratch() as folder:
        path = folder / f"input.{extension}"
        with writing(path), path.open("w+b") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            copy.seek(0)
            if extension == "txt" and copy.read(2) in (b'{"', b"[{"):
                raise InputError("Standard input looks like JSON. Pass --input_format=jsonl.")
        try:
            yield str(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "standard input")) from error


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with writing(Path(tempfile.gettempdir())):
        folder = tempfile.TemporaryDirectory()
    with folder:
        yield Path(folder.name)
