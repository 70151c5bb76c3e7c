"""Numbering tokens, and holding numbered texts compactly."""

import array
import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from jaxtyping import Float, Int, Integer, Real
from scipy import sparse

from shorttext_jax.text.coverage import Test, by_spelling_of
from shorttext_jax.text.rare_words import hash_key, is_hidden, lookup_keys
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.util.characters import without_accents

PADDING = -1


def inverse_frequency(
    frequency: Real[np.ndarray, " terms"], documents: int, *, smooth: bool = True
) -> Float[np.ndarray, " terms"]:
    """Returns the inverse document frequency of each term.

    With `smooth` it is scikit-learn's, which adds a document that has every term, and then adds 1.
    """
    return (smooth + np.log((smooth + documents) / (smooth + frequency))).astype(np.float32)


def pair_hashes(
    first: Integer[np.ndarray, " pairs"], second: Integer[np.ndarray, " pairs"], bits: int
) -> Int[np.ndarray, " pairs"]:
    """Hashes pairs of numbers below 2³². Saved models hold the hashes, so they must not change."""
    joined = first.astype(np.uint64) << 32 | second.astype(np.uint64)
    return (joined * np.uint64(0x9E3779B97F4A7C15) >> (64 - bits)).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Holds rows of integers of different lengths, end to end."""

    values: Int[np.ndarray, " values"]
    offsets: Int[np.ndarray, " bounds"]

    @classmethod
    def of(cls, rows: Iterable[Iterable[int]]) -> "Ragged":
        values, offsets = array.array("i"), array.array("q", [0])
        for row in rows:
            values.extend(row)
            offsets.append(len(values))
        return cls(np.asarray(values), np.frombuffer(offsets, np.int64))

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " rows"]:
        return np.diff(self.offsets)

    def padded(
        self, rows: Int[np.ndarray, "*rows"], width: int, starts: Int[np.ndarray, "*rows"] | int = 0
    ) -> Int[np.ndarray, "*rows width"]:
        """Returns the given rows from `starts` on, cut or filled with `PADDING` to `width`.

        A row number of `PADDING` gives an empty row.
        """
        steps = np.asarray(starts)[..., None] + np.arange(width)
        present = steps < np.where(rows == PADDING, 0, self.lengths[rows])[..., None]
        result = np.full(present.shape, PADDING, np.int32)
        result[present] = self.values[(self.offsets[rows][..., None] + steps)[present]]
        return result

    def between(self, start: int, end: int) -> "Ragged":
        offsets = self.offsets[start : end + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def counts(self, columns: int) -> sparse.csr_array:
        ones = np.ones(len(self.values), np.float32)
        shape = (len(self.lengths), columns)
        return sparse.csr_array((ones, self.values, self.offsets), shape, copy=True)


class _Index(Mapping[str, int]):
    """Finds a token's number by its spelling, then by its hash, and then without its accents."""

    def __init__(self, words: list[str], ignores_accents: bool) -> None:
        self._words = words
        self._exact: dict[str, int] = {}
        self._bare: dict[str, int] = {}
        for number, word in enumerate(words):
            exact, bare = lookup_keys(word)
            self._exact.setdefault(word, number)
            self._exact.setdefault(exact, number)
            if ignores_accents:
                self._bare.setdefault(bare, number)

    def number(self, token: str) -> int:
        """Returns `PADDING` for an unknown token."""
        if (number := self._exact.get(token)) is not None:
            return number
        if (number := self._exact.get(hash_key(token))) is not None:
            return number
        bare = without_accents(token)
        return self._bare.get(bare, self._bare.get(hash_key(bare), PADDING))

    def __getitem__(self, token: str) -> int:
        if (number := self.number(token)) == PADDING:
            raise KeyError(token)
        return number

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Numbers words by their place in `words`, where a rare one may be hidden behind its hash."""

    words: list[str]
    # Whether an unknown word is read as the known one that differs only by accents. Formats 1 to 3
    # open with None, so that they predict as they did.
    ignores_accents: bool | None = True

    @classmethod
    def fit(cls, texts: Iterable[str], min_count: int = 1, size: int | None = None) -> "Vocabulary":
        """Returns the vocabulary of the `size` commonest tokens, commonest first."""
        counts = collections.Counter(itertools.chain.from_iterable(map(tokenize, texts)))
        common = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(common, key=lambda word: (-counts[word], word))[:size])

    @functools.cached_property
    def index(self) -> _Index:
        return _Index(self.words, bool(self.ignores_accents))

    def shown(self, numbers: Int[np.ndarray, " words"]) -> list[str]:
        """Returns the words with these numbers for a user to read, leaving out the hidden ones."""
        return [self.words[number] for number in numbers if not is_hidden(self.words[number])]

    def numbers(self, tokens: list[str]) -> Int[np.ndarray, " tokens"]:
        """Returns each token's number, which is `PADDING` for an unknown one."""
        return np.fromiter(map(self.index.number, tokens), np.int32, len(tokens))

    @functools.cached_property
    def spells(self) -> Test:
        """Returns a test of whether a word shares part of its spelling with a known word."""
        return by_spelling_of([word for word in self.words if not is_hidden(word)])

    def counts(self, texts: Iterable[str]) -> sparse.csr_array:
        """Returns how often each text has each word, as texts × words."""
        counts = self.encode(texts).counts(len(self.words))
        counts.sum_duplicates()
        return counts

    def encode(self, texts: Iterable[str]) -> Ragged:
        """Returns each text's token numbers. Unknown tokens are left out."""
        number = functools.cache(self.index.number)
        rows = (map(number, tokenize(text)) for text in texts)
        return Ragged.of([word for word in row if word != PADDING] for row in rows)
