"""Word vectors that tell topics apart, for the `_plus` models."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.text.vocabulary import Ragged, Vocabulary, inverse_frequency
from shorttext_jax.text.word_vectors import SPREAD, train_word2vec
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.vectors import unit_length

Vectors = Float[np.ndarray, "_texts width"]

_MAX_WORDS, _MAX_DOCUMENTS, _MAX_CHARACTERS = 50_000, 250_000, 1000


@dataclasses.dataclass(frozen=True)
class WordVectors:
    words: list[str]  # commonest first
    vectors: Float[np.ndarray, "words width"]

    @classmethod
    def by_word2vec(cls, documents: list[str], width: int, seed: int) -> Self:
        return cls(**train_word2vec(_sample(documents, seed), width, seed))

    @classmethod
    def by_lsa(cls, documents: list[str], width: int, seed: int) -> Self:
        """The words' directions in a truncated SVD of the documents' TF-IDF. It takes seconds."""
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        documents = [document[:_MAX_CHARACTERS] for document in _sample(documents, seed)]
        if not (vocabulary := Vocabulary.fit(documents, size=_MAX_WORDS)).words:
            raise no_words()
        present = vocabulary.counts(documents).sign()
        idf = inverse_frequency(present.sum(axis=0), len(documents)) - 0.99  # none is zero
        weights = normalize(sparse.csr_array(present.multiply(idf)))
        _, values, axes = randomized_svd(weights, width, n_iter=3, random_state=seed)
        vectors = np.pad(unit_length(axes.T * values), ((0, 0), (0, width - len(values))))
        return cls(vocabulary.words, (SPREAD * width**0.5 * vectors).astype(np.float32))

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    @functools.cached_property
    def on_device(self) -> Any:
        import jax

        return jax.device_put(self.vectors)

    def mean(self, tokens: Ragged) -> Vectors:
        """The direction of the words' sum, in which rarer words weigh more."""
        counts = tokens.counts(len(self.words))
        # By Zipf's law, a word's inverse document frequency is near the log of its rank.
        counts.data = counts.data * np.log(counts.indices + 2, dtype=np.float32)
        return unit_length(counts @ self.vectors)


def _sample(documents: list[str], seed: int) -> list[str]:
    drawn = np.random.default_rng(seed).permutation(len(documents))[:_MAX_DOCUMENTS]
    return [documents[number] for number in drawn]
