"""The public data sets' files, and the subsets and controls that are derived from them."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench
from shorttext_jax.util.files import replacing


def rows_file(bench: Bench, name: str) -> Path:
    if name != "huffpost_30k":
        return bench.data / name / "rows.parquet"
    path = bench.folder / f"{name}.parquet"
    if not path.exists():
        rows = pd.read_parquet(rows_file(bench, "huffpost")).sample(30_000, random_state=0)
        with replacing(path) as scratch:
            rows.to_parquet(scratch, index=False)
    return path


def part_rows(bench: Bench, name: str, part: str, most: int | None = None) -> pd.DataFrame:
    rows = pd.read_parquet(rows_file(bench, name))
    rows = rows[rows.split == part]
    return rows.sample(most, random_state=0) if most and most < len(rows) else rows


def few_rows(bench: Bench, name: str, shots: str) -> pd.DataFrame:
    """Returns the texts and labels of `five`, `ten` or `sixteen` rows a class."""
    return pd.read_parquet(bench.data / name / f"{shots}_shot.parquet")[["text", "label"]]


def edges_file(bench: Bench, name: str) -> Path:
    return bench.data / name / "edges.parquet"


def with_shuffled_ids(source: Path, columns: list[str], folder: Path) -> Path:
    """Writes a copy with shuffled ids, so that the graph keeps its shape and loses its meaning."""
    table = pd.read_parquet(source)
    ids = np.unique(table[columns].to_numpy())
    renamed = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    table.assign(**{name: table[name].map(renamed) for name in columns}).to_parquet(
        path := folder / f"shuffled_{source.name}"
    )
    return path
