"""Word vectors that tell topics apart, for the `_plus` models."""

import dataclasses
import functools
import itertools
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.text.rare_words import LEAST_ROWS, common_words, hide_rare
from shorttext_jax.text.vocabulary import Ragged, Vocabulary, inverse_frequency
from shorttext_jax.text.word_vectors import SPREAD, train_word2vec
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.vectors import unit_length

Vectors = Float[np.ndarray, "_texts width"]

_MAX_WORDS, _MAX_DOCUMENTS, _MAX_CHARACTERS = 50_000, 250_000, 1000


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Holds word vectors fitted on one document for each row. Rare words are stored as hashes."""

    words: list[str]  # commonest first
    vectors: Float[np.ndarray, "words width"]
    ignores_accents: bool | None = True  # as in `Vocabulary`

    @classmethod
    def by_word2vec(cls, documents: list[str], width: int, seed: int) -> Self:
        documents = _sample(documents, seed)
        return cls(**train_word2vec(documents, width, seed)).hiding_rare_words(documents)

    @classmethod
    def by_lsa(cls, documents: list[str], width: int, seed: int) -> Self:
        """Fits the words' directions in a truncated SVD of the documents' TF-IDF, in seconds."""
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        documents = [document[:_MAX_CHARACTERS] for document in _sample(documents, seed)]
        if not (vocabulary := Vocabulary.fit(documents, size=_MAX_WORDS)).words:
            raise no_words()
        present = vocabulary.counts(documents).sign()
        frequency = present.sum(axis=0)
        idf = inverse_frequency(frequency, len(documents)) - 0.99  # none is zero
        weights = normalize(sparse.csr_array(present.multiply(idf)))
        _, values, axes = randomized_svd(weights, width, n_iter=3, random_state=seed)
        vectors = np.pad(unit_length(axes.T * values), ((0, 0), (0, width - len(values))))
        common = set(itertools.compress(vocabulary.words, frequency >= LEAST_ROWS))
        words = hide_rare(vocabulary.words, common)
        return cls(words, (SPREAD * width**0.5 * vectors).astype(np.float32))

    def hiding_rare_words(self, documents: list[str]) -> Self:
        """Returns a copy that reads texts alike, and hides the words that few documents have."""
        return dataclasses.replace(self, words=hide_rare(self.words, common_words(documents)))

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, self.ignores_accents)

    def mean(self, tokens: Ragged) -> Vectors:
        """Returns the direction of each text's sum of word vectors. Rarer words weigh more."""
        counts = tokens.counts(len(self.words))
        # By Zipf's law, a word's inverse document frequency is near the log of its rank.
        counts.data = counts.data * np.log(counts.indices + 2, dtype=np.float32)
        return unit_length(counts @ self.vectors)


def _sample(documents: list[str], seed: int) -> list[str]:
    drawn = np.random.default_rng(seed).permutation(len(documents))[:_MAX_DOCUMENTS]
    return [documents[number] for number in drawn]
