"""Measures students, exports, the server and Ray. The `model2vec` cell needs that package."""

import functools
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.datasets import few_rows, part_rows, rows_file
from benchmarks.deploying import encoding, load, students
from benchmarks.harness import Bench, Result, python, train

_BULK_ROWS, _BULK_FILES = 2_000_000, 8


def teacher_run(bench: Bench, name: str, unlabelled: bool, folder: Path) -> Result:
    rows, others = few_rows(bench, name, "five"), part_rows(bench, name, "train")[["text"]]
    rows = pd.concat([rows, others[~others.text.isin(rows.text)]]) if unlabelled else rows
    rows.to_parquet(data := folder / "rows.parquet", index=False)
    return {"seconds": train(folder, data=data)["seconds"]} | students.scores(bench, name, folder)


def student_run(bench: Bench, name: str, teacher: Path, encoder: str, folder: Path) -> Result:
    cost = train(folder, teacher=teacher, data=teacher / "rows.parquet", encoder=encoder)
    return {"seconds": cost["seconds"]} | students.scores(bench, name, folder)


def ray_run(bench: Bench, model: Path, folder: Path) -> Result:
    """Times whole commands, including Ray's start. Ray gives each worker one thread."""
    texts = pd.read_parquet(rows_file(bench, "huffpost"), columns=["text"])
    (parts := folder / "parts").mkdir(exist_ok=True)
    for number in range(_BULK_FILES):
        part = texts.sample(_BULK_ROWS // _BULK_FILES, replace=True, random_state=number)
        part.to_parquet(parts / f"{number}.parquet", index=False)
    flags = f"--workdir={model}", f"--data={parts}", f"--output={folder}/out", "--ray=local"
    one, two = (
        python(folder, "-m", "launch.predict", *flags, f"--ray_workers={workers}")["seconds"]
        for workers in (1, 2)
    )
    shutil.rmtree(parts)
    shutil.rmtree(folder / "out")
    return {"one_worker_seconds": one, "two_workers_seconds": two, "ratio": one / two}


def main() -> None:
    bench = Bench.from_command_line("deploying", __doc__)
    bind, at = functools.partial, bench.folder.joinpath
    runs: dict[str, Callable[[Path], Result]] = {}
    for name, unlabelled in (("banking77", False), ("banking77", True), ("clinc150", False)):
        case = f"{name}/five{'_and_unlabelled' * unlabelled}"
        runs[f"teacher/{case}"] = bind(teacher_run, bench, name, unlabelled)
        for kind, encoder in (("student", "none"), ("with_encoder", "teacher")):
            runs[f"{kind}/{case}"] = bind(student_run, bench, name, at("teacher", case), encoder)
    teacher, case = at("teacher/banking77/five"), "banking77/five_and_unlabelled"
    data = teacher / "rows.parquet"
    runs |= {
        "model2vec": bind(students.model2vec_run, bench, "banking77"),
        "one_text": bind(encoding.one_text_run, bench, teacher),
        "export": bind(encoding.export_run, bench, at("with_encoder", case)),
        "serve": bind(load.serve_run, bench, teacher),
        "no_encoder": lambda folder: train(folder, data=data, encoder="none")["test"],
        "ray/no_encoder": bind(ray_run, bench, at("no_encoder")),
        "ray/student": bind(ray_run, bench, at("student", case)),
    }
    for name, run in runs.items():
        if result := bench.cell(name, run):
            print(name, json.dumps({key: float(f"{value:.4g}") for key, value in result.items()}))


if __name__ == "__main__":
    main()
