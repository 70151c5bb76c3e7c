"""The student as a scikit-learn estimator."""

from shorttext_jax.estimators.text import TextEstimator
from shorttext_jax.student.config import StudentConfig


class StudentClassifier(TextEstimator, config=StudentConfig):
    """What `shorttext_jax.load` makes of a folder from `launch.distill`."""
