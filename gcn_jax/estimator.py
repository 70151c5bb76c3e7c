"""The graph models as scikit-learn estimators."""

import dataclasses
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from gcn_jax.config import GRGCNConfig
from gcn_jax.fit_params import unsliced
from gcn_jax.plus.config import GRGCNPlusConfig
from shorttext_jax.data.dataset import Query
from shorttext_jax.estimators.base import Estimator, Folder
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.inference.explanation import Explanation


class GraphEstimator(Estimator):
    """`X` is texts, or a table with `id` and `text`. `edges` (source, target, weight) and
    `interactions` (id, item, count) are tables or paths, and their last column is optional.
    """

    _reading = (*Estimator._reading, "edge_columns", "interaction_columns")

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        class_columns: Any = "",
        synonyms: Any = None,
        class_map: Any = None,
        corrections: Any = None,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        taxonomy: Any = None,
        context: Any = None,
        split: Any = None,
        init_from: Folder | None = None,
        workdir: Folder | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Learns from texts, their labels `y` (None: unlabelled) and the graph between their ids.

        `classes` is a list of names, a dict of descriptions by name, or a table or a path as for
        `--classes`. With it, `y` may be left out. `corrections` is a reviewed table or a path,
        whose labels replace those of `y`.

        `class_columns` names that table's columns, as in `{"label": "Code", "name": "Title"}`.
        `synonyms` is a table or a path with `text` and `label`, or a dict of lists by label.
        `class_map` is one with `from` and `to`, or a dict, in which None retires a class.

        `taxonomy` is each row's path, such as "A > B > C". `split` says train, validation or test
        for each row; without it, a tenth of the labelled rows is held out for validation.
        `init_from` is an earlier model's folder. With a `workdir`, the run is kept there and
        resumes, unless `overwrite` replaces it.
        """
        edges, interactions = unsliced("edges", edges), unsliced("interactions", interactions)
        columns = {"ids": ids, "taxonomy": taxonomy, "context": context, "split": split}
        run = {"sample_weight": sample_weight, "init_from": init_from, "workdir": workdir}
        run |= {"classes": classes, "corrections": corrections}
        run |= {"class_columns": class_columns, "synonyms": synonyms, "class_map": class_map}
        return self._fit(
            X, y, edges=edges, interactions=interactions, overwrite=overwrite, **columns, **run
        )

    def predict(
        self,
        X: Any,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        threshold: float | None = None,
        target_precision: float | None = None,
        back_off: bool = False,
    ) -> Any:
        """A known id is that node, a new one is joined as given, and any other row stands alone.

        With a `threshold`, or one chosen for a `target_precision`, a doubtful row gets None. With
        `back_off` too, it gets the path of the deepest node that is sure enough.
        """
        query = self._query(X, ids, edges, interactions)
        return self._predict(query, threshold, target_precision, back_off)

    def predict_proba(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> np.ndarray:
        """Calibrated probabilities, rows × `classes_`."""
        return self._predict_proba(self._query(X, ids, edges, interactions))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
    ) -> float:
        """The share of the labelled rows that get exactly their labels."""
        return self._score(self._query(X, ids, edges, interactions), y, sample_weight)

    def transform(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> np.ndarray:
        """A vector for each row."""
        return self._transform(self._query(X, ids, edges, interactions))

    def review(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        rows: int = 100,
        reason: str | None = None,
    ) -> pa.Table:
        """The labels that are likely wrong, and the unlabelled rows that would teach the most.

        `row` is each one's place in `X`. With its labels edited, it is `fit`'s `corrections`.
        """
        query = self._as_query(X, ids, self._read_links(edges, interactions))
        return self._review(query, y, rows, reason)

    def explain(
        self,
        text: str,
        *,
        columns: Any = None,
        id: Any = None,
        edges: Any = None,
        interactions: Any = None,
    ) -> Explanation:
        """The label, the words that decided it and, given an `id`, the neighbours that counted."""
        check_is_fitted(self)
        with naming_arguments():
            links = self._read_links(edges, interactions)
        later = None if id is None else self._model.later_links
        return self._explain(text, columns, id, links or later)

    @naming_arguments()
    def _query(self, X: Any, ids: Any, edges: Any, interactions: Any) -> Query:
        """Without links of their own, new ids take those that `fit` was given for them.

        So the rows that cross-validation holds out meet the graph, whatever scores them.
        """
        query = self._as_query(X, ids, self._read_links(edges, interactions))
        if query.links is not None or not query.ids or self._model.later_links is None:
            return query
        query = dataclasses.replace(query, links=self._model.later_links)
        return self._model.scorer.placed(query, quiet=True)


class GRGCNClassifier(GraphEstimator, config=GRGCNConfig):
    """The GR-GCN paper's model. Its arguments are `launch.train`'s flags, and `verbose`."""


class GRGCNPlusClassifier(GraphEstimator, config=GRGCNPlusConfig):
    """The most accurate graph model. Its arguments are `launch.train`'s flags, and `verbose`."""
