"""The default models' time and accuracy, each against its target.

With --released, another checkout trains on the small sets too, straight after this one.
"""

import functools
import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks import graphs, texts
from benchmarks.datasets import rows_file
from benchmarks.harness import Bench, Result, command, percent, print_table, python, train

# Seconds, and test accuracy in percent.
_TEXTS = {
    "five_shot": (20, 81.5),
    "rotten_tomatoes": (60, 43.5),
    "amazon_reviews": (60, 78.3),
    "banking77": (120, 93.5),
    "huffpost_30k": (240, 59.7),
    "huffpost": (900, 65.0),
}
_GRAPHS = {"cora": (60, 88.0), "toys": (180, 66.0), "beauty": (180, 68.5), "clothing": (180, 70.0)}
_COMPARED = "five_shot", "rotten_tomatoes", "amazon_reviews"


def _data(bench: Bench, name: str) -> Path:
    return (
        bench.data / "banking77/five_shot.parquet"
        if name == "five_shot"
        else rows_file(bench, name)
    )


def five_shot_run(bench: Bench, folder: Path) -> Result:
    """Trains on five labels a class. The test rows are scored by another command."""
    result = train(folder, data=_data(bench, "five_shot"))
    test = pd.read_parquet(rows_file(bench, "banking77")).query("split == 'test'")
    test.to_parquet(new := folder / "new.parquet")
    files = f"--workdir={folder}", f"--data={new}", f"--output={folder}/labelled.parquet"
    python(folder, "-m", "launch.predict", *files)
    right = pd.read_parquet(folder / "labelled.parquet").label.to_numpy() == test.label.to_numpy()
    return result | {"test": {"accuracy": float(right.mean())}}


def released_run(bench: Bench, name: str, folder: Path) -> Result:
    flags = f"--data={_data(bench, name)}", f"--workdir={folder}/run", "--overwrite"
    train = sys.executable, "-P", "-m", "launch.train", *flags
    cost = command(folder / "log.txt", *train, PYTHONPATH=str(bench.released))
    return json.loads((folder / "run/metrics.json").read_text()) | cost


def main() -> None:
    bench, bind, lines = Bench.from_command_line("targets", __doc__), functools.partial, []
    for name, (seconds, accuracy) in (_TEXTS | _GRAPHS).items():
        kind, run = ("graphs", graphs.plus_run) if name in _GRAPHS else ("texts", texts.plus_run)
        cells = bench.beside(kind)
        measure = bind(five_shot_run, cells) if name == "five_shot" else bind(run, cells, name, 0)
        if not (found := cells.cell(f"default/{name}/0", measure)):
            continue
        compared = bench.released and name in _COMPARED
        old = bench.cell(f"released/{name}", bind(released_run, bench, name)) if compared else None
        test = found["test"]
        lines.append(
            [
                f"`{name}`",
                f"{found['seconds']:.0f} / {seconds}",
                f"{old['seconds'] / found['seconds']:.1f}" if old else "",
                f"{percent(test['accuracy'])} / {accuracy}",
                percent(test.get("calibration_error")),
                f"{found['gigabytes']:.1f}",
            ]
        )
    header = "seconds / target", "times as fast", "accuracy / target", "calibration error", "GB"
    print_table(["data", *header], lines)


if __name__ == "__main__":
    main()
