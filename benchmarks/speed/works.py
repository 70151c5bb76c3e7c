"""The training and embedding races, and their table."""

import shutil
from pathlib import Path

from benchmarks.harness import Bench, Result, print_table
from benchmarks.speed.race import apart, race

REPEATS = 3
# Each work has a function of its name in `inputs` and in `ours`.
PEERS = {
    "pacs": {"PyTorch, padded": "torch_pacs:padded", "PyTorch, packed": "torch_pacs:packed"},
    "gr_gcn": {
        "PyG as its users write it": "torch_gcn:as_its_users_write_it",
        "PyG with our algebra": "torch_gcn:with_our_algebra",
    },
    "embedding": {
        "sentence-transformers": "torch_encoder:embedding",
        "ours in float32": "ours:embedding_in_float32",
    },
    "fine_tuning": {"transformers": "torch_encoder:fine_tuning"},
}


def race_run(bench: Bench, work: str, times: int, folder: Path) -> Result:
    """Runs one race. If `times` is not 1, only ours runs, and only once."""
    least = apart(f"inputs:{work}", bench, folder, times)
    contenders = {"ours": f"ours:{work}"} | (PEERS[work] if times == 1 else {})
    results = race(contenders, folder, REPEATS if times == 1 else 1)
    shutil.rmtree(folder)
    laps = least.pop("laps_per_unit", 1)
    for result in results.values():
        result["seconds"] *= laps
    return results | {"least": {name: amount * laps for name, amount in least.items()}}


def print_races(found: dict[str, Result | None]) -> None:
    header = ["work", "peer", "ours, s", "peer, s", "ratio", "compiling, s", "ours, GB", "peer, GB"]
    print_table(header, (line for work, run in found.items() for line in _beside(work, run or {})))


def _beside(work: str, results: Result) -> list[list[str]]:
    lines = []
    for name, peer in results.items():
        if name not in ("ours", "least"):
            ours = results["ours"]
            times = ours["seconds"], peer["seconds"], peer["seconds"] / ours["seconds"]
            others = ours.get("compile_seconds"), ours["gigabytes"], peer["gigabytes"]
            lines.append([work, name, *shown(*times, *others)])
    return lines


def shown(*figures: float | None) -> list[str]:
    return ["" if figure is None else f"{figure:.{2 if figure < 10 else 1}f}" for figure in figures]
