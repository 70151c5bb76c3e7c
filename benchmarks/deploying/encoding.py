"""Times single texts and an exported model, beside sentence-transformers."""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import shorttext_jax
from benchmarks.datasets import part_rows
from benchmarks.harness import Bench, Result
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.serving.onnx_export import run_export

_SINGLE_TEXTS, _LAPS = 500, 3


def one_text_run(bench: Bench, model: Path, _: Path) -> Result:
    """Times one text at a time, including the first call.

    The two sides take turns, so that a busy moment on the machine slows both.
    """
    texts, found = list(part_rows(bench, "banking77", "test", _SINGLE_TEXTS).text), Result()
    runs = {"ours": shorttext_jax.load(model).predict, "peer": _peer().encode}
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _lap, (name, run) in itertools.product(range(_LAPS), runs.items()):
        times[name] += [1000 * _seconds(run, [text]) for text in texts]
    for name, milliseconds in times.items():
        figures = zip(
            ("median", "95th", "slowest"), np.percentile(milliseconds, [50, 95, 100]), strict=True
        )
        found |= {f"{name}_{figure}_ms": value for figure, value in figures}
    return found


def export_run(bench: Bench, student: Path, folder: Path) -> Result:
    """Measures texts a second. Both sides sort by length and take batches of 32.

    Ours also loads its files in each lap.
    """
    rows, found = part_rows(bench, "banking77", "test"), Result()
    classes, runs = shorttext_jax.load(student).classes_, {"peer": _peer().encode}
    for kind in ("float32", "int8"):
        report = shorttext_jax.export(student, folder / kind, int8=kind == "int8")
        runs[kind] = lambda texts, kind=kind: run_export(folder / kind, texts)
        given = classes[runs[kind](list(rows.text)).argmax(axis=1)]
        found |= {
            f"{kind}_accuracy": np.mean(given == rows.label),
            f"{kind}_megabytes": report["megabytes"],
        }
    laps = [
        {kind: _seconds(run, list(rows.text)) for kind, run in runs.items()} for _ in range(_LAPS)
    ]
    seconds = {kind: statistics.median(lap[kind] for lap in laps) for kind in runs}
    return found | {f"{kind}_texts_a_second": len(rows) / taken for kind, taken in seconds.items()}


def _peer() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENGLISH, device="cpu")


def _seconds(run: Callable[[list[str]], object], texts: list[str]) -> float:
    started = time.perf_counter()
    run(texts)
    return time.perf_counter() - started
