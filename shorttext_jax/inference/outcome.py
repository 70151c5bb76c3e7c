"""A model's predictions on labelled rows, beside the truth."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool
from scipy import sparse

from shorttext_jax.data.dataset import Query, Split
from shorttext_jax.data.label_sources import FirstLabels
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.tree import Level, taxonomy
from shorttext_jax.evaluation.metrics import RANKS, Metrics, ranking_metrics
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.precision import assured_threshold, rounded_up
from shorttext_jax.training.scorer import Fitted
from shorttext_jax.util.progress import counting


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str  # of these rows, such as "test"
    model: Classifier
    query: Query
    ranking: Ranking
    truth: sparse.csr_array
    label_names: list[str]  # of `truth`'s columns: the model's classes, then labels it never saw

    @classmethod
    def of(cls, name: str, model: Classifier, query: Query, labels: list[list[str] | None]) -> Self:
        """Keeps the rows whose labels are not None. The others still serve as nodes of a graph."""
        rows = np.flatnonzero([row is not None for row in labels])
        truth, names = model.truth([row for row in labels if row is not None])
        return cls(name, model, query.take(rows), model.rank(query, RANKS)[rows], truth, names)

    @classmethod
    def of_part(cls, model: Classifier, labels: FirstLabels, part: Split, fitted: Fitted) -> Self:
        """Scores the rows of one part that may judge, by out-of-fold logits if they have any."""
        data = labels.data
        rows = np.flatnonzero((data.split == part) & labels.judges)
        scored = rows[:0] if fitted.rows is None else fitted.rows
        others, known = np.setdiff1d(rows, scored), np.flatnonzero(np.isin(scored, rows))
        with counting(f"{part.name.lower()} rows", len(others)) as bar:
            ranking = model.rank(data.query(others), RANKS, bar.update)
        if fitted.logits is not None and len(known):
            logits = model.listed_logits(data.query(scored[known]), scores=[fitted.logits[known]])
            more = Ranking.of(logits, model.multi_label, RANKS)
            ranking = ranking.followed_by(more)[np.argsort(np.concatenate([others, scored[known]]))]
        names = data.classes + data.unseen_classes
        return cls(part.name.lower(), model, data.query(rows), ranking, data.labels[rows], names)

    def take(self, rows: np.ndarray) -> Self:
        query, ranking = self.query.take(rows), self.ranking[rows]
        return dataclasses.replace(self, query=query, ranking=ranking, truth=self.truth[rows])

    def __len__(self) -> int:
        return len(self.query.texts)

    def followed_by(self, other: "Outcome") -> Self:
        ranking = self.ranking.followed_by(other.ranking)
        truth = sparse.vstack([self.truth, other.truth], format="csr")
        query = self.query.followed_by(other.query)
        return dataclasses.replace(self, query=query, ranking=ranking, truth=truth)

    @functools.cached_property
    def right(self) -> Bool[np.ndarray, " rows"]:
        """Whether each row gets exactly its labels."""
        given = self.ranking.indicator(self.model.threshold, self.truth.shape[1])
        return (given != self.truth).sum(axis=1) == 0

    @functools.cached_property
    def metrics(self) -> Metrics:
        depths = {f"accuracy_at_depth_{n}": share for n, share in enumerate(self.by_depth, 1)}
        ranked = ranking_metrics(self.ranking, self.truth, self.model.multi_label)
        if len(self.model.classes) <= RANKS:  # Every class is then among the five.
            ranked.pop("recall_at_5", None)
        return self.model.measure(self.ranking, self.truth) | ranked | depths

    @functools.cached_property
    def by_depth(self) -> list[float]:
        """The share of rows whose label is right as far as each depth of the tree, from 1."""
        model, rows = self.model, np.arange(len(self))
        if model.multi_label or not (model.taxonomy and len(self)):
            return []
        given = model.taxonomy + [()] * (len(self.label_names) - len(model.classes))
        levels = Level.all_of(self.label_names, taxonomy(self.label_names, given) or given)
        best = self.ranking.classes[:, 0]
        right = ((self.truth @ level.members)[rows, level.of_class[best]] > 0 for level in levels)
        return [float(is_right.mean()) for is_right in right]

    def above(self, least: float) -> Metrics:
        """Returns the share of rows that get a label at this threshold, and its precision."""
        chosen = self.model.chosen(self.ranking, least)
        metrics = {"threshold": least, "coverage": float(chosen.any(axis=1).mean())}
        if chosen.any():
            metrics["precision"] = float(self.ranking.correct(self.truth)[chosen].mean())
        return metrics

    def allowed(self, precision: float) -> Metrics | None:
        """Returns `above` for the lowest threshold at which these rows assure `precision`."""
        rows = self.take(np.unique(copy_groups(self.query.texts), return_index=True)[1])
        record = self.model.calibration.recording(rows.ranking, rows.truth, self.model.multi_label)
        least = assured_threshold(record.confidences, record.correct, record.ranks, precision)
        return None if least is None else self.above(rounded_up(least))

    def table(self) -> pa.Table:
        names = pa.array(self.label_names, pa.string()).take(self.truth.indices)
        true_labels = pa.ListArray.from_arrays(self.truth.indptr, names)
        if not self.model.multi_label:
            true_labels = pc.binary_join(true_labels, "|")
        table = self.model.table(self.query, self.ranking).append_column("true_label", true_labels)
        return table.append_column("split", pa.repeat(self.name, len(self)))
