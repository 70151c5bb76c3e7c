"""Fills in the report's HTML template."""

import itertools
from importlib import resources
from typing import Any

import jinja2

from shorttext_jax.evaluation.names import METRIC_NAMES
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.report import charts
from shorttext_jax.runs.report.findings import Findings


def render_report(model: Classifier, outcomes: list[Outcome], history: list[dict[str, Any]]) -> str:
    """Returns a page that needs no script or network. It examines the last outcome in detail."""
    stages = itertools.groupby(history, lambda record: record["stage"])
    values: dict[str, Any] = {
        "model": model,
        "outcomes": outcomes,
        "metric_names": METRIC_NAMES,
        "curves": {stage: charts.learning_curves(list(records)) for stage, records in stages},
        "findings": None,
    }
    if outcomes:
        ranking, chosen = outcomes[-1].ranking, model.chosen(outcomes[-1].ranking)
        chances, correct = ranking.probabilities, ranking.correct(outcomes[-1].truth)
        values |= {
            "findings": Findings(outcomes[-1]),
            "calibration": charts.calibration(chances[chosen], correct[chosen]),
            "coverage": charts.precision_by_coverage(chances[:, 0], correct[:, 0]),
        }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters["thousands"] = "{:,}".format
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(values)
