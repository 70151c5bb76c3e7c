"""Trains the student and fastText, and writes the headlines that both will label."""

import dataclasses
import functools
import itertools
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import shorttext_jax
from benchmarks import texts
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result, train
from shorttext_jax.text.tokens import tokenize

_GRID = {"wordNgrams": (1, 2), "lr": (0.1, 0.3, 1.0), "epoch": (5, 15)}
_SINGLE_TEXTS = 2000


def student_run(bench: Bench, name: str, folder: Path) -> Result:
    """Distils a student from the default model that `benchmarks.texts` trains."""
    shared = dataclasses.replace(bench.beside("texts"), only="")
    shared.cell(cell := f"default/{name}/0", functools.partial(texts.plus_run, shared, name, 0))
    result = train(folder, teacher=shared.folder / cell, data=rows_file(shared, name))
    return result | {"megabytes": (folder / "model/arrays.npz").stat().st_size / 1e6}


def fasttext_run(bench: Bench, name: str, folder: Path) -> Result:
    rows = pd.read_parquet(rows_file(bench, name)).sample(frac=1, random_state=0)
    lines = "__label__" + rows.label.str.replace(" ", "_") + " " + _spaced(rows.text)
    for part, chosen in lines.groupby(rows.split):
        (folder / f"{part}.txt").write_text("\n".join(chosen) + "\n")
    model = folder / "model.bin"

    def fit(settings: dict[str, float]) -> None:
        # The default of two million buckets would only make the model slower to load.
        settings = settings | {"thread": 1, "verbose": 0, "bucket": 2 * len(rows)}
        flags = [word for flag, value in settings.items() for word in (f"-{flag}", str(value))]
        _fasttext("supervised", "-input", folder / "train.txt", "-output", folder / "model", *flags)

    def accuracy(part: str) -> Result:
        given = _fasttext("predict", model, folder / f"{part}.txt").split()
        true = [line.split()[0] for line in lines[rows.split == part]]
        return {"accuracy": float(np.mean(np.array(given) == true))}

    def merit(settings: dict[str, float]) -> float:
        fit(settings)
        return accuracy("validation")["accuracy"]

    grid = (dict(zip(_GRID, values, strict=True)) for values in itertools.product(*_GRID.values()))
    fit(best := max(grid, key=merit))
    return {"settings": best, "test": accuracy("test"), "megabytes": model.stat().st_size / 1e6}


def write_headlines(bench: Bench, folder: Path, count: int) -> None:
    """Writes the headlines to label. fastText's copy is already cut into words."""
    headlines = pd.read_parquet(rows_file(bench, "huffpost"), columns=["text"])
    headlines = headlines.assign(spaced=_spaced(headlines.text))
    headlines = headlines.sample(count, replace=True, random_state=0)
    headlines.text.to_csv(folder / "in.csv", index=False)
    (folder / "in.txt").write_text("\n".join(headlines.spaced) + "\n")


def one_text_milliseconds(bench: Bench, student: Path) -> float:
    model, seconds = shorttext_jax.load(student), []
    for text in pd.read_parquet(rows_file(bench, "huffpost")).text[:_SINGLE_TEXTS]:
        started = time.perf_counter()
        model.predict([text])
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def _spaced(column: pd.Series) -> pd.Series:
    return column.map(lambda text: " ".join(tokenize(text)))


def _fasttext(*arguments: object) -> str:
    return subprocess.check_output(["fasttext", *map(str, arguments)], text=True)
