"""Whether the estimate and `--target_precision` tell the truth, over many simulated users.

Each user trains on a draw of a set's training rows. The truth is the score on its test rows.
"""

import contextlib
import functools
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import shorttext_jax
from benchmarks.datasets import part_rows
from benchmarks.draws import embedding_once
from benchmarks.harness import Bench, Result, percent, print_table
from shorttext_jax.encoders.choice import ENGLISH
from shorttext_jax.inference.calibration import calibration_error

_SETS = "banking77", "clinc150", "huffpost"
_UNLABELLED, _TEST_ROWS, _ROUNDS, _TARGETS = 5000, 3000, 3, (0.9, 0.95)
_STUDENT_DRAWS = 3


@functools.cache
def _model(**settings: str) -> Any:
    """Returns one estimator for all draws, which then loads its encoder once."""
    return shorttext_jax.create("pacs_plus", **{"encoder": ENGLISH} | settings)


def _rows(bench: Bench, name: str, classes: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the training and the test rows, of all classes or of the commonest ones."""
    training, test = (part_rows(bench, name, part) for part in ("train", "test"))
    kept = training.label.value_counts().index[: classes or None]
    training, test = (
        rows[rows.label.isin(kept)].sample(frac=1, random_state=0) for rows in (training, test)
    )
    return training[["text", "label"]], test[:_TEST_ROWS]


def _scored(model: Any, test: pd.DataFrame) -> Result:
    """Returns what the model says of itself, and what it does on the test rows."""
    chances = model.predict_proba(test)
    best, right = chances.max(axis=1), model.classes_[chances.argmax(axis=1)] == test.label
    result = {"truth": right.mean(), "estimate": model.metrics_.get("estimate")}
    result |= {"calibration_error": calibration_error(best, right.to_numpy()), "short": False}
    for target in _TARGETS:
        result[f"coverage {target}"] = 0.0
        with contextlib.suppress(shorttext_jax.InputError):
            given = best >= model._model.least_probability(None, target)
            result[f"coverage {target}"] = given.mean()
            result["short"] |= bool(given.any() and right[given].mean() < target)
    return result


def _reviewed(bench: Bench, name: str, reason: str | None, seed: int, folder: Path | None) -> Any:
    """Starts from class names, and answers three reviews truthfully. Returns the model and rows."""
    training, _ = _rows(bench, name)
    rows = training[: 2 * _UNLABELLED].sample(_UNLABELLED, random_state=seed).reset_index(drop=True)
    classes, model, answers = sorted(set(training.label)), _model(), list[pd.DataFrame]()
    labels = pd.Series(None, rows.index, object)
    model.fit(rows.text, classes=classes)
    for _ in range(_ROUNDS):
        review = model.review(rows.text, labels, reason=reason).to_pandas()
        review = review[review.reason != "likely wrong"]  # These labels are right already.
        labels[review.row] = review["label"] = rows.label[review.row].to_numpy()
        answers.append(review)
        last = {"workdir": folder, "overwrite": True} if len(answers) == _ROUNDS and folder else {}
        model.fit(rows.text, classes=classes, corrections=pd.concat(answers), **last)
    return model, rows.text, pd.concat(answers)


def reviews(name: str, reason: str | None, bench: Bench, seed: int, _: Path) -> Result:
    return _scored(_reviewed(bench, name, reason, seed, None)[0], _rows(bench, name)[1])


def student(bench: Bench, seed: int, folder: Path) -> Result:
    _, texts, _ = _reviewed(bench, "banking77", None, seed, folder)
    model = shorttext_jax.create("student").distill(folder, texts)
    return _scored(model, _rows(bench, "banking77")[1])


def five_labels(name: str, bench: Bench, seed: int, _: Path) -> Result:
    training, test = _rows(bench, name)
    rows = training[: 4 * _UNLABELLED].groupby("label").sample(5, random_state=seed)
    return _scored(_model().fit(rows.text, rows.label), test)


def accepting(encoder: str, rounds: int, bench: Bench, seed: int, _: Path) -> Result:
    """Takes every suggestion for a likely wrong label, without reading the row."""
    training, test = _rows(bench, "huffpost", classes=8)
    rows = training[:_UNLABELLED].sample(1000, random_state=seed).reset_index(drop=True)
    model, labels, answers = (
        _model(encoder=encoder).fit(rows.text, rows.label),
        rows.label.copy(),
        list[pd.DataFrame](),
    )
    while len(answers) < rounds:
        review = model.review(rows.text, labels, rows=50).to_pandas()
        review = review[labels[review.row].to_numpy() == rows.label[review.row].to_numpy()]
        labels[review.row] = review["label"] = review.suggested_label.to_numpy()
        answers.append(review)
        model.fit(rows.text, rows.label, corrections=pd.concat(answers))
    return _scored(model, test)


def copies(name: str, endings: tuple[str, ...], bench: Bench, seed: int, _: Path) -> Result:
    training, test = _rows(bench, name, classes=20)
    rows = training[:2000].sample(250, random_state=seed)
    rows = pd.concat(rows.assign(text=rows.text + ending) for ending in endings)
    return _scored(_model().fit(rows.text, rows.label), test)


def empty_classes(listed: int, empty: int, bench: Bench, seed: int, _: Path) -> Result:
    training, test = (part_rows(bench, "clinc150", part) for part in ("train", "test"))
    classes = np.random.default_rng(seed).permutation(training.label.unique())[:listed].tolist()
    rows = training[training.label.isin(classes[empty:])].groupby("label").head(40)
    model, test = (
        _model().fit(rows.text, rows.label, classes=classes),
        test[test.label.isin(classes)],
    )
    of_empty = test[test.label.isin(classes[:empty])]
    return _scored(model, test) | {"recall": model.score(of_empty.text, of_empty.label)}


def serial_number(bench: Bench, seed: int, _: Path) -> Result:
    training, test = _rows(bench, "huffpost", classes=8)
    rows = training[:_UNLABELLED].sample(1000, random_state=seed).sort_values("label")
    rows, test = rows.assign(sku=range(1000)), test.assign(sku=1000 + np.arange(len(test)))
    return _scored(_model(feature_columns="sku").fit(rows, rows.label), test)


_CASES: dict[str, Callable[..., Result]] = {
    **{f"reviews/{name}": functools.partial(reviews, name, None) for name in _SETS},
    **{f"five labels/{name}": functools.partial(five_labels, name) for name in _SETS},
    "accepted/one round": functools.partial(accepting, ENGLISH, 1),
    "accepted/two rounds, no encoder": functools.partial(accepting, "none", 2),
    "copies/colours": functools.partial(copies, "toys", (" - Red", " - Blue", " - Green")),
    "copies/punctuation": functools.partial(copies, "huffpost", (".", "!", "?")),
    "empty/8 of 25": functools.partial(empty_classes, 25, 8),
    "empty/2 of 8": functools.partial(empty_classes, 8, 2),
    "serial number": serial_number,
    "no audit/banking77": functools.partial(reviews, "banking77", "informative"),
    "student/banking77": student,
}


def _line(draws: list[Result]) -> list[str]:
    def mean(key: str) -> str:
        return percent(statistics.mean(draw[key] for draw in draws)) if key in draws[0] else ""

    said, estimates = [draw for draw in draws if draw["estimate"]], [""] * 4
    if said:
        truth = np.array([draw["truth"] for draw in said])
        figure, low, high = np.array([list(draw["estimate"].values()) for draw in said]).T
        held = f"{np.sum((low <= truth) & (truth <= high))} of {len(said)}"
        means = figure.mean(), abs(figure - truth).mean(), (high - low).mean()
        estimates = [*map(percent, means), held]
    short = f"{sum(draw['short'] for draw in draws)} of {len(draws)}"
    return [
        mean("truth"),
        *estimates,
        mean("coverage 0.9"),
        short,
        mean("calibration_error"),
        mean("recall"),
    ]


def main() -> None:
    bench, lines = Bench.from_command_line("honesty", __doc__), []
    warnings.simplefilter("ignore", shorttext_jax.InputWarning)
    with embedding_once():
        for name, run in _CASES.items():
            seeds = bench.seeds[: _STUDENT_DRAWS if run is student else None]
            cells = [bench.cell(f"{name}/{s}", functools.partial(run, bench, s)) for s in seeds]
            if draws := list(filter(None, cells)):
                lines.append([name, *_line(draws)])
    header = "truth", "estimate", "mean error", "interval's width", "it holds", "labelled at 0.9"
    print_table(["case", *header, "promise falls short", "calibration error", "recall"], lines)


if __name__ == "__main__":
    main()
