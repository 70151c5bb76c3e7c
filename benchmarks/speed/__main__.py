"""Our models beside PyTorch, PyG and fastText. It needs torch, torch_geometric and `fasttext`."""

import functools
import itertools
import shutil
import sys
from pathlib import Path

from benchmarks.harness import Bench, Result, command, mean, percent, print_table, python
from benchmarks.speed.race import apart
from benchmarks.speed.works import PEERS, REPEATS, print_races, race_run, shown

_HEADLINES, _REPEATED_ROWS = 1_000_000, 1000
_STUDENT_SETS = ("huffpost_30k", "huffpost")


def prediction_run(bench: Bench, name: str, times: int, folder: Path) -> Result:
    apart("student:write_headlines", bench, folder, _HEADLINES * times)
    student, peer = bench.folder / "student" / name, bench.folder / "fasttext" / name / "model.bin"
    files = f"--workdir={student}", f"--data={folder}/in.csv", f"--output={folder}/out.csv"
    arguments = "fasttext", "predict-prob", str(peer), str(folder / "in.txt")
    contenders = {"ours": lambda: python(folder, "-m", "launch.predict", *files)}
    if times == 1:
        contenders["fastText"] = lambda: command(folder / "out.txt", *arguments)
    rounds = [
        {kind: run() for kind, run in contenders.items()}
        for _ in range(REPEATS if times == 1 else 1)
    ]
    shutil.rmtree(folder)
    results = {
        kind: sorted((found[kind] for found in rounds), key=lambda run: run["seconds"])[
            len(rounds) // 2
        ]
        for kind in contenders
    }
    results["ours"]["one_text"] = apart("student:one_text_milliseconds", bench, student)
    return results


def repeated_run(bench: Bench, folder: Path) -> Result:
    """Each command twice, starting with no kept compilations."""
    shutil.rmtree(cache := folder / "cache", ignore_errors=True)
    apart("inputs:write_rows", bench, folder, _REPEATED_ROWS)
    files = f"--workdir={folder}/run", f"--data={folder}/rows.parquet"
    commands = {
        "train": ("--model=pacs", "--epochs=2", "--overwrite"),
        "predict": (f"--output={folder}/out.csv",),
    }
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    found = {}
    for (name, flags), turn in itertools.product(commands.items(), ("first", "second")):
        arguments = sys.executable, "-m", f"launch.{name}", *files, *flags
        found[f"{turn} {name}"] = command(folder / "log.txt", *arguments, **environment)["seconds"]
    return found


def main() -> None:
    bench = Bench.from_command_line("speed", __doc__)
    bind = functools.partial
    models = {
        (kind, name): bench.cell(f"{kind}/{name}", bind(apart, f"student:{kind}_run", bench, name))
        for name in _STUDENT_SETS
        for kind in ("student", "fasttext")
    }
    runs = {work: bind(race_run, bench, work) for work in PEERS}
    runs |= {f"predicting/{name}": bind(prediction_run, bench, name) for name in _STUDENT_SETS}
    rates = bench.cell("rates", lambda _: apart("ours:machine_rates"))
    found = {work: bench.cell(f"once/{work}", bind(run, 1)) for work, run in runs.items()}
    del runs[f"predicting/{_STUDENT_SETS[0]}"]
    larger = {work: bench.cell(f"tenfold/{work}", bind(run, 10)) for work, run in runs.items()}

    print_races(found)
    if repeated := bench.cell("repeated", bind(repeated_run, bench)):
        print_table([f"{name}, s" for name in repeated], [shown(*repeated.values())])
    if rates:
        print(f"{rates['operations'] / 1e9:.0f} GFLOP/s, {rates['bytes'] / 1e9:.0f} GB/s\n")
    header = ["work", "tenfold, s", "growth", "tenfold, GB", "matrix rate, %", "memory rate, %"]
    print_table(header, (_growth(work, found[work], larger[work], rates) for work in larger))
    lines = []
    for (kind, name), model in models.items():
        one_text = mean([found[f"predicting/{name}"]], "ours", "one_text")
        figures = mean([model], "megabytes"), one_text if kind == "student" else None
        lines.append([name, kind, percent(mean([model], "test", "accuracy")), *shown(*figures)])
    print_table(["trained on", "model", "test accuracy", "MB", "one text, ms"], lines)


def _growth(
    work: str, once: Result | None, tenfold: Result | None, rates: Result | None
) -> list[str]:
    if not (once and rates):
        return [work, *[""] * 5]
    seconds, least = once["ours"]["seconds"], once.get("least", {})
    shares = (least[kind] / seconds / rates[kind] if least.get(kind) else None for kind in rates)
    later, gigabytes = (mean([tenfold], "ours", name) for name in ("seconds", "gigabytes"))
    growth = shown(later, later and later / seconds, gigabytes)
    return [work, *growth, *map(percent, shares)]


if __name__ == "__main__":
    main()
