"""What contexts and the graph of labels add for rare classes, each against a shuffled control."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import shorttext_jax
from benchmarks.harness import Bench, Result, percent, print_table
from shorttext_jax.experts import plan
from shorttext_jax.experts.search import related

_SAMPLES = {"train": 12_000, "validation": 4000, "test": 5000}
_GROUPS = {"no rows": (0, 0), "1 to 5": (1, 5), "more": (6, np.inf)}


def _library(bench: Bench) -> tuple[pd.DataFrame, Any]:
    """A sample of the rows, and the subjects that they have."""
    rows = pd.read_parquet(bench.data / "library/rows.parquet")
    rows = pd.concat(rows[rows.split == k].sample(n, random_state=0) for k, n in _SAMPLES.items())
    classes = pd.read_parquet(bench.data / "library/classes.parquet")
    return rows.assign(label=rows.label.map(list)), classes[
        classes.label.isin(rows.label.explode())
    ]


def _clothing(bench: Bench) -> tuple[pd.DataFrame, Any]:
    """So few rows that most classes are rare, in a tree."""
    rows = pd.read_parquet(bench.data / "clothing/rows.parquet")
    classes = rows[["label", "label_path"]].drop_duplicates("label")
    training = rows[rows.split == "train"].sample(2000, random_state=0)
    return pd.concat([training, rows[rows.split == "test"]]), classes


def _shuffled_graph(count: int) -> Any:
    """Gives each class the neighbours of a random other one."""
    order, score = np.random.default_rng(0).permutation(count), related.RelatedClasses.score

    def shuffled(expert: related.RelatedClasses, rows: Any) -> Any:
        others = dataclasses.replace(rows, candidates=order[rows.candidates])
        return score(expert, others)

    return mock.patch.object(related.RelatedClasses, "score", shuffled)


def measure(bench: Bench, data: str, control: str, _: Path) -> Result:
    """Returns, for each label of each test row, its class's size and if it is among five."""
    rows, classes = (_library if data == "library" else _clothing)(bench)
    learnt, test = rows[rows.split != "test"], rows[rows.split == "test"]
    side = {"context": list(learnt.context), "split": learnt.split} if data == "library" else {}
    if control == "contexts":
        side["context"] = np.random.default_rng(0).permutation(side["context"]).tolist()
    if control == "no_contexts":
        del side["context"]
    model, ranks = shorttext_jax.create("pacs_plus", encoder="none"), []
    with (
        _shuffled_graph(len(classes)) if control == "graph" else contextlib.nullcontext(),
        mock.patch.object(plan, "CLASSES_FOR_A_SHORTLIST", 0),
    ):
        model.fit(list(learnt.text), list(learnt.label), classes=classes, **side)
        for start in range(0, len(test), 500):
            chances = model.predict_proba(list(test.text[start : start + 500]))
            ranks += np.asarray(model.classes_)[np.argpartition(-chances, 5)[:, :5]].tolist()
    pairs, sizes = test.assign(five=ranks).explode("label"), learnt.label.explode().value_counts()
    return {
        "sizes": [int(sizes.get(label, 0)) for label in pairs.label],
        "found": [label in five for label, five in zip(pairs.label, pairs.five, strict=True)],
    }


def _cells(result: Result, real: Result) -> list[str]:
    """Recall for each group of classes, with a sign test against the real model."""
    sizes, found, of_real = map(np.array, (real["sizes"], result["found"], real["found"]))
    cells = []
    for least, most in _GROUPS.values():
        here = (least <= sizes) & (sizes <= most)
        lost, changed = np.sum(here & of_real & ~found), np.sum(here & (of_real != found))
        test = f"p {stats.binomtest(lost, changed).pvalue:.3f}" if changed else f"of {here.sum():,}"
        cells.append(f"{percent(found[here].mean())} ({test})")
    return cells


def main() -> None:
    bench, lines = Bench.from_command_line("long_tail", __doc__), []
    cases = {"library": ("", "contexts", "no_contexts", "graph"), "clothing": ("", "graph")}
    for data, controls in cases.items():
        results = {
            control: bench.cell(
                f"{data}_{control or 'real'}", functools.partial(measure, bench, data, control)
            )
            for control in controls
        }
        real = results[""]
        lines += [[data, k or "real", *_cells(v, real)] for k, v in results.items() if v and real]
    print_table(["", "control", *_GROUPS], lines)


if __name__ == "__main__":
    main()
