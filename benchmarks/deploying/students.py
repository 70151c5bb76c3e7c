"""Measures a student's accuracy, and that of model2vec on the same encoder and labels."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import shorttext_jax
from benchmarks.datasets import few_rows, part_rows
from benchmarks.harness import Bench, Result
from shorttext_jax.encoders.choice import ENGLISH


def scores(bench: Bench, name: str, folder: Path) -> Result:
    rows, size = part_rows(bench, name, "test"), (folder / "model/arrays.npz").stat().st_size
    accuracy = shorttext_jax.load(folder).score(rows.text, rows.label)
    return {"accuracy": accuracy, "megabytes": size / 1e6}


def model2vec_run(bench: Bench, name: str, _: Path) -> Result:
    """Scores model2vec's classifier, and a logistic regression on its vectors.

    Each is tuned on the validation rows.
    """
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    static, rows = distill(ENGLISH), few_rows(bench, name, "five")
    validation, test = (part_rows(bench, name, part) for part in ("validation", "test"))

    def classifier(layers: int, rate: float) -> Any:
        model = StaticModelForClassification.from_static_model(model=static, n_layers=layers)
        held_out = {"X_val": list(validation.text), "y_val": list(validation.label)}
        return model.fit(list(rows.text), list(rows.label), learning_rate=rate, **held_out).predict

    def regression(cost: float) -> Any:
        model = LogisticRegression(C=cost, max_iter=1000).fit(
            static.encode(list(rows.text)), rows.label
        )
        return lambda texts: model.predict(static.encode(texts))

    def accuracy(predict: Any, part: Any) -> float:
        return float(np.mean(np.array(predict(list(part.text))) == part.label))

    kinds = {
        "classifier": [classifier(layers, rate) for layers in (0, 1) for rate in (1e-3, 1e-2)],
        "regression": [regression(cost) for cost in (10, 100, 1000)],
    }
    return {
        kind: accuracy(max(models, key=lambda model: accuracy(model, validation)), test)
        for kind, models in kinds.items()
    }
