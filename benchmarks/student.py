"""The student beside fastText's command: accuracy, size and speed. It needs `fasttext` on PATH."""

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
from benchmarks.harness import Bench, Result, command, mean, percent, print_table, python, train
from shorttext_jax.text.tokens import tokenize

_SETS = ("huffpost_30k", "huffpost")
_GRID = {"wordNgrams": (1, 2), "lr": (0.1, 0.3, 1.0), "epoch": (5, 15)}
_HEADLINES, _REPEATS, _SINGLE_TEXTS = 1_000_000, 3, 2000


def student_run(bench: Bench, name: str, folder: Path) -> Result:
    """The teacher is the default model of `benchmarks.texts`."""
    shared = dataclasses.replace(bench, folder=bench.folder.with_name("texts"), only="")
    shared.cell(f"default/{name}/0", functools.partial(texts.plus_run, shared, name, 0))
    teacher = shared.folder / "default" / name / "0"
    result = train(folder, teacher=teacher, data=rows_file(shared, name))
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


def speed_run(bench: Bench, name: str, folder: Path) -> Result:
    """fastText is handed text that is already cut into words, and does not repeat it."""
    headlines = pd.read_parquet(rows_file(bench, "huffpost"), columns=["text"])
    headlines = headlines.assign(spaced=_spaced(headlines.text))
    headlines = headlines.sample(_HEADLINES, replace=True, random_state=0)
    headlines.text.to_csv(folder / "in.csv", index=False)
    (folder / "in.txt").write_text("\n".join(headlines.spaced) + "\n")
    student, peer = bench.folder / "student" / name, bench.folder / "fasttext" / name / "model.bin"
    files = f"--workdir={student}", f"--data={folder}/in.csv", f"--output={folder}/out.csv"
    runs: dict[str, list[Result]] = {"student": [], "fasttext": []}
    for _ in range(_REPEATS):
        runs["student"].append(python(folder, "-m", "launch.predict", *files))
        (output := folder / "out.txt").unlink(missing_ok=True)
        arguments = "fasttext", "predict-prob", str(peer), str(folder / "in.txt")
        runs["fasttext"].append(command(output, *arguments))
    result = {
        kind: sorted(found, key=lambda run: run["seconds"])[_REPEATS // 2]
        for kind, found in runs.items()
    }

    model, seconds = shorttext_jax.load(student), []
    for text in headlines.text[:_SINGLE_TEXTS]:
        started = time.perf_counter()
        model.predict([text])
        seconds.append(time.perf_counter() - started)
    result["student"]["one_text_milliseconds"] = 1000 * statistics.median(seconds)
    return result


def _spaced(column: pd.Series) -> pd.Series:
    return column.map(lambda text: " ".join(tokenize(text)))


def _fasttext(*arguments: object) -> str:
    return subprocess.check_output(["fasttext", *map(str, arguments)], text=True)


def main() -> None:
    bench = Bench.from_command_line("student", __doc__)
    lines = []
    for name in _SETS:
        runs = {"student": student_run, "fasttext": fasttext_run, "speed": speed_run}
        found = {
            kind: bench.cell(f"{kind}/{name}", functools.partial(run, bench, name))
            for kind, run in runs.items()
        }
        for kind in ("student", "fasttext"):
            figures = [mean([found[kind]], "megabytes")]
            figures += [
                mean([found["speed"]], kind, k) for k in ("seconds", "one_text_milliseconds")
            ]
            shown = ["" if figure is None else f"{figure:.1f}" for figure in figures]
            lines.append([name, kind, percent(mean([found[kind]], "test", "accuracy")), *shown])
    print_table(["rows", "model", "test accuracy", "MB", "1M headlines, s", "one text, ms"], lines)


if __name__ == "__main__":
    main()
