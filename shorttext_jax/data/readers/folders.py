"""A folder of text files: `seq.in` beside `label`, or a folder for each class.

Either may stand inside folders named for the splits.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.data import sources
from shorttext_jax.data.cells import MAX_CELL_LENGTH
from shorttext_jax.data.columns import Batch, Column, folded
from shorttext_jax.data.dataset import SPLIT_NAMES
from shorttext_jax.data.readers.lines import unnamed_batches
from shorttext_jax.util.errors import InputError

Records = list[dict[str, Any]]


def read_folder(folder: Path, columns: Sequence[Column], encoding: str) -> Iterator[Batch]:
    with sources.reading(folder):
        parts = [path for path in _visible(folder) if path.is_dir()]
        records: Records = []
        if parts and all(folded(part.name) in SPLIT_NAMES for part in parts):
            records = [row | {"split": p.name} for p in parts for row in _records(p, encoding)]
        records = records or _records(folder, encoding)
    if not records:
        raise InputError(
            f"{folder} is a folder, with no Parquet parts, no seq.in and no folder of .txt files"
            f" for each class. Name a file, or a glob such as '{folder / '*.csv'}'."
        )
    return unnamed_batches(enumerate(records, 1), columns, folder, "text")


def _records(folder: Path, encoding: str) -> Records:
    if (folder / "seq.in").is_file():
        texts, labels = (_lines(folder / name, encoding) for name in ("seq.in", "label"))
        if len(texts) != len(labels):
            raise InputError(
                f"{folder}: seq.in has {len(texts):,} lines and label has {len(labels):,}. Give"
                " each text one line in both."
            )
        return [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    return [
        {"text": _text(path, encoding), "label": class_folder.name}
        for class_folder in _visible(folder)
        if class_folder.is_dir()
        for path in _visible(class_folder)
        if path.is_file() and sources.extension(path) in (".txt", "")
    ]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))


def _lines(path: Path, encoding: str) -> list[str]:
    with sources.open_text(path, encoding) as stream:
        return stream.read().rstrip("\n").split("\n")


def _text(path: Path, encoding: str) -> str:
    with sources.open_text(path, encoding) as stream:
        return stream.read(2 * MAX_CELL_LENGTH).strip()  # enough for the limit to refuse it
