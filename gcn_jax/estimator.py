"""The graph models as scikit-learn estimators."""

import dataclasses
from typing import Any, Self

import numpy as np

from gcn_jax.config import GRGCNConfig
from gcn_jax.plus.config import GRGCNPlusConfig
from shorttext_jax.data.dataset import LinkTables
from shorttext_jax.data.links import read_links
from shorttext_jax.data.options import DataOptions
from shorttext_jax.estimator import Estimator, Folder, as_query
from shorttext_jax.explanation import Explanation


class GraphEstimator(Estimator):
    """`X` is texts, or a table with `id` and `text`. `edges` (source, target, weight) and
    `interactions` (id, item, count) are tables or paths, and their last column is optional.
    """

    _training_links: LinkTables | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        taxonomy: Any = None,
        context: Any = None,
        split: Any = None,
        init_from: Folder | None = None,
        workdir: Folder | None = None,
    ) -> Self:
        """Learns from texts, their labels `y` (None: unlabelled) and the graph between their ids.

        `taxonomy` is each row's path, such as "A > B > C". `split` says train, validation or test
        for each row; without it, a tenth of the labelled rows is held out for validation.
        `init_from` is an earlier model's folder. With a `workdir`, the run is kept there and
        resumes.
        """
        links = _links(edges, interactions)
        columns = {"ids": ids, "taxonomy": taxonomy, "context": context, "split": split}
        run = {"sample_weight": sample_weight, "init_from": init_from, "workdir": workdir}
        self._fit(X, y, links=links, **columns, **run)
        self._training_links = links
        return self

    def predict(
        self,
        X: Any,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        threshold: float | None = None,
        target_precision: float | None = None,
    ) -> Any:
        """A known id is that node, a new one is joined as given, and any other row stands alone.

        With a `threshold`, or one chosen for a `target_precision`, a doubtful row gets None.
        """
        query = as_query(X, ids, _links(edges, interactions))
        return self._predict(query, threshold, target_precision)

    def predict_proba(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> np.ndarray:
        """Calibrated probabilities, rows × `classes_`."""
        return self._predict_proba(as_query(X, ids, _links(edges, interactions)))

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
        """The share of the labelled rows that get exactly their labels.

        Without links of its own it uses those given to `fit`, so that the rows which
        cross-validation holds out meet the graph.
        """
        query = as_query(X, ids, _links(edges, interactions))
        if query.links is None and query.ids:
            query = dataclasses.replace(query, links=self._training_links)
        return self._score(query, y, sample_weight)

    def transform(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> np.ndarray:
        """A vector for each row."""
        return self._transform(as_query(X, ids, _links(edges, interactions)))

    def explain(
        self, text: str, *, id: Any = None, edges: Any = None, interactions: Any = None
    ) -> Explanation:
        """The label, the words that decided it and, given an `id`, the neighbours that counted."""
        return self._explain(text, id, _links(edges, interactions))


class GRGCNClassifier(GraphEstimator, config=GRGCNConfig):
    """The GR-GCN paper's model. Its arguments are `launch.train`'s flags, and `verbose`."""


class GRGCNPlusClassifier(GraphEstimator, config=GRGCNPlusConfig):
    """The most accurate graph model. Its arguments are `launch.train`'s flags, and `verbose`."""


def _links(edges: Any, interactions: Any) -> LinkTables | None:
    return read_links(edges, interactions, DataOptions())
