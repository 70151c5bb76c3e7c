"""The student as a scikit-learn estimator."""

from pathlib import Path
from typing import Any, Self

from shorttext_jax.estimators.base import Folder
from shorttext_jax.estimators.messages import naming_arguments
from shorttext_jax.estimators.text import TextEstimator
from shorttext_jax.student.config import StudentConfig


class StudentClassifier(TextEstimator, config=StudentConfig):
    """What `shorttext_jax.load` makes of a folder from `launch.distill`."""

    @naming_arguments()
    def distill(
        self,
        teacher: Folder,
        X: Any,
        y: Any = None,
        *,
        context: Any = None,
        workdir: Folder | None = None,
        overwrite: bool = False,
    ) -> Self:
        """As `fit`, from the model in the folder `teacher`. `metrics_` compares the two."""
        from shorttext_jax.student.teacher import Teacher  # which imports JAX

        origin = Teacher.open(Path(teacher), None if workdir is None else Path(workdir))
        run: Any = {"workdir": workdir, "overwrite": overwrite, "origin": origin, "init_from": None}
        return self._fit(X, y, sample_weight=None, context=context, **run)
