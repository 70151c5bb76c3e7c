"""The default model from class names, a few labels and unlabelled rows, beside its peers.

The `setfit` cell needs that package.
"""

import functools
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import shorttext_jax
from benchmarks.datasets import few_rows, part_rows
from benchmarks.harness import Bench, Result, percent, print_table, train
from shorttext_jax.encoders.choice import ENGLISH, MULTILINGUAL
from shorttext_jax.encoders.encoder import fetch_encoder
from shorttext_jax.inference.calibration import calibration_error
from shorttext_jax.util.vectors import unit_length

_UNLABELLED = 5000
_BEST = {"flagfile": "launch/flags/best/text.flags"}
# Each case's data set, labels, whether it has unlabelled rows, its flags, and its target.
_CASES: dict[str, tuple[str, str, bool, dict[str, Any], float | None]] = {
    "banking77/five": ("banking77", "five", False, {}, 82.5),
    "banking77/ten": ("banking77", "ten", False, {}, 87.0),
    "banking77/five_and_unlabelled": ("banking77", "five", True, {}, 83.0),
    "banking77/names_and_unlabelled": ("banking77", "", True, {}, 67.0),
    "banking77/five_best": ("banking77", "five", False, _BEST, 85.5),
    "clinc150/five": ("clinc150", "five", False, {}, 88.0),
    "clinc150/ten": ("clinc150", "ten", False, {}, 91.0),
    "clinc150/five_and_unlabelled": ("clinc150", "five", True, {}, 89.0),
    "clinc150/names_and_unlabelled": ("clinc150", "", True, {}, 77.5),
    "clinc150/five_best": ("clinc150", "five", False, _BEST, 92.0),
    "tnews_zh/sixteen": ("tnews_zh", "sixteen", False, {}, 42.0),
    "tnews_zh/sixteen_no_encoder": ("tnews_zh", "sixteen", False, {"encoder": "none"}, None),
}


def our_run(bench: Bench, case: str, folder: Path) -> Result:
    """The test rows are scored afterwards, so the time is that of training alone."""
    name, shots, has_unlabelled, flags, _ = _CASES[case]
    parts = [few_rows(bench, name, shots)] if shots else []
    training = part_rows(bench, name, "train")
    parts += [training.sample(_UNLABELLED, random_state=0)[["text"]]] if has_unlabelled else []
    pd.concat(parts).to_parquet(data := folder / "rows.parquet", index=False)
    if not shots:
        (classes := folder / "classes.txt").write_text("\n".join(sorted(set(training.label))))
        flags = flags | {"classes": classes}
    cost, model = train(folder, data=data, **flags), shorttext_jax.load(folder)
    return cost | _scores(bench, name, model.classes_, model.predict_proba, case == "clinc150/five")


def logistic_run(bench: Bench, name: str, shots: str, _: Path) -> Result:
    """On the same frozen encoder. With no labels, the peer is the nearest name."""
    encoder = fetch_encoder(MULTILINGUAL if name == "tnews_zh" else ENGLISH)

    def embed(texts: Any) -> np.ndarray:
        return unit_length(encoder.embed(list(texts)))

    if not shots:
        classes = np.unique(part_rows(bench, name, "train").label)
        names = embed(label.replace("_", " ") for label in classes)
        return _scores(bench, name, classes, lambda texts: embed(texts) @ names.T, False)
    rows, validation = few_rows(bench, name, shots), part_rows(bench, name, "validation", 1500)
    vectors, held_out = embed(rows.text), embed(validation.text)
    models = [LogisticRegression(C=cost, max_iter=500) for cost in (1, 10, 100, 1000)]
    best = max(models, key=lambda m: m.fit(vectors, rows.label).score(held_out, validation.label))
    asks = (name, shots) == ("clinc150", "five")
    return _scores(bench, name, best.classes_, lambda texts: best.predict_proba(embed(texts)), asks)


def characters_run(bench: Bench, name: str, shots: str, _: Path) -> Result:
    """An SVM on single characters and pairs of them."""
    rows, validation = few_rows(bench, name, shots), part_rows(bench, name, "validation")
    tfidf = functools.partial(TfidfVectorizer, analyzer="char", ngram_range=(1, 2))
    models = [make_pipeline(tfidf(sublinear_tf=True), LinearSVC(C=c)) for c in (0.1, 0.5, 2, 10)]
    best = max(
        models, key=lambda m: m.fit(rows.text, rows.label).score(validation.text, validation.label)
    )
    return _scores(bench, name, best.classes_, best.decision_function, False)


def setfit_run(bench: Bench, name: str, folder: Path) -> Result:
    """On the same encoder, with the paper's 20 pairs of each kind a row, for one epoch."""
    import datasets
    import setfit

    started, rows = time.perf_counter(), few_rows(bench, name, "five")
    model = setfit.SetFitModel.from_pretrained(ENGLISH)
    arguments = setfit.TrainingArguments(
        str(folder), num_iterations=20, save_strategy="no", report_to="none"
    )
    table = datasets.Dataset.from_pandas(rows, preserve_index=False)
    setfit.Trainer(model=model, args=arguments, train_dataset=table).train()
    seconds = time.perf_counter() - started
    # Its head's C is left at 1, so the others are tried on validation rows, as for the other peer.
    validation = part_rows(bench, name, "validation", 1500)
    vectors, held_out = model.encode(list(rows.text)), model.encode(list(validation.text))
    heads = [LogisticRegression(C=cost, max_iter=500) for cost in (1, 10, 100, 1000)]
    best = max(heads, key=lambda m: m.fit(vectors, rows.label).score(held_out, validation.label))
    found = _scores(
        bench, name, best.classes_, lambda t: best.predict_proba(model.encode(t)), False
    )
    return found | {"seconds": seconds}


def _scores(bench: Bench, name: str, classes: np.ndarray, score: Any, off_topic: bool) -> Result:
    test = part_rows(bench, name, "test")
    scores = score(list(test.text))
    best, right = scores.max(axis=1), classes[scores.argmax(axis=1)] == test.label.to_numpy()
    result = {"accuracy": float(right.mean())}
    if np.allclose(scores.sum(axis=1), 1, atol=1e-3):
        result["calibration_error"] = calibration_error(best, right)
    if off_topic:
        others = score(list(pd.read_parquet(bench.data / name / "out_of_scope.parquet").text))
        truth = np.arange(len(best) + len(others)) < len(best)
        result["auroc"] = float(roc_auc_score(truth, np.append(best, others.max(axis=1))))
        result["sure_off_topic"] = float(np.mean(others.max(axis=1) >= 0.9))
    return result


def main() -> None:
    bench, bind, lines = Bench.from_command_line("few_labels", __doc__), functools.partial, []
    for case, (name, shots, _, flags, target) in _CASES.items():
        ours = bench.cell(f"ours/{case}", bind(our_run, bench, case)) or {}
        kind, run = ("svm", characters_run) if "encoder" in flags else ("logistic", logistic_run)
        peer = bench.cell(f"{kind}/{name}/{shots or 'names'}", bind(run, bench, name, shots)) or {}
        seconds = f"{ours['seconds']:.0f}" if ours else ""
        both = (percent(result.get("accuracy")) for result in (peer, ours))
        lines.append(
            [case, *both, str(target or ""), percent(ours.get("calibration_error")), seconds]
        )
        for key in ("auroc", "sure_off_topic") if "auroc" in ours else ():
            lines.append([f"{case}: {key}", percent(peer.get(key)), percent(ours[key]), "", "", ""])
    if found := bench.cell("setfit/banking77/five", bind(setfit_run, bench, "banking77")):
        accuracy, seconds = percent(found["accuracy"]), f"{found['seconds']:.0f}"
        lines.append(["SetFit, banking77/five", accuracy, "", "", "", seconds])
    print_table(["case", "peer", "ours", "target", "calibration error", "seconds"], lines)


if __name__ == "__main__":
    main()
