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


def edges_file(bench: Bench, name: str) -> Path:
    return bench.data / name / "edges.parquet"


def with_shuffled_ids(source: Path, columns: list[str], folder: Path) -> Path:
    """A copy with every id renamed to another: the graph keeps its shape and loses its meaning."""
    table = pd.read_parquet(source)
    ids = np.unique(table[columns].to_numpy())
    renamed = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    table.assign(**{name: table[name].map(renamed) for name in columns}).to_parquet(
        path := folder / f"shuffled_{source.name}"
    )
    return path
