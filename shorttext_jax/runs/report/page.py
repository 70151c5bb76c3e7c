"""Fills in the report's HTML template."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.discovery.grouping import Grouping
from shorttext_jax.evaluation.names import METRIC_NAMES
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.drift import Drift
from shorttext_jax.runs.report import charts
from shorttext_jax.runs.report.findings import FEW_ROWS, Findings, samples
from shorttext_jax.runs.report.groups import groups_values
from shorttext_jax.runs.report.templates import render
from shorttext_jax.runs.rounds import Round, progress
from shorttext_jax.runs.verdict import Verdict

_MOST_CLASSES = 1000


@dataclasses.dataclass(frozen=True)
class Report:
    name: str  # of the run
    data: str  # the file's path, or "" for rows from Python
    model: Classifier
    verdict: Verdict
    evidence: Outcome  # every row that may judge the model
    doubts: list[Suggestion]  # whose `row` is a place in `evidence`
    parts: list[Outcome]  # such as the validation and the test rows
    rounds: Sequence[Round] = ()
    history: Sequence[dict[str, Any]] = ()
    drift: Drift | None = None
    new_groups: Grouping | None = None

    def html(self) -> str:
        """Returns a page that needs no script or network."""
        stages = itertools.groupby(self.history, lambda record: record["stage"])
        values = vars(self) | {
            "data": Path(self.data).name,
            "progress": progress(list(self.rounds)),
            "metric_names": METRIC_NAMES,
            "most_classes": _MOST_CLASSES,
            "few_rows": FEW_ROWS,
            "curves": {stage: charts.learning_curves(list(records)) for stage, records in stages},
            "findings": Findings(self.evidence) if self.evidence else None,
            "samples": samples(self.parts[-1]) if self.parts else [],
        }
        if self.evidence:
            ranking = self.evidence.ranking
            chances, chosen = ranking.probabilities, self.model.chosen(ranking)
            correct = ranking.correct(self.evidence.truth)
            values["calibration"] = charts.calibration(chances[chosen], correct[chosen])
            values["coverage"] = charts.precision_by_coverage(chances[:, 0], correct[:, 0])
        return render("page.html", values | groups_values(self.new_groups))


def drift_page(name: str, data: str, drift: Drift, new_groups: Grouping) -> str:
    """Returns the report on a file that has no labels."""
    values = {"title": name, "data": Path(data).name, "summary": drift.verdict(), "drift": drift}
    return render("unlabelled.html", values | groups_values(new_groups))
