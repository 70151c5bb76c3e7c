"""The graph models as scikit-learn estimators."""

from typing import Any, Self

import numpy as np

from gcn_jax.config import GRGCNConfig
from gcn_jax.plus.config import GRGCNPlusConfig
from shorttext_jax.data.dataset import LinkTables
from shorttext_jax.data.links import read_links
from shorttext_jax.data.options import DataOptions
from shorttext_jax.estimator import Estimator, Folder, as_query


class GraphEstimator(Estimator):
    """`X` is texts, or a table with `id` and `text`. `edges` (source, target, weight) and
    `interactions` (id, item, count) are tables or paths, and their last column is optional.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        ids: Any = None,
        edges: Any = None,
        interactions: Any = None,
        taxonomy: Any = None,
        context: Any = None,
        split: Any = None,
        workdir: Folder | None = None,
    ) -> Self:
        """Learns from texts, their labels `y` (None: unlabelled) and the graph between their ids.

        `taxonomy` is each row's path, such as "A > B > C". `split` says train, validation or test
        for each row; without it, a tenth of the labelled rows is held out for early stopping.
        With a `workdir`, the run is kept there and resumes.
        """
        columns = {"ids": ids, "taxonomy": taxonomy, "context": context, "split": split}
        return self._fit(X, y, links=_links(edges, interactions), workdir=workdir, **columns)

    def predict(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> Any:
        """A known id is that node, a new one is joined as given, and any other row stands alone."""
        return self._predict(as_query(X, ids, _links(edges, interactions)))

    def predict_proba(
        self, X: Any, *, ids: Any = None, edges: Any = None, interactions: Any = None
    ) -> np.ndarray:
        return self._predict_proba(as_query(X, ids, _links(edges, interactions)))


class GRGCNClassifier(GraphEstimator, config=GRGCNConfig):
    """The GR-GCN paper's model. Its arguments are `launch.train`'s flags, and `verbose`."""


class GRGCNPlusClassifier(GraphEstimator, config=GRGCNPlusConfig):
    """The most accurate graph model. Its arguments are `launch.train`'s flags, and `verbose`."""


def _links(edges: Any, interactions: Any) -> LinkTables | None:
    return read_links(edges, interactions, DataOptions())
