"""The text models as scikit-learn estimators."""

from typing import Any, Self

import numpy as np

from pacs_jax.config import PACSConfig
from pacs_jax.plus.config import PACSPlusConfig
from shorttext_jax.estimator import Estimator, Folder, as_query


class TextEstimator(Estimator):
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        context: Any = None,
        split: Any = None,
        workdir: Folder | None = None,
    ) -> Self:
        """Learns from texts `X`, labels `y` (None: unlabelled) and each text's long `context`.

        `split` says train, validation or test for each row; without it, a tenth of the rows is
        held out for early stopping. With a `workdir`, the run is kept there and resumes.
        """
        return self._fit(X, y, context=context, split=split, workdir=workdir)

    def predict(self, X: Any) -> Any:
        """A label for each text or, if trained on lists of labels, a list."""
        return self._predict(as_query(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict_proba(as_query(X))


class PACSClassifier(TextEstimator, config=PACSConfig):
    """The PACS paper's model. Its arguments are `launch.train`'s flags, and `verbose`."""


class PACSPlusClassifier(TextEstimator, config=PACSPlusConfig):
    """The most accurate text model. Its arguments are `launch.train`'s flags, and `verbose`."""
