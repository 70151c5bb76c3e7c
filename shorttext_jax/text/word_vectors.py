"""Word2Vec and FastText vectors. The same seed gives the same vectors."""

import collections
import dataclasses
import functools
import itertools
import sys
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from shorttext_jax.text.skip_gram import train_skip_gram
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.storage import Parts

# A small corpus needs many passes and all its words; a large one needs neither.
_TOKENS_TO_READ = 10_000_000
_PASSES = (5, 50)
_FEW_REPEATS = 50_000
# A word that occurs this rarely is never skipped, or most of a tiny corpus would be.
_NEVER_SKIPPED = 50
_MAX_WORDS = 200_000
_SHORTEST_NGRAM, _LONGEST_NGRAM = 3, 6
_BUCKETS_PER_WORD, _MAX_BUCKETS = 8, 200_000
_WHITENING_TEXTS = 50_000
# Word2Vec learns topics more than syntax from a wide window in which most common words are skipped.
_WINDOW, _COMMON_SHARE = 20, 1e-4
SPREAD = 0.3
"""The standard deviation of the entries of a table of word vectors."""


def train_word2vec(texts: Iterable[str], width: int, seed: int) -> Parts:
    """Returns `words`, commonest first, and their skip-gram `vectors` in the same order."""
    sentences = _sentences(texts)
    min_count, passes, common = _schedule(sentences, _COMMON_SHARE)
    counts = collections.Counter(itertools.chain.from_iterable(sentences))
    words = [word for word, count in counts.most_common(_MAX_WORDS) if count >= min_count]
    numbers = {word: number for number, word in enumerate(words)}
    numbered = Ragged.of([numbers[word] for word in row if word in numbers] for row in sentences)
    vectors = train_skip_gram(
        numbered, width, window=_WINDOW, passes=passes, common=common, seed=seed
    )
    return {"words": words, "vectors": _standardized(vectors)[0]}


@dataclasses.dataclass(frozen=True)
class FastTextVectors:
    """Holds word vectors, and covers unseen or misspelt words by their character n-grams."""

    words: list[str]
    vectors: Float[np.ndarray, "words width"]
    ngram_vectors: Float[np.ndarray, "buckets width"]
    ignores_accents: bool | None = True  # as in `Vocabulary`

    @classmethod
    def fit(cls, texts: Iterable[str], width: int, seed: int) -> "FastTextVectors":
        from gensim.models import FastText

        sentences = _sentences(texts)
        min_count, passes, common = _schedule(sentences, common=1e-3)
        vectors = FastText(
            sentences,
            vector_size=width,
            sg=1,
            min_count=min_count,
            max_final_vocab=_MAX_WORDS,
            epochs=passes,
            sample=common,
            min_n=_SHORTEST_NGRAM,
            max_n=_LONGEST_NGRAM,
            bucket=min(_BUCKETS_PER_WORD * _distinct(sentences), _MAX_BUCKETS),
            seed=seed,
            workers=1,  # More would make the vectors depend on thread timing.
        ).wv
        of_words, of_ngrams = _standardized(vectors.vectors, vectors.vectors_ngrams)
        return cls(list(vectors.index_to_key), of_words, of_ngrams)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, self.ignores_accents)

    def embed(self, texts: list[str]) -> Float[np.ndarray, "texts width"]:
        """Returns the mean of each text's word vectors, or zero for a text with no token."""
        from gensim.models.fasttext import ft_ngram_hashes

        known = self.vocabulary.index
        present = Vocabulary.fit(texts)
        table = np.zeros((len(present.words), self.vectors.shape[1]), np.float32)
        for number, word in enumerate(present.words):
            if word in known:
                table[number] = self.vectors[known[word]]
            else:
                buckets = len(self.ngram_vectors)
                hashes = ft_ngram_hashes(word, _SHORTEST_NGRAM, _LONGEST_NGRAM, buckets)
                table[number] = self.ngram_vectors[hashes].mean(axis=0)
        tokens = present.encode(texts)
        lengths = np.maximum(tokens.lengths, 1).astype(np.float32)
        return tokens.counts(len(table)) @ table / lengths[:, None]

    def whitened(self, texts: list[str]) -> "FastTextVectors":
        """Returns a copy under which these texts' vectors have mean 0 and unit covariance."""
        features = self.embed(texts[:: len(texts) // _WHITENING_TEXTS + 1])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T, bias=True)))
        # The small constants stop a direction with no variance from being magnified without limit.
        turn = (axes / np.sqrt(variances + 1e-4 * variances.mean() + 1e-12)).astype(np.float32)
        tables = (
            (table - features.mean(axis=0)) @ turn for table in (self.vectors, self.ngram_vectors)
        )
        return FastTextVectors(self.words, *tables)


def _standardized(words: np.ndarray, *related: np.ndarray) -> list[np.ndarray]:
    """Returns the tables shifted and scaled alike, so that `words` has mean 0 and a fixed spread.

    Skip-gram vectors share one large direction, and their length depends on the corpus. Without
    this step, every cosine is near 1 and no learning rate suits all data.
    """
    mean = words.mean(axis=0)
    scale = SPREAD / max(float((words - mean).std()), 1e-6)
    return [(table - mean) * scale for table in (words, *related)]


def _sentences(texts: Iterable[str]) -> list[list[str]]:
    # Interning keeps one copy of each word, however often it occurs.
    sentences = [list(map(sys.intern, tokens)) for tokens in map(tokenize, texts) if tokens]
    if not sentences:
        raise no_words()
    return sentences


def _distinct(sentences: list[list[str]]) -> int:
    return len(set(itertools.chain.from_iterable(sentences)))


def _schedule(sentences: list[list[str]], common: float) -> tuple[int, int, float]:
    """Returns the count that a word needs, the number of passes, and the share that is common."""
    tokens = sum(map(len, sentences))
    min_count = 2 if tokens - _distinct(sentences) >= _FEW_REPEATS else 1
    passes = int(np.clip(_TOKENS_TO_READ // tokens, *_PASSES))
    return min_count, passes, min(max(common, _NEVER_SKIPPED / tokens), 0.5)
