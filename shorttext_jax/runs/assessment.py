"""What `evaluate` finds in a file: scores from its labels, and drift if some rows have none."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.classifier import Classifier, check_thresholds
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.runs.drift import FEWEST_ROWS, Drift
from shorttext_jax.runs.evaluation import Evaluation, Labels
from shorttext_jax.runs.known_rows import KnownRows
from shorttext_jax.runs.report.page import drift_page
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.util.errors import InputError, warn


@dataclasses.dataclass(frozen=True)
class Assessment:
    folder: Path
    source: str
    query: Query
    evaluation: Evaluation | None
    known: KnownRows | None
    drift: Drift | None
    metrics: dict[str, Any]

    @classmethod
    def of(
        cls,
        model: Classifier,
        folder: Path,
        query: Query,
        labels: Labels,
        source: str,
        choice: Choice,
    ) -> Self:
        check_thresholds(choice.threshold, choice.target_precision)
        evaluation, known, drift, metrics = None, None, None, dict[str, Any]()
        is_labelled = np.array([given is not None for given in labels])
        is_new = ~model.trained_on(query) & is_labelled
        has_unlabelled = np.sum(~is_labelled) >= FEWEST_ROWS
        if is_new.any() or (is_labelled.any() and not has_unlabelled):
            evaluation = Evaluation.of(model, folder, query, labels, source)
            metrics = evaluation.metrics(choice)
        if has_unlabelled or not evaluation:
            known = KnownRows.open(model, folder)
            try:
                drift = Drift.of(known, query, source)
                metrics |= {"rows": drift.rows} | metrics | drift.metrics(model.classes)
            except InputError as error:
                if not evaluation:
                    raise
                warn(str(error))
        if known and not evaluation and choice != Choice():
            labeller = Labeller.of(known.model, choice)
            covered = labeller.table(query)[1]["covered"] / len(query.texts)
            metrics |= {"threshold": labeller.least, "coverage": covered}
        return cls(folder, source, query, evaluation, known, drift, metrics)

    def notes(self) -> list[str]:
        if self.evaluation:
            return self.evaluation.notes()
        return [
            f"{self.source} has no labels to score the model by, so it was only checked for drift."
            " If it has some in another column, name that with --label_column."
        ]

    def verdict(self) -> list[str]:
        """Returns the sentences on drift, if the rows were checked for it."""
        if not self.drift:
            return []
        advice = "`discover --workdir` groups the new kinds of row, and --output shows them."
        return [self.drift.verdict(), *[advice] * self.drift.novelty.is_drift]

    def html(self) -> str:
        groups = self.known.new_groups(self.query) if self.known and self.drift else None
        if self.evaluation:
            report = self.evaluation.report()
            return dataclasses.replace(report, drift=self.drift, new_groups=groups).html()
        assert self.drift and groups
        return drift_page(run_of(self.folder).resolve().name, self.source, self.drift, groups)
