"""The student as a scikit-learn estimator."""

from shorttext_jax.student.config import StudentConfig
from shorttext_jax.text_estimator import TextEstimator


class StudentClassifier(TextEstimator, config=StudentConfig):
    """What `shorttext_jax.load` makes of a folder from `launch.distill`."""
