"""A run's model together with its figures, and the files that hold them."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.judging import Judgement
from shorttext_jax.runs.model_folder import save_model
from shorttext_jax.runs.report.page import Report
from shorttext_jax.runs.rounds import Round, rounds_text
from shorttext_jax.runs.run_files import RESULTS, ROUNDS, TRAINING_ROWS
from shorttext_jax.runs.training_rows import rows_as_parts
from shorttext_jax.runs.verdict import Verdict
from shorttext_jax.training.scorer import Fitted
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.files import replacing


class Results(NamedTuple):
    model: Classifier
    outcomes: list[Outcome]  # For the validation rows and the test rows.
    judgement: Judgement
    named_test: Outcome | None  # The named test rows of which the model has no near-copy.
    verdict: Verdict
    history: list[dict[str, Any]]

    @classmethod
    def of(
        cls,
        model: Classifier,
        outcomes: list[Outcome],
        judgement: Judgement,
        fitted: Fitted,
        unlabelled: Query,
        workspace: Workspace,
    ) -> Self:
        labels, groups, test = judgement.labels, judgement.groups, None
        if Split.TEST in labels.data.named_parts:
            rows = np.flatnonzero((labels.data.split == Split.TEST) & labels.judges)
            is_known = np.isin(
                groups[rows], groups[labels.data.rows(Split.TRAIN, Split.VALIDATION)]
            )
            test = outcomes[-1].take(
                np.flatnonzero(~is_known & ~model.trained_on(outcomes[-1].query))
            )
        cached = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
        verdict = Verdict.of_run(judgement, cached, unlabelled, test or None, fitted.learnt_share)
        return cls(model, outcomes, judgement, test or None, verdict, workspace.history)

    def metrics(self) -> dict[str, Any]:
        devices = self.history[-1]["devices"] if self.history else 1
        metrics = {"model": self.model.config.name, "devices": devices} | self.verdict.metrics()
        for outcome in filter(len, self.outcomes):
            metrics[outcome.name] = outcome.metrics
            # A split that the user named is scored as it is, so this is the figure for new texts.
            (new,) = np.nonzero(~outcome.model.trained_on(outcome.query))
            if len(new) < len(outcome):
                repeats = {"repeats_left_out": len(outcome) - len(new)}
                figures = outcome.take(new).metrics if len(new) else {"rows": 0}
                metrics[f"{outcome.name}_new_texts"] = figures | repeats
        return metrics

    def save(
        self,
        metrics: dict[str, Any],
        rounds: list[Round],
        rows: Dataset | None,
        sources: Mapping[str, str],
        folder: Path,
    ) -> None:
        """Writes every file before it replaces any, so that a full disk leaves the earlier ones.

        No model ever stands beside another's results. `metrics.json` is the last file to appear.
        """
        report = self._report(folder.resolve().name, sources.get("data", ""), rounds).html()
        with (
            replacing(folder / "metrics.json") as metrics_file,
            replacing(folder / "report.html") as report_file,
            replacing(folder / ROUNDS) as rounds_file,
            replacing(folder / "predictions.parquet") as predictions_file,
        ):
            metrics_file.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
            report_file.write_text(report, encoding="utf-8")
            rounds_file.write_text(rounds_text(rounds), encoding="utf-8")
            with predictions_file.open("wb") as file:
                pq.write_table(pa.concat_tables(part.table() for part in self.outcomes), file)
            (folder / "history.jsonl").touch()  # A model without a network has no epochs.
            beside = {TRAINING_ROWS: rows_as_parts(rows)} if rows else {}
            save_model(self.model, folder, [folder / name for name in RESULTS], beside)

    def _report(self, name: str, data: str, rounds: list[Round]) -> Report:
        judgement = self.judgement
        evidence = judgement.outcome(judgement.scored)
        doubts = judgement.doubts()
        if self.named_test:
            evidence = evidence.followed_by(self.named_test)
        parts = list(filter(len, self.outcomes))
        return Report(
            name, data, self.model, self.verdict, evidence, doubts, parts, rounds, self.history
        )
