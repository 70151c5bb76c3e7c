"""TF-IDF + LR: scikit-learn's logistic regression on a bag of words."""

import dataclasses
import functools
import warnings
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from gcn_jax.baselines.config import TfidfLRConfig
from shorttext_jax.baselines.scorer import training_words
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.text.corpus import storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.vocabulary import Vocabulary, inverse_frequency
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.scorer import Earlier, Noise, Scorer
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.errors import warn
from shorttext_jax.util.storage import UNSAVED, Parts

_NOISY_ROWS = 256  # Noise makes a block of rows dense, so blocks are small.
_CERTAIN = 10.0  # the logit of a class that every row has


@dataclasses.dataclass(frozen=True)
class TfidfScorer(Scorer):
    words: list[str]
    idf: Float[np.ndarray, " words"]
    kernel: Float[np.ndarray, "words classes"]
    bias: Float[np.ndarray, " classes"]
    noise: Noise | None = dataclasses.field(default=None, metadata=UNSAVED)

    @classmethod
    def fit(
        cls,
        config: TfidfLRConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        # The stage's name holds the iterations, so that a larger --epochs fits again.
        return cls(**workspace.stage(f"regression_{config.epochs}", lambda: _fit(config, data)))

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def known_words(self) -> Vocabulary:
        return self._vocabulary

    def scores(self, query: Query) -> ScoreBlocks:
        features = _tfidf(self._vocabulary.counts(query.texts), self.idf)
        for rows in blocks(np.arange(len(query.texts)), _NOISY_ROWS):
            block = self.noise(features[rows].toarray()) if self.noise else features[rows]
            yield block @ self.kernel + self.bias

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows classes"]:
        return np.concatenate(list(self.scores(query)))


def _tfidf(counts: sparse.csr_array, idf: Float[np.ndarray, " words"]) -> sparse.csr_array:
    return sparse.csr_array(normalize(counts.multiply(idf)))


def _fit(config: TfidfLRConfig, data: Dataset) -> Parts:
    rows = data.rows(Split.TRAIN)
    texts, labels = data.query(rows).texts, data.labels[rows]
    words = Vocabulary.fit(texts, config.min_count).words or training_words(data)
    counts = Vocabulary(words).counts(texts)
    idf = inverse_frequency((counts > 0).sum(axis=0), len(texts))
    features, weights = _tfidf(counts, idf), Targets(data, config.class_weight).weights[rows]
    features.indices, features.indptr = sparse.safely_cast_index_arrays(features, np.int32)

    def regress(target: np.ndarray) -> Float[np.ndarray, "columns words_and_bias"]:
        if target.min() == target.max():
            return np.append(np.zeros(len(words)), _CERTAIN)[None]
        model = LogisticRegression(C=config.inverse_penalty, max_iter=config.epochs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features, target, weights)
        if model.n_iter_.max() >= config.epochs:
            warn(f"tfidf_lr has not converged in --epochs={config.epochs} steps of its solver.")
        return np.column_stack([model.coef_, model.intercept_])

    if data.multi_label:
        columns = labels.tocsc()
        found = np.vstack(
            [regress(columns[:, [c]].toarray()[:, 0]) for c in range(labels.shape[1])]
        )
    else:
        found = regress(labels.indices)
        found = np.vstack([0 * found, found]) if len(found) == 1 else found  # two classes
    found = found.T.astype(np.float32)
    words = hide_rare(words, storable_words(data))
    return {"words": words, "idf": idf, "kernel": found[:-1], "bias": found[-1]}
