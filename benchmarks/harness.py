"""What the benchmarks share. Measurements are kept, so that a table resumes where it stopped."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.util.files import write_text

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path
    only: str
    seeds: range
    released: Path | None = None
    peers: Path | None = None

    @classmethod
    def from_command_line(cls, name: str, description: str, *, needs_data: bool = True) -> "Bench":
        parser = argparse.ArgumentParser(f"benchmarks.{name}", description=description)
        if needs_data:
            parser.add_argument("--data", type=Path, required=True, help="one folder a data set")
            parser.add_argument("--seeds", type=int, default=3, help="where a mean is reported")
        else:
            parser.set_defaults(data=Path(), seeds=1)
        parser.add_argument("--workdir", type=Path, default=Path("runs/benchmarks"))
        parser.add_argument("--only", default="", help="run the cells that this regex matches")
        parser.add_argument("--released", type=Path, help="a checkout to time beside this one")
        parser.add_argument("--peers", type=Path, help="the Python of an environment with BERTopic")
        flags = parser.parse_args()
        return cls(
            flags.data,
            flags.workdir / name,
            flags.only,
            range(flags.seeds),
            flags.released,
            flags.peers,
        )

    def beside(self, name: str) -> "Bench":
        """Another benchmark's cells, so that a run serves both."""
        return dataclasses.replace(self, folder=self.folder.with_name(name))

    def cell(self, name: str, measure: Callable[[Path], Result]) -> Result | None:
        """The kept result, or a new one from `measure(folder)`; None if `--only` leaves it out."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            if not re.search(self.only, name):
                return None
            print("Running", name, file=sys.stderr, flush=True)
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            write_text(path, json.dumps(measure(self.folder / name), indent=2))
        return json.loads(path.read_text())


def python(folder: Path, *arguments: str, devices: int = 1) -> Result:
    """Without kept compilations, so that a time does not depend on what ran before."""
    environment = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    return command(folder / "log.txt", sys.executable, *arguments, **environment)


def command(log: Path, *arguments: str, **environment: str) -> Result:
    """Runs a process, and returns its wall time, peak memory and cores."""
    started = time.perf_counter()
    with log.open("a") as output:
        process = subprocess.Popen(
            arguments, stdout=output, stderr=output, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed. See {log}.")
    return {
        "seconds": time.perf_counter() - started,
        "gigabytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
    }


def train(folder: Path, *, devices: int = 1, resume: bool = False, **flags: Any) -> Result:
    """`launch.train`: its metrics and, if it ran from scratch, its cost.

    `resume` continues a run that was cut short, where starting again would take hours.
    """
    arguments = [f"--{name}={value}" for name, value in flags.items()] + [f"--workdir={folder}"]
    cut_short = (folder / "run.json").exists() and not (folder / "metrics.json").exists()
    if from_scratch := not (resume and cut_short):
        arguments.append("--overwrite")
        shutil.rmtree(folder / "stages", ignore_errors=True)  # whose vectors would be used again
    cost = python(folder, "-m", "launch.train", *arguments, devices=devices)
    return json.loads((folder / "metrics.json").read_text()) | (cost if from_scratch else {})


def mean(results: Iterable[Result | None], *keys: str) -> float | None:
    """The mean of `result[keys[0]][keys[1]]…`, or None unless every result has it."""
    values: list[Any] = list(results)
    for key in keys:
        values = [value and value.get(key) for value in values]
    return None if None in values else statistics.mean(values)


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def cost(result: Result | None) -> list[str]:
    """Minutes, gigabytes and cores."""
    if result is None or "seconds" not in result:
        return [""] * 3
    return [f"{result['seconds'] / 60:.1f}", f"{result['gigabytes']:.1f}", str(result["cores"])]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown. An empty cell has not been run."""
    lines = [header, ["---"] * len(header), *rows]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")
