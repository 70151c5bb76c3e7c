"""A fitted model of any kind: its scores turned into probabilities, labels and metrics."""

import dataclasses
import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.config import ModelConfig
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError, warn
from shorttext_jax.evaluation.metrics import Metrics, measure
from shorttext_jax.evaluation.ranking import Ranking, best_threshold, probabilities
from shorttext_jax.scorer import ScoreBlocks, Scorer
from shorttext_jax.training.workspace import Workspace

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Classifier:
    config: ModelConfig
    scorer: Scorer
    classes: list[str]
    threshold: float | None  # None unless rows have several labels
    options: DataOptions  # how the training file was read, and so how new files are
    label_type: str = "str"  # what the labels were before they became text

    @classmethod
    def fit(
        cls, config: ModelConfig, data: Dataset, options: DataOptions, workspace: Workspace
    ) -> "Classifier":
        data = data.for_training()
        scorer = config.scorer_class().fit(config, data, workspace)
        fitted = cls(config, scorer, data.classes, 0.5 if data.multi_label else None, options)
        if not data.multi_label:
            return fitted
        rows = data.rows(Split.VALIDATION)
        threshold = best_threshold(fitted.rank(data.query(rows)), data.labels[rows])
        _log.info("Labels are given from a probability of %.2f", threshold)
        return dataclasses.replace(fitted, threshold=threshold)

    @property
    def multi_label(self) -> bool:
        return self.threshold is not None

    def probabilities(self, query: Query) -> Float[np.ndarray, "rows classes"]:
        found = [probabilities(logits, self.multi_label) for logits in self._scores(query)]
        return np.concatenate(found) if found else np.zeros((0, len(self.classes)))

    def rank(self, query: Query, top_k: int = 1) -> Ranking:
        return Ranking.of(self._scores(query), self.multi_label, top_k)

    def measure(self, ranking: Ranking, truth: sparse.csr_array) -> Metrics:
        """`truth` may have columns beyond `classes`, for labels that training never saw."""
        return measure(truth, ranking.indicator(self.threshold, truth.shape[1]), self.multi_label)

    def evaluate(self, query: Query, labels: list[list[str]]) -> Metrics:
        """Scores the rows that have labels. The others still serve as nodes of a graph."""
        columns = {name: number for number, name in enumerate(self.classes)}
        numbers = [columns.setdefault(name, len(columns)) for row in labels for name in row]
        starts = np.cumsum([0, *map(len, labels)])
        truth = sparse.csr_array(
            (np.ones(len(numbers), bool), numbers, starts), (len(labels), len(columns))
        )
        rows = np.flatnonzero(np.diff(starts))
        if not len(rows):
            raise InputError("No row has a label to evaluate against. Check --label_column.")
        if unseen := list(columns)[len(self.classes) :]:
            warn(f"The model has never seen {_some(unseen)}; such labels count as missed.")
        return self.measure(self.rank(query)[rows], truth[rows])

    def table(self, query: Query, ranking: Ranking, top_k: int = 1) -> pa.Table:
        """`id` where there are ids, `text`, `label`, `probability`, then `label_2` and so on."""
        columns = {} if query.ids is None else {"id": pa.array(query.ids, pa.string())}
        columns["text"] = pa.array(query.texts, pa.string())
        names = pa.array(self.classes, pa.string())
        for rank in range(min(top_k, ranking.classes.shape[1])):
            suffix = f"_{rank + 1}" if rank else ""
            columns[f"label{suffix}"] = names.take(ranking.classes[:, rank])
            columns[f"probability{suffix}"] = pa.array(ranking.probabilities[:, rank])
        if self.multi_label:
            chosen = ranking.chosen(self.threshold)
            starts = np.cumsum([0, *chosen.sum(axis=1)])
            columns["label"] = pa.ListArray.from_arrays(starts, names.take(ranking.classes[chosen]))
            columns["probability"] = pa.ListArray.from_arrays(starts, ranking.probabilities[chosen])
        return pa.table(columns)

    def _scores(self, query: Query) -> ScoreBlocks:
        return self.scorer.scores(query) if query.texts else iter(())


def _some(names: Iterable[str], most: int = 5) -> str:
    listed = list(map(repr, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")
