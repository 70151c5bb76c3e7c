"""Implements `--back_off`: a row whose class is in doubt gets a node higher in the tree."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.tree import Level, Path, own_path, path_key, written
from shorttext_jax.evaluation.listed import Logits
from shorttext_jax.evaluation.metrics import Metrics
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.classifier import Classifier, check_thresholds
from shorttext_jax.inference.nodes import deepest, likeliest_nodes
from shorttext_jax.util.errors import InputError


@dataclasses.dataclass(frozen=True)
class Answers:
    """Holds the node that each row was given."""

    paths: list[Path]  # () where no node is sure enough
    probabilities: np.ndarray  # of those nodes, or else of the likeliest class
    is_class: np.ndarray
    ranking: Ranking  # of the classes
    codes: list[str | None]  # of those nodes, where the classes have codes and names

    def labels(self) -> list[str | None]:
        pairs = zip(self.codes, self.paths, strict=True)
        return [code or written(path) or None for code, path in pairs]


@dataclasses.dataclass(frozen=True)
class BackOff:
    """Gives each row the deepest node whose probability is at least `least`."""

    model: Classifier
    least: float

    @classmethod
    def of(cls, model: Classifier, threshold: float | None, target_precision: float | None) -> Self:
        check_thresholds(threshold, target_precision)
        if model.multi_label:
            raise InputError("--back_off gives one node a row, and this model has several labels.")
        if not model.levels:
            raise InputError(
                "--back_off needs a tree of classes. Train on labels such as 'A > B > C', or with "
                "a label_path or parent column."
            )
        if threshold is not None:
            return cls(model, threshold)
        if target_precision is None:
            raise InputError("--back_off needs --threshold or --target_precision.")
        model.require_promises()
        if model.node_record is None:
            raise InputError(
                "With --back_off, --target_precision needs held-out rows' answers at each depth, "
                "and this model has none. Use --threshold, or train again with validation rows."
            )
        return cls(model, model.node_record.threshold_for(target_precision))

    def answers(self, query: Query, top_k: int = 1, on_rows: Callable[[int], Any] = int) -> Answers:
        levels, nothing = self.model.levels, np.zeros((0, len(self.model.classes)))
        found = []

        def blocks() -> Iterator[Logits]:
            for logits in self.model.listed_logits(query, on_rows) if query.texts else [nothing]:
                found.append(likeliest_nodes(levels, logits))
                yield logits

        ranking = Ranking.of(blocks(), False, top_k)
        nodes, chances = map(np.concatenate, zip(*found, strict=True))
        depths, rows = deepest(chances, self.least), np.arange(len(nodes))
        pairs = zip(depths.tolist(), nodes[rows, depths].tolist(), strict=True)
        paths = [levels[depth].nodes[node] if depth >= 0 else () for depth, node in pairs]
        chances = np.where(depths >= 0, chances[rows, depths], ranking.probabilities[:, 0])
        is_class = depths == len(levels) - 1
        codes: list[str | None] = [None] * len(paths)
        if self.model.names:
            of_class, of_node = self._codes
            kinds = zip(paths, is_class.tolist(), strict=True)
            codes = [
                of_class[path] if leaf else of_node.get(path_key(path)) for path, leaf in kinds
            ]
        return Answers(paths, chances, is_class, ranking, codes)

    @functools.cached_property
    def _codes(self) -> tuple[dict[Path, str], dict[Path, str]]:
        """The label of each class by its path, and the code of each inner node by its key."""
        paths, nodes = _paths(self.model.classes, self.model.levels[-1]), self.model.aliases.nodes
        of_class = {path: label for label, path in paths.items()}
        return of_class, {path_key(path): code for code, path in nodes.items()}

    def table(self, query: Query, answers: Answers, top_k: int = 1) -> pa.Table:
        """Returns the model's table with nodes in `label`. `label_2` and later stay classes."""
        table = self.model.table(query, answers.ranking, top_k)
        labels = pa.array(answers.labels(), pa.string())
        replaced = {"label": labels, "probability": answers.probabilities}
        if self.model.names:
            inner = pa.array([written(path) or None for path in answers.paths], pa.string())
            replaced["name"] = pc.if_else(answers.is_class, self.model.names_of(labels), inner)
        return pa.table({name: replaced.get(name, table[name]) for name in table.column_names})

    def measure(self, query: Query, labels: list[list[str] | None]) -> Metrics:
        """Returns precision and coverage. An answer is right if the row's class lies below it."""
        answers, paths = self.answers(query), _paths(self.model.classes, self.model.levels[-1])
        rows = [row for row, row_labels in enumerate(labels) if row_labels is not None]
        right = [
            any(
                path_key(paths.get(name) or own_path(name))[: len(path)] == path_key(path)
                for name in labels[row] or ()
            )
            for row in rows
            if (path := answers.paths[row])
        ]
        metrics = {"threshold": self.least, "coverage": len(right) / len(rows)}
        metrics["leaf_coverage"] = float(answers.is_class[rows].mean())
        return metrics | ({"precision": float(np.mean(right))} if right else {})


def _paths(classes: list[str], last: Level) -> dict[str, Path]:
    return {name: last.nodes[node] for name, node in zip(classes, last.of_class, strict=True)}
