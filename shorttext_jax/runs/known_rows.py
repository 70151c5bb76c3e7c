"""A saved model together with the rows of its run, to compare new rows with."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.discovery.grouping import Examples, Grouping
from shorttext_jax.discovery.vectors import Embed
from shorttext_jax.experts.features import VectorCache
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.runs.training_rows import rows_of_run
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.ranks import ranks_in_class

_MOST_EXAMPLES, _FEWEST_OF_A_CLASS = 3000, 3
_SURE, _SUREST_ROWS, _MOST_RANKED = 0.9, 5, 6000


@dataclasses.dataclass(frozen=True)
class KnownRows:
    model: Classifier
    rows: Dataset | None  # A `model/` folder that was shipped alone has none.
    embed: Embed | None  # The model's encoder, if it has one.

    @classmethod
    def open(cls, model: Classifier, folder: Path) -> Self:
        workspace, encoder = Workspace(), model.scorer.pretrained()
        workspace.take_vectors(run_of(folder))
        rows = rows_of_run(model, folder)
        model = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
        return cls(model, rows, VectorCache(encoder, workspace).embed if encoder else None)

    @functools.cached_property
    def labels(self) -> sparse.csr_array:
        """The labels of `rows`, with a column for each of the model's classes."""
        if not self.rows:
            return sparse.csr_array((0, len(self.model.classes)), dtype=bool)
        names = self.rows.classes + self.rows.unseen_classes
        column = {name: number for number, name in enumerate(names)}
        padded = sparse.hstack([self.rows.labels, sparse.csr_array((len(self.rows.texts), 1))])
        return sparse.csr_array(padded)[:, [column.get(c, -1) for c in self.model.classes]] > 0

    @property
    def taken_names(self) -> list[str]:
        """The labels and names that a new class must not have, since files use them already."""
        retired = (old for old, _ in self.model.aliases.class_map.changes)
        return [*self.model.classes, *(self.model.names or ()), *retired]

    def new_groups(self, query: Query, count: int = 0) -> Grouping:
        """Returns the groups of these rows that are unlike every class."""
        examples = self._examples(query)
        return Grouping.of_new_kinds(query.texts, self.embed, examples, count, self.taken_names)

    def _examples(self, query: Query) -> Examples:
        """Returns some labelled rows of each class or, if it has none, its surest new rows."""
        sample = np.random.default_rng(0).permutation(len(query.texts))[:_MOST_RANKED]
        query = self.model.scorer.placed(query).take(sample)
        ranking, (rows, classes) = self.model.rank(query), self.labels.nonzero()
        best, order = ranking.classes[:, 0], np.random.default_rng(0).random(len(rows))
        # Of a long list of classes, only those that these rows come near can matter.
        is_long = len(self.model.classes) * _FEWEST_OF_A_CLASS > _MOST_EXAMPLES
        wanted = np.isin(classes, best) | (not is_long)
        most = max(_MOST_EXAMPLES // max(len({*classes[wanted], *best}), 1), 1)
        kept = wanted & (ranks_in_class(classes, order) < most)
        chances = ranking.probabilities[:, 0]
        is_sure = (chances >= _SURE) | (ranks_in_class(best, -chances) < _SUREST_ROWS)
        (surest,) = np.nonzero(is_sure & ~np.isin(best, classes))
        surest = surest[ranks_in_class(best[surest], surest) < most]
        texts = self.rows.query(rows[kept]).texts if self.rows else []
        _, columns = np.unique(np.concatenate([classes[kept], best[surest]]), return_inverse=True)
        entries = np.ones(len(columns), np.float32), (np.arange(len(columns)), columns)
        return Examples(texts + query.take(surest).texts, sparse.csr_array(entries))
