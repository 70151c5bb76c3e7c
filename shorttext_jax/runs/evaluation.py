"""Scores a saved model on a labelled file, apart from the rows that it knows already."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np

from shorttext_jax.data.columns import counted
from shorttext_jax.data.dataset import Query
from shorttext_jax.data.near_copies import copies_among
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Block, Suggestion, blocks_of, doubted
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.report.page import Report
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.runs.training_rows import learnt_texts
from shorttext_jax.runs.verdict import Verdict
from shorttext_jax.util.errors import InputError, warn

Labels = list[list[str] | None]

_MOST_DOUBTED_ROWS = 2000  # The surest errors are scored again, to see which labels are in doubt.


@dataclasses.dataclass(frozen=True)
class Evaluation:
    folder: Path
    source: str
    query: Query
    labels: Labels  # None for every row that is left out.
    outcome: Outcome
    trained_rows: int
    copies: Outcome  # The rows that are near-copies of training rows.
    verdict: Verdict

    @classmethod
    def of(cls, model: Classifier, folder: Path, query: Query, labels: Labels, source: str) -> Self:
        is_labelled = np.array([row is not None for row in labels], bool)
        trained = model.trained_on(query) & is_labelled
        if not len(rows := np.flatnonzero(is_labelled & ~trained)):
            raise InputError(
                f"The model trained on all {trained.sum():,} labelled rows of {source}, so they "
                "cannot score it. Give rows that it has not seen. The run's metrics.json scores "
                "these."
            )
        outcome = Outcome.of("evaluation", model, query, _only(labels, rows))
        is_copy = copies_among(outcome.query.texts, learnt_texts(model, folder))
        copies, new = (outcome.take(np.flatnonzero(kept)) for kept in (is_copy, ~is_copy))
        if new:
            rows, outcome = rows[~is_copy], new
        left_out = int(trained.sum()), copies, Verdict.of_new_rows(new)
        return cls(folder, source, query, _only(labels, rows), outcome, *left_out)

    def notes(self) -> list[str]:
        """Returns sentences on the rows that do not count as new."""
        notes = [f"Left out {counted(self.trained_rows, 'row')} that the model trained on."]
        if self._has_only_copies:
            copies = "Every scored row is a near-copy of a training row, so the scores flatter."
        else:
            copies = f"Near-copies of training rows, which are scored apart: {len(self.copies):,}."
        return notes * bool(self.trained_rows) + [copies] * bool(self.copies)

    def metrics(self, choice: Choice) -> dict[str, Any]:
        metrics: dict[str, Any] = self.verdict.metrics() | self.outcome.metrics
        if self.trained_rows:
            metrics["trained_rows_left_out"] = self.trained_rows
        if self.copies:
            metrics["near_copies"] = {key: self.copies.metrics[key] for key in ("rows", "accuracy")}
        return metrics | self._above_threshold(choice)

    def report(self) -> Report:
        name, outcome = run_of(self.folder).resolve().name, self.outcome
        return Report(
            name, self.source, outcome.model, self.verdict, outcome, self._doubts(), [outcome]
        )

    @property
    def _has_only_copies(self) -> bool:
        return self.copies.query.texts == self.outcome.query.texts

    def _above_threshold(self, choice: Choice) -> dict[str, Any]:
        """Returns how the model's threshold fares here, and the one that these rows would allow."""
        found = {}
        if choice.target_precision is not None and not (choice.back_off or self._has_only_copies):
            found["allowed_by_these_rows"] = self.outcome.allowed(choice.target_precision)
        try:
            labeller = Labeller.of(self.outcome.model, choice)
        except InputError as error:
            if not (allowed := found.get("allowed_by_these_rows")):
                raise
            warn(f"{error} The rows of {self.source} allow --threshold={allowed['threshold']}.")
            return found
        if labeller.back_off:
            return labeller.back_off.measure(self.query, self.labels)
        return {} if labeller.least is None else self.outcome.above(labeller.least) | found

    def _doubts(self) -> list[Suggestion]:
        outcome, model = self.outcome, self.outcome.model
        (wrong,) = np.nonzero(~outcome.right)
        wrong = wrong[np.argsort(-outcome.ranking.probabilities[wrong, 0])[:_MOST_DOUBTED_ROWS]]
        blocks, truth = list[Block](), outcome.truth[:, : len(model.classes)]
        for logits in model.listed_logits(outcome.query.take(wrong)):
            rows, wrong = wrong[: len(logits)], wrong[len(logits) :]
            sizes = truth.sum(axis=0)
            blocks += blocks_of(rows, logits, truth[rows], model.classes, sizes, model.multi_label)
        return doubted(blocks, model.multi_label)


def _only(labels: Labels, rows: np.ndarray) -> Labels:
    kept = set(rows.tolist())
    return [row if number in kept else None for number, row in enumerate(labels)]
