"""Time and peak memory of reading, splitting and tokenising, at one size and at ten times that.

    python -m benchmarks.reading [--rows=200000] [--formats=csv,jsonl,parquet]

The rows are generated with a news corpus's shape: an id, a headline of 10 words, a context of 20,
and one of 41 skewed classes. The exit status is 1 if a target is missed.
"""

import argparse
import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.write import write_table
from shorttext_jax.text.vocabulary import Vocabulary

GROWTH = 10
MAX_TIME_RATIO = 12
MAX_GIGABYTES = 4


def generate(rows: int, path: str) -> None:
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    lexicon = pa.array("".join(random.choice(letters, n)) for n in random.integers(2, 10, 200_000))

    def sentences(mean_length: int) -> pa.Array:
        offsets = np.cumsum([0, *random.poisson(mean_length, rows)], dtype=np.int32)
        words = lexicon.take(random.zipf(1.2, offsets[-1]) % len(lexicon))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, words), " ")

    columns = {
        "id": np.arange(rows),
        "text": sentences(10),
        "context": sentences(20),
        "label": lexicon.take(random.zipf(1.2, rows) % 41),
    }
    write_table(pa.table(columns), path)


def measure(path: str) -> tuple[float, float, float]:
    """Returns the seconds to read and split, the seconds to tokenise, and the peak gigabytes."""
    start = time.perf_counter()
    dataset, _ = load_dataset(path, DataOptions())
    loaded = time.perf_counter()
    Vocabulary.fit(dataset.texts, min_count=2).encode(dataset.texts)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return loaded - start, time.perf_counter() - loaded, peak


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=200_000, help="the smaller size")
    parser.add_argument("--formats", default="csv,jsonl,parquet", help="extensions to try")
    flags = parser.parse_args()
    print("| format | rows | read and split, s | tokenise, s | time ratio | peak, GB |")
    print("|---|---|---|---|---|---|")
    met = True
    for extension in flags.formats.split(","):
        totals = []
        for rows in (flags.rows, GROWTH * flags.rows):
            with tempfile.TemporaryDirectory() as folder:
                path = str(Path(folder) / f"rows.{extension}")
                in_new_process(generate, rows, path)
                reading, tokenising, peak = in_new_process(measure, path)
            totals.append(reading + tokenising)
            ratio = totals[-1] / totals[0]
            met &= ratio <= MAX_TIME_RATIO and peak <= MAX_GIGABYTES
            figures = " | ".join(f"{figure:.1f}" for figure in (reading, tokenising, ratio, peak))
            print(f"| {extension} | {rows:,} | {figures} |", flush=True)
    target = f"a time ratio of at most {MAX_TIME_RATIO}, within {MAX_GIGABYTES} GB"
    print(f"\n{'Met' if met else 'Missed'}: {target}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
