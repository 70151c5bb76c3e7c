"""Measures the two papers' models, trained from the command line with their flag files."""

import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.datasets import edges_file, rows_file, with_shuffled_ids
from benchmarks.harness import Bench, Result, cost, mean, percent, print_table, train


def paper_run(bench: Bench, model: str, name: str, folder: Path, **more: Any) -> Result:
    more |= {"edges": edges_file(bench, name)} if model == "gr_gcn" else {}
    flagfile = f"launch/flags/paper/{model}.flags"
    return train(folder, flagfile=flagfile, data=rows_file(bench, name), **more)


def log_run(bench: Bench, shuffled: bool, folder: Path) -> Result:
    log = bench.data / "beauty" / "interactions.parquet"
    return train(
        folder,
        flagfile="launch/flags/paper/gr_gcn.flags",
        data=rows_file(bench, "beauty"),
        interactions=with_shuffled_ids(log, ["id"], folder) if shuffled else log,
    )


def planetoid_run(bench: Bench, _: Path) -> Result:
    from benchmarks.planetoid import accuracy

    accuracies = [accuracy(bench.data / "planetoid" / "cora.npz", seed) for seed in range(5)]
    return {"test": {"accuracy": statistics.mean(accuracies)}, "seeds": accuracies}


def main() -> None:
    bench = Bench.from_command_line("papers", __doc__)
    run = functools.partial(functools.partial, paper_run, bench)
    runs: dict[str, Callable[[Path], Result]] = {
        "pacs/huffpost_30k": run("pacs", "huffpost_30k"),
        "pacs/huffpost": run("pacs", "huffpost"),
        "pacs/huffpost_3_epochs": run("pacs", "huffpost", epochs=3),
        "gr_gcn/toys": run("gr_gcn", "toys"),
        "gr_gcn/beauty_log": functools.partial(log_run, bench, False),
        "gr_gcn/beauty_shuffled_log": functools.partial(log_run, bench, True),
        "pacs/cora": run("pacs", "cora"),
        "pacs/cora_2_devices": run("pacs", "cora", devices=2),
        "gr_gcn/cora": run("gr_gcn", "cora"),
        "gr_gcn/cora_2_devices": run("gr_gcn", "cora", devices=2),
        "gcn/planetoid": functools.partial(planetoid_run, bench),
    }
    results = {name: bench.cell(name, measure) for name, measure in runs.items()}
    scores = "accuracy", "calibration_error"
    rows = [
        [name, *(percent(mean([result], "test", score)) for score in scores), *cost(result)]
        for name, result in results.items()
    ]
    print_table(["run", "test accuracy", "calibration error", "minutes", "GB", "cores"], rows)


if __name__ == "__main__":
    main()
