"""PACS+'s n-gram path."""

import numpy as np

from pacs_jax.plus.config import PACSPlusConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.links import renumbered
from shorttext_jax.scorer import Earlier
from shorttext_jax.storage import Parts, group
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.linear import LinearModel

_CONTEXT_CHARACTERS = 300


def fit_svm(config: PACSPlusConfig, data: Dataset, earlier: Earlier | None) -> Parts:
    """Each training row counts once as it is, and again with the start of its context."""
    rows = data.rows(Split.TRAIN)
    texts, weights = data.query(rows).texts, Targets(data, config.class_weight).weights[rows]
    ngrams, start = Ngrams.fit(texts), None
    if earlier:
        ngrams = earlier.scorer.ngrams.extended(ngrams)
        start = _grown(earlier, ngrams, len(data.classes))
    if data.contexts and config.context_rows:
        again = np.flatnonzero([bool(data.contexts[row]) for row in rows])
        texts += [f"{texts[n]} {data.contexts[rows[n]][:_CONTEXT_CHARACTERS]}" for n in again]
        weights = np.concatenate([weights, config.context_rows * weights[again]])
        rows = np.concatenate([rows, rows[again]])
    features, labels = ngrams.transform(texts), data.labels[rows]
    svm = LinearModel.fit(features, labels, weights, config.svm_cost, config.seed, start)
    return group("ngrams", ngrams.parts()) | group("svm", svm.parts())


def _grown(earlier: Earlier, ngrams: Ngrams, classes: int) -> LinearModel:
    svm, places = earlier.scorer.svm, np.searchsorted(ngrams.hashes, earlier.scorer.ngrams.hashes)
    bias = np.zeros(classes, np.float32)
    bias[earlier.columns] = svm.bias
    shape = len(ngrams.hashes), classes
    return LinearModel(renumbered(svm.weights, places, earlier.columns, shape), bias)
