"""Fills in the report's HTML template."""

import dataclasses
import datetime
import itertools
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from shorttext_jax.evaluation.names import METRIC_NAMES
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.report import charts
from shorttext_jax.runs.report.findings import FEW_ROWS, Findings, samples
from shorttext_jax.runs.rounds import Round, progress
from shorttext_jax.runs.verdict import Verdict
from shorttext_jax.util.style import shared_style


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

    def html(self) -> str:
        """Returns a page that needs no script or network."""
        stages = itertools.groupby(self.history, lambda record: record["stage"])
        values = vars(self) | {
            "style": shared_style(),
            "data": Path(self.data).name,
            "date": datetime.date.today().isoformat(),
            "progress": progress(list(self.rounds)),
            "metric_names": METRIC_NAMES,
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
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
        environment.filters["in_100"] = lambda share: f"{100 * share:.0f}"
        environment.filters["thousands"] = "{:,}".format
        template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(values)
