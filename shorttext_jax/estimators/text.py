"""The scikit-learn interface of the models that need no graph."""

from typing import Any, Self

import numpy as np
import pyarrow as pa

from shorttext_jax.estimators.base import Estimator, Folder
from shorttext_jax.inference.explanation import Explanation


class TextEstimator(Estimator):
    def fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        class_columns: Any = "",
        synonyms: Any = None,
        class_map: Any = None,
        corrections: Any = None,
        context: Any = None,
        split: Any = None,
        init_from: Folder | None = None,
        workdir: Folder | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Learns from texts `X`, labels `y` (None: unlabelled) and each text's long `context`.

        `classes` is a list of names, a dict of descriptions by name, or a table or a path as for
        `--classes`. With it, `y` may be left out, and so may `X`. `corrections` is a reviewed table
        or a path, whose labels replace those of `y`.

        `class_columns` names that table's columns, as in `{"label": "Code", "name": "Title"}`.
        `synonyms` is a table or a path with `text` and `label`, or a dict of lists by label.
        `class_map` is one with `from` and `to`, or a dict, in which None retires a class.

        `split` says train, validation or test for each row; without it, a tenth of the rows is
        held out for validation. `init_from` is an earlier model's folder. With a `workdir`, the
        run is kept there and resumes, unless `overwrite` replaces it.
        """
        run = {"sample_weight": sample_weight, "init_from": init_from, "workdir": workdir}
        side = {"classes": classes, "context": context, "split": split, "corrections": corrections}
        side |= {"class_columns": class_columns, "synonyms": synonyms, "class_map": class_map}
        return self._fit(X, y, overwrite=overwrite, **side, **run)

    def predict(
        self,
        X: Any,
        *,
        threshold: float | None = None,
        target_precision: float | None = None,
        back_off: bool = False,
    ) -> Any:
        """A label for each text or, if trained on lists of labels, a list.

        With a `threshold`, or one chosen for a `target_precision`, a doubtful text gets None. With
        `back_off` too, it gets the path of the deepest node that is sure enough.
        """
        return self._predict(self._as_query(X), threshold, target_precision, back_off)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, texts × `classes_`."""
        return self._predict_proba(self._as_query(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that get exactly their labels."""
        return self._score(self._as_query(X), y, sample_weight)

    def transform(self, X: Any) -> np.ndarray:
        """A vector for each text."""
        return self._transform(self._as_query(X))

    def review(
        self, X: Any, y: Any = None, *, rows: int = 100, reason: str | None = None
    ) -> pa.Table:
        """The labels that are likely wrong, and the unlabelled rows that would teach the most.

        `row` is each one's place in `X`. With its labels edited, it is `fit`'s `corrections`.
        """
        return self._review(self._as_query(X), y, rows, reason)

    def explain(self, text: str, *, columns: Any = None) -> Explanation:
        """The label, the words that decided it, and the context that the model generated.

        `columns` maps each of the `feature_columns` to this row's cell.
        """
        return self._explain(text, columns)
