"""The rows that a language model may be asked about, and what is sent for each."""

import collections
import dataclasses
import functools
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.label_sources import FirstLabels, first_labels
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.data.source_column import LLM_PREFIX, Source
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.llm.client import Request
from shorttext_jax.llm.prompts import Prompts, row_facts
from shorttext_jax.runs.building import InMemory, build_run
from shorttext_jax.runs.input_rows import InputRows
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.run import Run
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError, collected_warnings

Rows = Int[np.ndarray, " _rows"]

_MOST_CLASSES, _SHORTLIST = 200, 30  # With more classes, a row is offered its likeliest ones.
_EXAMPLES = 2  # Of each class.
_MOST_CHECKS, _CHECK_SHARE = 100, 0.2


@dataclasses.dataclass(frozen=True)
class Questions:
    """The rows of `inputs` come first in `run.data`, and the earlier rows of the run follow."""

    model: Classifier
    inputs: InputRows
    run: Run
    query: Query  # All the rows of `run.data`, with their links.
    workspace: Workspace
    llm: str
    budget: int

    @classmethod
    def of(
        cls,
        origin: Origin,
        inputs: InputRows,
        links: LinkTables | None,
        corrections: Any,
        llm: str,
        budget: int,
    ) -> Self:
        model, folder = origin.model, run_of(origin.folder)
        if not isinstance(model.scorer, Stack):
            raise InputError(
                f"ask needs a _plus model, which train gives by default; not {model.config.name}."
            )
        if budget < 1:
            raise InputError(f"--rows must be at least 1, not {budget}.")
        known = origin.rows.descriptions if origin.rows else {}
        classes = {label: known.get(label, "") for label in model.classes}
        config = dataclasses.replace(model.scorer.config, label_sharing=True)
        options = dataclasses.replace(inputs.options, validation_share=0)
        # These warnings are about scoring a model, and this run is never trained.
        with collected_warnings():
            given = InMemory(inputs.table, links, classes, corrections)
            run = build_run(config, given, options, origin=origin)
        workspace = Workspace(encoder=model.scorer.pretrained())
        workspace.take_vectors(folder)
        model = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
        query = Query(run.data.texts, run.data.ids, links, run.data.columns)
        return cls(model, inputs, run, query, workspace, llm, budget)

    @property
    def data(self) -> Dataset:
        return self.run.data

    @property
    def source(self) -> str:
        """The cell of `label_source` for these answers."""
        return LLM_PREFIX + self.llm

    @functools.cached_property
    def labels(self) -> FirstLabels:
        return first_labels(self.data, self.run.answers)

    @functools.cached_property
    def unlabelled(self) -> Rows:
        """The rows with no label, whose texts the run has no answer of this model for."""
        rows = self.data.distinct_unlabelled(len(self.data.texts), self.model.config.seed)
        return self._not_asked(rows[rows < len(self.inputs.merged.texts)])

    @functools.cached_property
    def checks(self) -> Rows:
        """Rows that a person labelled, which show how often the language model agrees."""
        rows = np.flatnonzero(self.labels.judges & (self.data.split != Split.TEST))
        rows = self._not_asked(rows[rows < len(self.inputs.merged.texts)])
        rows = rows[np.unique(text_keys(self.data.query(rows).texts), return_index=True)[1]]
        return rows[: min(_MOST_CHECKS, int(_CHECK_SHARE * self.budget), len(rows) // 2)]

    @functools.cached_property
    def prompts(self) -> Prompts:
        data, examples = self.data, collections.defaultdict[str, list[str]](list)
        rows = data.rows(Split.TRAIN, Split.VALIDATION)
        rows = rows[self.labels.sources[rows] != Source.MACHINE]
        keys = text_keys(data.query(rows).texts)
        is_check = np.isin(keys, text_keys(data.query(self.checks).texts))
        rows = rows[~is_check][np.unique(keys[~is_check], return_index=True)[1]]
        for place, label in zip(*data.labels[rows][:, : len(data.classes)].nonzero(), strict=True):
            if len(texts := examples[data.classes[label]]) < _EXAMPLES:
                texts.append(data.texts[rows[place]])
        return Prompts(data.names, data.descriptions, examples, data.multi_label)

    def facts(self, row: int) -> dict[str, Any]:
        merged = self.inputs.merged
        cells = {name: column[row] for name, column in merged.columns.items()}
        return row_facts(merged.texts[row], cells, merged.contexts[row] if merged.contexts else "")

    def key(self, row: int) -> str:
        """Identifies a question. One that was asked before the classes changed is another."""
        return digest(self._common_key, repr(self.facts(row)))[:24]

    def offered(self, rows: Rows) -> list[list[str]]:
        """Returns each row's classes. No answer has a part in them, since no refit has."""
        if len(self.data.classes) <= _MOST_CLASSES:
            return [self.data.classes] * len(rows)
        ranked = self.model.rank(self.query.take(rows), _SHORTLIST).classes[:, :_SHORTLIST]
        return [sorted({self.model.classes[label] for label in best}) for best in ranked]

    def request(self, row: int, classes: list[str]) -> Request:
        return self.prompts.request(self.facts(row), classes)

    @functools.cached_property
    def _common_key(self) -> str:
        return digest(self.llm, self.data.classes, self.data.multi_label)

    def _not_asked(self, rows: Rows) -> Rows:
        asked = [found.text for found in self.run.answers if found.machine == self.source]
        return rows[~np.isin(text_keys(self.data.query(rows).texts), text_keys(asked))]
