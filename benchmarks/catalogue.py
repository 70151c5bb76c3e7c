"""Measures feature columns, backing off in the tree, and the rows that `review` picks.

The `cleanlab` cell needs that package.
"""

import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import shorttext_jax
from benchmarks import peers
from benchmarks.datasets import part_rows, rows_file
from benchmarks.harness import Bench, Result, mean, percent, print_table, python, train
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.encoders.encoder import fetch_encoder
from shorttext_jax.util.vectors import unit_length

_POOL, _SHUFFLED, _FIRST_LABELS, _MORE_LABELS = 4000, 200, 2, 200
_COLUMN_WEIGHTS = (0.5, 1.0)


def columns_run(bench: Bench, folder: Path) -> Result:
    result = train(folder, data=rows_file(bench, "bigbasket"), feature_columns="brand,price")
    part_rows(bench, "bigbasket", "test").to_parquet(test := folder / "test.parquet")
    flags = f"--workdir={folder}", f"--data={test}", "--back_off", "--target_precision=0.9"
    printed = subprocess.check_output([sys.executable, "-m", "launch.evaluate", *flags])
    return result | {"back_off": json.loads(printed)}


def svm_run(bench: Bench, _: Path) -> Result:
    """Scores an SVM that reads the text, the brand, and the price rounded to a power of two."""

    def margins(rows: peers.PeerData, cost: float, weight: float) -> np.ndarray:
        cells = rows.table[["brand"]].assign(price=np.log2(rows.table.price).round()).astype(str)
        features = sparse.hstack([rows.tfidf, weight * OneHotEncoder().fit_transform(cells)], "csr")
        svm = LinearSVC(C=cost, tol=0.01, random_state=0)
        return svm.fit(features[rows.train], rows.labels[rows.train]).decision_function(features)

    return peers.PeerData(rows_file(bench, "bigbasket")).tuned(margins, [0.5], _COLUMN_WEIGHTS)


def _pool(bench: Bench, seed: int) -> pd.DataFrame:
    rows = part_rows(bench, "banking77", "train").drop_duplicates("text")
    return rows.sample(_POOL, random_state=seed)[["text", "label"]].reset_index(drop=True)


def _noisy(bench: Bench, seed: int) -> pd.DataFrame:
    """Returns rows of which the first few have swapped labels. `truth` holds the right ones."""
    rows = _pool(bench, seed).assign(truth=lambda table: table.label)
    rows.loc[: _SHUFFLED - 1, "label"] = np.roll(rows.label[:_SHUFFLED], 1)
    return rows


def _review(folder: Path, data: Path, reason: str, rows: int) -> tuple[pd.DataFrame, Result]:
    files = f"--workdir={folder}", f"--data={data}", f"--output={folder}/review.parquet"
    flags = f"--reason={reason}", f"--rows={rows}", "--overwrite"
    cost = python(folder, "-m", "launch.review", *files, *flags)
    return pd.read_parquet(folder / "review.parquet"), cost


def wrong_run(bench: Bench, seed: int, folder: Path) -> Result:
    (rows := _noisy(bench, seed)).to_parquet(data := folder / "rows.parquet")
    train(folder, data=data)
    wrong = int((rows.label != rows.truth).sum())
    found, cost = _review(folder, data, "likely_wrong", wrong)
    return cost | {"found": float((found.label != found.truth).sum() / wrong)}


def cleanlab_run(bench: Bench, seed: int, _: Path) -> Result:
    """Returns the share of wrong labels that cleanlab finds, with its best settings.

    It reads the probabilities of a five-fold logistic regression on our encoder's vectors.
    """
    from cleanlab.rank import get_label_quality_scores

    rows, shares = _noisy(bench, seed), []
    vectors, labels = unit_length(fetch_encoder(ENGLISH).embed(list(rows.text))), rows.label
    wrong, labels = (labels != rows.truth).to_numpy(), pd.factorize(labels, sort=True)[0]
    for cost in (10, 100):
        model = LogisticRegression(C=cost, max_iter=500)
        chances = cross_val_predict(model, vectors, labels, method="predict_proba")
        for method in ("self_confidence", "normalized_margin"):
            quality = get_label_quality_scores(labels, chances, method=method)
            shares.append(float(wrong[np.argsort(quality)[: wrong.sum()]].mean()))
    return {"found": max(shares)}


def informative_run(bench: Bench, seed: int, folder: Path) -> Result:
    """Compares labelling the rows that `review` picks with labelling random rows.

    Both retrained models have the same unlabelled rows to learn from as the first model.
    """
    rows, test = _pool(bench, seed), part_rows(bench, "banking77", "test")
    first = rows.groupby("label").cumcount() < _FIRST_LABELS
    rows.assign(label=rows.label.where(first)).to_parquet(data := folder / "rows.parquet")
    result: Result = {"first": train(folder, data=data)}
    picked, result["review"] = _review(folder, data, "informative", _MORE_LABELS)
    picks = {
        "informative": rows[rows.text.isin(picked.text)],
        "random": rows[~first].sample(_MORE_LABELS, random_state=seed),
    }
    for kind, chosen in picks.items():
        # Forget the labels that the other pick added.
        (folder / "kept_corrections.jsonl").unlink(missing_ok=True)
        chosen.to_parquet(corrections := folder / "labelled.parquet")
        flags = f"--workdir={folder}", f"--data={data}", f"--corrections={corrections}"
        result[kind] = python(folder, "-m", "launch.train", *flags)
        result[kind]["accuracy"] = shorttext_jax.load(folder).score(test.text, test.label)
    return result


def main() -> None:
    bench, bind = Bench.from_command_line("catalogue", __doc__), functools.partial
    ours = [bench.cell("ours/bigbasket", bind(columns_run, bench))]
    svm = [bench.cell("svm/bigbasket", bind(svm_run, bench))]
    wrong, cleanlab, picked = (
        [bench.cell(f"{name}/{seed}", bind(run, bench, seed)) for seed in bench.seeds]
        for name, run in (
            ("ours/wrong", wrong_run),
            ("cleanlab", cleanlab_run),
            ("ours/informative", informative_run),
        )
    )
    figures = {
        "`bigbasket` with brand and price": [mean(r, "test", "accuracy") for r in (svm, ours)],
        **{
            f"backing off: {key}": [None, mean(ours, "back_off", key)]
            for key in ("coverage", "leaf_coverage", "precision")
        },
        "shuffled labels found": [mean(cleanlab, "found"), mean(wrong, "found")],
        "200 more labels": [mean(picked, kind, "accuracy") for kind in ("random", "informative")],
    }
    print_table(["", "peer", "ours"], ([k, *map(percent, v)] for k, v in figures.items()))
    seconds = {
        "train on `bigbasket`": mean(ours, "seconds"),
        "review 4,000 labels": mean(wrong, "seconds"),
        "train on 2 labels a class": mean(picked, "first", "seconds"),
        "choose 200 rows": mean(picked, "review", "seconds"),
        "train again": mean(picked, "informative", "seconds"),
    }
    print_table(["", "seconds"], ([k, f"{v:.0f}"] for k, v in seconds.items() if v))


if __name__ == "__main__":
    main()
