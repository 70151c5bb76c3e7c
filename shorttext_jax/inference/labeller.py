"""Turning rows into the columns of `predict`, with a model and that command's options."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import pyarrow as pa

from shorttext_jax.data.dataset import Query
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.back_off import BackOff
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.util.errors import InputError, require_share

Counts = collections.Counter[str]
"""Counts `rows`, and those `covered` by a label, given an `inner` node, or `connected` by edges."""


@dataclasses.dataclass(frozen=True)
class Choice:
    """Holds the options that decide which labels a row is given."""

    top_k: int = 1
    threshold: float | None = None
    target_precision: float | None = None
    back_off: bool = False

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise InputError(f"--top_k must be at least 1, not {self.top_k}.")
        require_share(threshold=self.threshold, target_precision=self.target_precision)

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        return cls(**{name: given[name] for name in cls.__dataclass_fields__ if name in given})


@dataclasses.dataclass(frozen=True)
class Labeller:
    """Applies a `Choice` to a model. The command, the server and Ray's workers all use it."""

    model: Classifier
    top_k: int
    least: float | None  # the probability that a label or a node must reach
    back_off: BackOff | None

    @classmethod
    def of(cls, model: Classifier, choice: Choice) -> Self:
        wishes = choice.threshold, choice.target_precision
        if not choice.back_off:
            return cls(model, choice.top_k, model.least_probability(*wishes), None)
        back_off = BackOff.of(model, *wishes)
        return cls(model, choice.top_k, back_off.least, back_off)

    def table(self, query: Query, on_rows: Callable[[int], Any] = int) -> tuple[pa.Table, Counts]:
        """Returns the query's predictions, and counts of the rows for the command's summary."""
        model, top_k, counts = self.model, self.top_k, Counts(rows=len(query.texts))
        query = model.scorer.placed(query)
        counts["connected"] = int(model.graph.connected(query).sum()) if model.graph else 0
        if self.back_off:
            answers = self.back_off.answers(query, top_k, on_rows)
            counts["covered"] = sum(map(bool, answers.paths))
            counts["inner"] = counts["covered"] - int(answers.is_class.sum())
            table = self.back_off.table(query, answers, top_k)
            return self._with_best_guess(table, answers.ranking), counts
        ranking = model.rank(query, top_k, on_rows)
        counts["covered"] = int(model.chosen(ranking, self.least).any(axis=1).sum())
        table = model.table(query, ranking, top_k, self.least)
        return self._with_best_guess(table, ranking), counts

    def _with_best_guess(self, table: pa.Table, ranking: Ranking) -> pa.Table:
        """Adds each row's likeliest class, if the options can keep it out of `label`."""
        model = self.model
        if self.least is None and not (model.multi_label and self.top_k > 1):
            return table
        guesses = model.label_array.take(ranking.classes[:, 0])
        table = table.append_column("best_guess", guesses)
        if model.names:
            table = table.append_column("best_guess_name", model.names_of(guesses))
        if model.multi_label or self.back_off:  # Otherwise, `probability` is the guess's own.
            chances = pa.array(ranking.probabilities[:, 0])
            table = table.append_column("best_guess_probability", chances)
        return table


def with_kept(table: pa.Table, kept: Mapping[str, Any]) -> pa.Table:
    """Returns the table with the `kept` columns added. A name that is taken gains `input_`.

    The best guess stays last, so that a threshold moves no other column.
    """
    guesses = sum(name.startswith("best_guess") for name in table.column_names)
    for name, cells in kept.items():
        while name in table.column_names:
            name = f"input_{name}"
        table = table.add_column(table.num_columns - guesses, name, cells)
    return table
