"""The student's n-grams: words, pairs of words, and the letters that words begin and end with."""

import collections
import dataclasses
import functools
import itertools
from typing import Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.text.tokens import tokenize_all
from shorttext_jax.text.vocabulary import Vocabulary, pair_hashes
from shorttext_jax.util.errors import no_words

# At the default width, these keep the saved table under 40 MB.
_MAX_WORDS, _MAX_AFFIXES, _MAX_PAIRS = 100_000, 50_000, 150_000
_PAIR_BITS = 22
_MAX_CHARACTERS = 2000  # of a text; the rest is not read


@dataclasses.dataclass(frozen=True)
class Features:
    """Numbered in the order of the fields."""

    words: Vocabulary
    affixes: Vocabulary
    pairs: Int[np.ndarray, " pairs"]  # hashes of the two words' numbers

    @classmethod
    def fit(cls, texts: list[str]) -> Self:
        words = Vocabulary.fit(texts, size=_MAX_WORDS)
        if not words.words:
            raise no_words()
        shared = collections.Counter(affix for word in words.words for affix in _affixes(word))
        affixes = [affix for affix, count in shared.most_common(_MAX_AFFIXES) if count > 1]
        distinct, places, rows = tokenize_all(texts)
        hashes, _ = _pairs(words.numbers(distinct)[places], rows)
        pairs, counts = np.unique(hashes, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[: min(_MAX_PAIRS, np.sum(counts > 1))]
        return cls(words, Vocabulary(affixes), pairs[commonest])

    def __len__(self) -> int:
        return len(self.words.words) + len(self.affixes.words) + len(self.pairs)

    def read(self, texts: list[str]) -> sparse.coo_array:
        """Texts × features, each occurrence at 1 / √words. Only unknown words are spelt out."""
        distinct, tokens, rows = tokenize_all([text[:_MAX_CHARACTERS] for text in texts])
        words = self.words.numbers(distinct)[tokens]
        known, unknown = words >= 0, np.flatnonzero(words < 0)
        affixes, places = self._spelt([distinct[token] for token in tokens[unknown].tolist()])
        hashes, pair_rows = _pairs(words, rows)
        pairs = self._pair_numbers[hashes]
        columns = np.concatenate([words[known], affixes, pairs[pairs > 0]])
        owners = np.concatenate([rows[known], rows[unknown[places]], pair_rows[pairs > 0]])
        values = np.bincount(rows)[owners].astype(np.float32) ** -0.5
        return sparse.coo_array((values, (owners, columns)), (len(texts), len(self)))

    def spells(self, word: str) -> bool:
        return any(affix in self.affixes.index for affix in _affixes(word))

    def spelling(self) -> sparse.csr_array:
        """Features × features: each is itself and, if it is a word, its affixes too."""
        affixes, words = self._spelt(self.words.words)
        entries = np.ones(len(words), np.float32), (words, affixes)
        itself = sparse.eye_array(len(self), dtype=np.float32)
        return sparse.csr_array(entries, itself.shape) + itself

    def _spelt(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The known affixes' numbers, and for each the place of its word."""
        found = self.affixes.numbers(list(itertools.chain.from_iterable(map(_affixes, words))))
        (known,) = np.nonzero(found >= 0)
        return len(self.words.words) + found[known], known // len(_affixes(""))

    @functools.cached_property
    def _pair_numbers(self) -> Int[np.ndarray, " hashes"]:
        numbers = np.zeros(1 << _PAIR_BITS, np.int32)
        numbers[self.pairs] = np.arange(len(self) - len(self.pairs), len(self))
        return numbers


def _affixes(word: str) -> tuple[str, ...]:
    return f"{word[:4]}..", f"{word[:6]}.", f".{word[-4:]}"


def _pairs(words: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hash and the row of each pair of known words that stand side by side."""
    (first,) = np.nonzero((rows[:-1] == rows[1:]) & (words[:-1] >= 0) & (words[1:] >= 0))
    return pair_hashes(words[first], words[first + 1], _PAIR_BITS), rows[first]
