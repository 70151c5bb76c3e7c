"""What it costs to use and keep up the default model: one prediction, a refit, and `--init_from`.

With --released, another checkout predicts too, straight after this one.
"""

import functools
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd

import shorttext_jax
from benchmarks.datasets import part_rows
from benchmarks.harness import Bench, Result, command, percent, print_table, train

_LABELS, _MORE_LABELS, _UNLABELLED = 400, 10, 5000
_OLD_ROWS, _NEW_ROWS = 3000, 100
_REPEATS = 5


def predict_run(bench: Bench, checkout: Path, folder: Path) -> Result:
    """Returns the median cost of `predict` on one row, with a model that `checkout` has trained."""

    def launch(name: str, *flags: str) -> Result:
        arguments = sys.executable, "-P", "-m", f"launch.{name}", f"--workdir={folder}/run", *flags
        return command(folder / "log.txt", *arguments, PYTHONPATH=str(checkout))

    launch("train", f"--data={bench.data}/banking77/five_shot.parquet", "--overwrite")
    (row := folder / "row.csv").write_text("text\nmy card has not arrived\n")
    costs = [launch("predict", f"--data={row}", "--output=-") for _ in range(_REPEATS)]
    return {key: statistics.median(cost[key] for cost in costs) for key in costs[0]}


def refit_run(bench: Bench, folder: Path) -> Result:
    """Times `train`, and then a second `fit` with ten more labels and its new `review`."""
    rows = part_rows(bench, "banking77", "train", _LABELS + _UNLABELLED).reset_index()
    table = rows.assign(label=rows.label.where(rows.index < _LABELS))[["text", "label"]]
    table.to_parquet(data := folder / "rows.parquet")
    whole = train(folder, data=data)["seconds"]
    model, laps = shorttext_jax.create("pacs_plus").fit(table.text, table.label), []
    for round_number in range(1, _REPEATS + 1):
        labels = rows.label.where(rows.index < _LABELS + round_number * _MORE_LABELS)
        started = time.perf_counter()
        model.fit(rows.text, labels)
        fitted = time.perf_counter()
        model.review(rows.text, labels, rows=_MORE_LABELS, reason="informative")
        laps.append((fitted - started, time.perf_counter() - fitted))
    fit, ranking = map(statistics.median, zip(*laps, strict=True))
    return {"train": whole, "fit": fit, "ranking": ranking}


def init_from_run(bench: Bench, folder: Path) -> Result:
    """Returns the test accuracy of a model, of two ways to continue it, and of training afresh."""
    rows = part_rows(bench, "bigbasket", "train", _OLD_ROWS + _NEW_ROWS)[["text", "label"]]
    test, found = part_rows(bench, "bigbasket", "test"), {}

    def run(name: str, table: pd.DataFrame, **flags: Any) -> None:
        (folder / name).mkdir(exist_ok=True)
        table.to_parquet(data := folder / f"{name}.parquet")
        seconds = train(folder / name, data=data, **flags)["seconds"]
        found[name] = [shorttext_jax.load(folder / name).score(test.text, test.label), seconds]

    run("old", rows[:_OLD_ROWS])
    run("from_the_run", rows[_OLD_ROWS:], init_from=folder / "old")
    shutil.copytree(folder / "old/model", alone := folder / "alone/model", dirs_exist_ok=True)
    run("from_the_model_alone", rows[_OLD_ROWS:], init_from=alone)
    run("both_files", rows)
    return found


def main() -> None:
    bench, bind, lines = Bench.from_command_line("upkeep", __doc__), functools.partial, []
    checkouts = {"ours": Path(__file__).parents[1], "released": bench.released}
    for name, checkout in checkouts.items():
        if checkout and (cost := bench.cell(f"predict/{name}", bind(predict_run, bench, checkout))):
            lines.append([name, f"{cost['seconds']:.2f}", f"{cost['gigabytes']:.2f}"])
    print_table(["predict, one row", "seconds", "GB"], lines)
    if times := bench.cell("refit", bind(refit_run, bench)):
        print_table([f"{name}, s" for name in times], [[f"{s:.1f}" for s in times.values()]])
    if found := bench.cell("init_from", bind(init_from_run, bench)):
        lines = [[name, percent(right), f"{took:.0f}"] for name, (right, took) in found.items()]
        print_table(["model", "test accuracy", "seconds"], lines)


if __name__ == "__main__":
    main()
