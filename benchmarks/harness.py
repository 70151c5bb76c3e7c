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

from shorttext_jax.files import write_text

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path
    only: str
    seeds: range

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
        flags = parser.parse_args()
        return cls(flags.data, flags.workdir / name, flags.only, range(flags.seeds))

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
    return command(folder / "log.txt", sys.executable, *arguments, JAX_NUM_CPU_DEVICES=str(devices))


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


def train(
    folder: Path,
    *,
    devices: int = 1,
    reuse: Iterable[Path] = (),
    resume: bool = False,
    **flags: Any,
) -> Result:
    """`launch.train`: its metrics and, if it ran from scratch, its cost.

    `reuse` names other runs' stages or checkpoints that this one would compute alike. `resume`
    continues a run that was cut short, where starting again would take hours.
    """
    arguments = [f"--{name}={value}" for name, value in flags.items()] + [f"--workdir={folder}"]
    cut_short = (folder / "run.json").exists() and not (folder / "metrics.json").exists()
    if stages := list(reuse):
        _start_from(folder, stages, flags)
    if from_scratch := not (stages or (resume and cut_short)):
        arguments.append("--overwrite")
    cost = python(folder, "-m", "launch.train", *arguments, devices=devices)
    return json.loads((folder / "metrics.json").read_text()) | (cost if from_scratch else {})


def _start_from(folder: Path, stages: list[Path], flags: dict[str, Any]) -> None:
    """Makes the folder look like a run with these flags, on any data, that was cut short."""
    record = json.loads((stages[0].parents[1] / "run.json").read_text())
    record |= {"settings": record["settings"] | flags, "data": {}}
    write_text(folder / "run.json", json.dumps(record, default=str))
    for stage in stages:
        (parent := folder / stage.parent.name).mkdir(exist_ok=True)
        if stage.is_dir():
            shutil.copytree(stage, parent / stage.name, dirs_exist_ok=True)
        else:
            shutil.copy(stage, parent)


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
