"""Saves a run's model together with the files that describe it."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import save_model
from shorttext_jax.runs.report.page import render_report
from shorttext_jax.runs.run_files import RESULTS, TRAINING_ROWS
from shorttext_jax.runs.training_rows import rows_as_parts
from shorttext_jax.util.files import replacing


def save_with_results(
    model: Classifier,
    outcomes: list[Outcome],
    metrics: dict[str, Any],
    history: list[dict[str, Any]],
    rows: Dataset | None,
    folder: Path,
) -> None:
    """Writes every file before it replaces any, so that a full disk leaves the earlier ones.

    No model ever stands beside another's results. `metrics.json` is the last file to appear.
    """
    report = render_report(model, [outcome for outcome in outcomes if len(outcome)], history)
    with (
        replacing(folder / "metrics.json") as metrics_file,
        replacing(folder / "report.html") as report_file,
        replacing(folder / "predictions.parquet") as predictions_file,
    ):
        metrics_file.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
        report_file.write_text(report, encoding="utf-8")
        with predictions_file.open("wb") as file:
            pq.write_table(pa.concat_tables(outcome.table() for outcome in outcomes), file)
        (folder / "history.jsonl").touch()  # a model without a network has no epochs
        beside = {TRAINING_ROWS: rows_as_parts(rows)} if rows else {}
        save_model(model, folder, [folder / name for name in RESULTS], beside)
