"""The expert that learns from rows whose labels go only as far as an inner node of the tree."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.repeats import among, text_keys
from shorttext_jax.data.tree import path_key
from shorttext_jax.experts.class_texts import class_paths
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold
from shorttext_jax.experts.linear import LinearModel
from shorttext_jax.experts.rows import Rows


@dataclasses.dataclass(frozen=True)
class InnerNodes(Expert):
    """An SVM on n-grams for each inner node. A class's evidence is the sum along its path."""

    name: ClassVar[str] = "inner_nodes"
    weights: ClassVar[dict[str, float]] = {"margin": 1.0}
    reads_word_vectors: ClassVar[bool] = False
    scores_candidates: ClassVar[bool] = True

    svm: LinearModel
    ancestors: sparse.csr_array  # classes × nodes

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        return bool(len(data.partly_labelled()))

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        data, config, partial = fold.data, fold.config, teaching_rows(fold.data)
        paths = list(map(path_key, class_paths(data)))
        known = [paths[label] for label in fold.labels.indices] + [
            (data.partial_labels or [])[row] for row in partial
        ]
        features = fold.transform(fold.rows.texts + data.query(partial).texts)
        weights = np.pad(fold.weights, (0, len(partial)), constant_values=1)
        has_label = np.append(np.diff(fold.labels.indptr) > 0, np.ones(len(partial), bool))
        features, weights = features[has_label], weights[has_label]
        is_leaf, models, ancestors = np.arange(len(known)) < fold.labels.nnz, [], []
        for depth in sorted({len(path) for path in data.partial_labels or () if path}):
            nodes = {node: n for n, node in enumerate(sorted({p[:depth] for p in paths + known}))}
            one_hot = sparse.eye_array(len(nodes), dtype=np.float32, format="csr")
            rows = np.flatnonzero(is_leaf | [len(path) >= depth for path in known])
            labels = one_hot[np.array([nodes[known[row][:depth]] for row in rows], int)]
            problem = features[rows], labels, weights[rows], config.svm_cost, config.seed
            models.append(LinearModel.fit(*problem))
            ancestors.append(one_hot[np.array([nodes[path[:depth]] for path in paths])])
        svm = LinearModel(
            sparse.hstack([model.weights for model in models], format="csr"),
            np.concatenate([model.bias for model in models]),
        )
        return cls(svm, sparse.hstack(ancestors, format="csr"))

    def score(self, rows: Rows) -> Evidence:
        margins = self.svm.margins(rows.ngrams)
        if rows.candidates is None:
            return {"margin": margins @ self.ancestors.T}
        nodes = self.ancestors.indices.reshape(self.ancestors.shape[0], -1)[rows.candidates]
        return {"margin": np.take_along_axis(margins[:, None], nodes, axis=2).sum(axis=2)}


def teaching_rows(data: Dataset) -> Int[np.ndarray, " rows"]:
    """Returns the partly labelled rows, but for copies of rows that this fit will be scored on."""
    rows = data.partly_labelled()
    held_out = data.text_keys(Split.VALIDATION, Split.TEST)
    return rows[~among(text_keys(data.query(rows).texts), held_out)]


def allowed_classes(data: Dataset, rows: np.ndarray) -> Bool[np.ndarray, "rows classes"]:
    """Returns the classes below each row's partial label, or all of them if it has none."""
    paths = list(map(path_key, class_paths(data)))
    nodes = [data.partial_labels[row] if data.partial_labels else () for row in rows]
    below = {node: [path[: len(node)] == node for path in paths] for node in set(nodes)}
    allowed = np.array([below[node] for node in nodes], bool).reshape(len(rows), len(paths))
    return allowed | ~allowed.any(axis=1, keepdims=True)
