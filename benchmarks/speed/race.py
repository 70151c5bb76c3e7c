"""Times contenders in turn. Each has a separate process, so its memory is measured alone."""

import contextlib
import multiprocessing
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import Result

Lap = Callable[[], object]
"""The work that is timed. A contender is a function that makes one from a folder of inputs."""

_lap: Lap


def race(contenders: dict[str, str], inputs: Path, repeats: int) -> dict[str, Result]:
    """Returns each contender's times and peak memory.

    Contenders are named as `module:function`, so that no process imports two frameworks.
    """
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(_process()) for name in contenders}
        laps: dict[str, list[float]] = {name: [] for name in contenders}
        for name, process in processes.items():
            process.submit(_prepare, contenders[name], inputs).result()
        for _ in range(1 + repeats):
            for name, process in processes.items():
                laps[name].append(process.submit(_timed).result())
        return {
            name: {
                "seconds": statistics.median(later),
                "laps": later,
                "compile_seconds": max(first - statistics.median(later), 0),
                "gigabytes": processes[name].submit(_peak_gigabytes).result(),
            }
            for name, (first, *later) in laps.items()
        }


def apart(function: str, *arguments: object) -> Any:
    """Calls the function in a new process, since later children would inherit our peak memory."""
    with _process() as process:
        return process.submit(_call, function, *arguments).result()


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)


def _prepare(function: str, inputs: Path) -> None:
    global _lap
    _lap = _call(function, inputs)


def _timed() -> float:
    started = time.perf_counter()
    _lap()
    return time.perf_counter() - started


def _peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9
