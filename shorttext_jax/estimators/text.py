"""The scikit-learn interface of the models that need no graph."""

from typing import Any, Self

import numpy as np

from shorttext_jax.estimators.base import Estimator, Folder, as_query
from shorttext_jax.inference.explanation import Explanation


class TextEstimator(Estimator):
    def fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        context: Any = None,
        split: Any = None,
        init_from: Folder | None = None,
        workdir: Folder | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Learns from texts `X`, labels `y` (None: unlabelled) and each text's long `context`.

        `classes` is a list of names, a dict of descriptions by name, or a table or a path as for
        `--classes`. With it, `y` may be left out, and so may `X`.

        `split` says train, validation or test for each row; without it, a tenth of the rows is
        held out for validation. `init_from` is an earlier model's folder. With a `workdir`, the
        run is kept there and resumes, unless `overwrite` replaces it.
        """
        run = {"sample_weight": sample_weight, "init_from": init_from, "workdir": workdir}
        side = {"classes": classes, "context": context, "split": split}
        return self._fit(X, y, overwrite=overwrite, **side, **run)

    def predict(
        self, X: Any, *, threshold: float | None = None, target_precision: float | None = None
    ) -> Any:
        """A label for each text or, if trained on lists of labels, a list.

        With a `threshold`, or one chosen for a `target_precision`, a doubtful text gets None.
        """
        return self._predict(as_query(X), threshold, target_precision)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, texts × `classes_`."""
        return self._predict_proba(as_query(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that get exactly their labels."""
        return self._score(as_query(X), y, sample_weight)

    def transform(self, X: Any) -> np.ndarray:
        """A vector for each text."""
        return self._transform(as_query(X))

    def explain(self, text: str) -> Explanation:
        """The label, the words that decided it, and the context that the model generated."""
        return self._explain(text)
