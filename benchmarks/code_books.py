"""Long lists of classes: `jobs`, `library`, and generated books of up to 500,000 classes."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Result, cost, percent, print_table, python, train
from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import load_model

BEST = Path(__file__).parents[1] / "launch/flags/best/text.flags"
_GENERATED_ROWS, _PREDICTED_ROWS = 50_000, 20_000


def jobs(bench: Bench, synonyms: bool, labelled: bool, best: bool, folder: Path) -> Result:
    """Without labels, the training rows' texts are given, and the saved model scores the test."""
    source = bench.data / "jobs"
    flags: dict[str, Any] = {"flagfile": BEST} if best else {}
    flags |= {"classes": source / "classes.parquet"}
    flags |= {"synonyms": source / "synonyms.parquet"} if synonyms else {}
    if labelled:
        return _with_size(train(folder, **flags, data=source / "rows.parquet"), folder)
    rows = pd.read_parquet(source / "rows.parquet")
    rows[rows.split == "train"][["text"]].to_parquet(folder / "texts.parquet")
    result, test = train(folder, **flags, data=folder / "texts.parquet"), rows[rows.split == "test"]
    labels: Any = [[label] for label in test.label]
    outcome = Outcome.of("test", load_model(folder), Query(list(test.text)), labels)
    return _with_size(result | {"test": outcome.metrics | outcome.above(0.5)}, folder)


def library(bench: Bench, encoder: str, folder: Path) -> Result:
    files = {"data": "rows.parquet", "classes": "classes.parquet"}
    paths: Any = {flag: bench.data / "library" / name for flag, name in files.items()}
    return _with_size(train(folder, encoder=encoder, **paths), folder)


def generated(classes: int, folder: Path) -> Result:
    """A name is three made-up words. A row has two or three of them, among three others."""
    rng = np.random.default_rng(0)
    syllables = [first + second for first in "bdfghklmnprstvz" for second in "aeiou"]
    words = np.array(["".join(word) for word in rng.choice(syllables, (40_000, 4))])
    shares = 1 / (np.arange(len(words)) + 50)
    draw: Any = functools.partial(rng.choice, words, p=shares / shares.sum())
    names, labels = draw((classes, 3)), np.char.mod("C%06d", np.arange(classes))
    book = pd.DataFrame({"label": labels, "name": list(map(" ".join, names))})
    book.drop_duplicates("name").to_parquet(folder / "classes.parquet")
    listed = np.flatnonzero(~book.name.duplicated())
    for name, count in (("rows", _GENERATED_ROWS), ("new", _PREDICTED_ROWS)):
        truth = listed[(len(listed) * rng.random(count) ** 3).astype(int)]
        texts = np.hstack([names[truth], draw((count, 3))])
        texts[rng.random(count) < 0.3, 0] = "the"
        joined = list(map(" ".join, rng.permuted(texts, axis=1)))
        pd.DataFrame({"text": joined, "label": labels[truth]}).to_parquet(
            folder / f"{name}.parquet"
        )
    files: Any = {"data": folder / "rows.parquet", "classes": folder / "classes.parquet"}
    result = _with_size(train(folder, encoder="none", **files), folder)
    flags = f"--workdir={folder}", f"--data={folder / 'new.parquet'}"
    output = folder / "labels.parquet"
    output.unlink(missing_ok=True)
    return result | {
        "predict": python(folder, "-m", "launch.predict", *flags, f"--output={output}")
    }


def _with_size(result: Result, folder: Path) -> Result:
    return result | {"megabytes": (folder / "model/arrays.npz").stat().st_size / 1e6}


def _line(name: str, result: Result | None, *figures: str) -> list[str]:
    shown = [percent(result["test"].get(figure) if result else None) for figure in figures]
    return [name, *shown, *cost(result), f"{result['megabytes']:.0f}" if result else ""]


def main() -> None:
    bench = Bench.from_command_line("code_books", __doc__)
    costs, lines = ["minutes", "GB", "cores", "model, MB"], []
    for name, settings in {
        "jobs_names": (False, False, False),
        "jobs_synonyms": (True, False, False),
        "jobs_synonyms_best": (True, False, True),
        "jobs_labelled": (True, True, False),
        "jobs_labelled_best": (True, True, True),
    }.items():
        result = bench.cell(name, functools.partial(jobs, bench, *settings))
        lines.append(_line(name, result, "accuracy", "recall_at_5", "calibration_error"))
    print_table(["", "accuracy", "recall among five", "calibration error", *costs], lines)

    lines = []
    for encoder in ("none", "auto"):
        result = bench.cell(f"library_{encoder}", functools.partial(library, bench, encoder))
        lines.append(_line(f"library_{encoder}", result, "precision_at_1", "ndcg_at_5"))
    print_table(["", "P@1", "nDCG@5", *costs], lines)

    lines = []
    for classes in (50_000, 500_000):
        result = bench.cell(f"generated_{classes}_classes", functools.partial(generated, classes))
        seconds = f"{result['predict']['seconds']:.0f}" if result else ""
        lines.append([*_line(f"{classes:,} classes", result, "accuracy"), seconds])
    print_table(["", "accuracy", *costs, f"seconds to predict {_PREDICTED_ROWS:,} rows"], lines)


if __name__ == "__main__":
    main()
