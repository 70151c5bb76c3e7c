"""What context adds to a few labels and many unlabelled rows, with its controls."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import shorttext_jax
from benchmarks.datasets import edges_file, part_rows
from benchmarks.draws import embedding_once
from benchmarks.harness import Bench, Result, mean, percent, print_table

_UNLABELLED = _TEST_ROWS = 6000
_LABELS, _LABELS_PER_CLASS = (100, 400), 5


def headlines_run(bench: Bench, labels: int, kind: str, seed: int, _: Path) -> Result:
    training = part_rows(bench, "huffpost", "train")
    pool = training.sample(_UNLABELLED, random_state=0)
    rows = training.drop(pool.index).sample(labels, random_state=seed)
    rows = rows if kind == "labels alone" else pd.concat([rows, pool.assign(label=None)])
    contexts = {
        "context": rows.context,
        "shuffled context": np.random.default_rng(seed).permutation(rows.context),
    }
    model = shorttext_jax.create("pacs_plus").fit(rows.text, rows.label, context=contexts.get(kind))
    test = part_rows(bench, "huffpost", "test", _TEST_ROWS)
    return {"accuracy": model.score(test.text, test.label)}


def papers_run(bench: Bench, kind: str, seed: int, _: Path) -> Result:
    """The test rows are new nodes, which come with their edges and without their contexts."""
    rows = pd.concat(part_rows(bench, "cora", part) for part in ("train", "validation"))
    labelled = rows.groupby("label").sample(_LABELS_PER_CLASS, random_state=seed).index
    side: dict[str, Any] = {"context": rows.context} if "context" in kind else {}
    side |= {"edges": edges_file(bench, "cora")} if "graph" in kind else {}
    model = shorttext_jax.create("gr_gcn_plus" if "graph" in kind else "pacs_plus")
    model.fit(rows[["id", "text"]], rows.label.where(rows.index.isin(labelled)), **side)
    test = part_rows(bench, "cora", "test")
    return {"accuracy": model.score(test[["id", "text"]], test.label)}


def main() -> None:
    bench, bind = Bench.from_command_line("context", __doc__), functools.partial

    def accuracy(name: str, run: Any) -> str:
        found = [bench.cell(f"{name}/{seed}", bind(run, seed)) for seed in bench.seeds]
        return percent(mean(found, "accuracy"))

    with embedding_once():
        kinds = "texts", "context", "graph", "graph and context"
        cells = [accuracy(f"cora/{kind}", bind(papers_run, bench, kind)) for kind in kinds]
        print_table(kinds, [cells])
        kinds = "labels alone", "no context", "shuffled context", "context"
        lines = [
            [
                str(n),
                *(accuracy(f"huffpost/{n}/{k}", bind(headlines_run, bench, n, k)) for k in kinds),
            ]
            for n in _LABELS
        ]
        print_table(["labels", *kinds], lines)


if __name__ == "__main__":
    main()
