"""PACS and PACS+ as scikit-learn estimators."""

from pacs_jax.config import PACSConfig
from pacs_jax.plus.config import PACSPlusConfig
from shorttext_jax.estimators.text import TextEstimator


class PACSClassifier(TextEstimator, config=PACSConfig):
    """The PACS paper's model. Its arguments are `launch.train`'s flags, and `verbose`."""


class PACSPlusClassifier(TextEstimator, config=PACSPlusConfig):
    """The most accurate text model. Its arguments are `launch.train`'s flags, and `verbose`."""
