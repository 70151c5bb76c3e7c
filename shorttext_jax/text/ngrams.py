"""TF-IDF of words, word pairs and character n-grams, hashed so that no strings are kept."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import regex
from jaxtyping import Bool, Float, Int
from scipy import sparse

from shorttext_jax.text.accents import accent_patterns, patterns_by_hash, with_accents
from shorttext_jax.text.coverage import by_spelling, ngrams
from shorttext_jax.text.hashing import hashed_column, hashed_counts, string_hash
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import inverse_frequency, pair_hashes
from shorttext_jax.util.characters import normalize_visible, without_accents
from shorttext_jax.util.errors import no_words

# Each kind of feature has its own range of hashes.
_WORDS, _PAIRS, _CHARACTERS = range(3)
_RANGE = 1 << 22
_NGRAM_SIZES = (3, 4, 5)
_MAX_CHARACTERS = 2000  # of a text; the rest is not read
MAX_FEATURES = 600_000
_BLOCK = 32_768
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")

Respell = Callable[[str], str]


@dataclasses.dataclass(frozen=True)
class Ngrams:
    hashes: Int[np.ndarray, " features"]  # sorted
    idf: Float[np.ndarray, " features"]
    accents: list[str] | None = None  # from `accent_patterns`; formats 1 to 3 have none

    @classmethod
    def fit(cls, texts: Sequence[str], most: int = MAX_FEATURES) -> "Ngrams":
        """Keeps every feature of `texts` or, where they are too many, the commoner ones."""
        frequency = np.zeros(3 * _RANGE, np.int32)
        for counts in _count_blocks(texts, str):
            np.add.at(frequency, counts.indices, np.int32(1))
        hashes = np.flatnonzero(frequency)
        if not len(hashes) or hashes[0] >= _PAIRS * _RANGE:
            raise no_words()
        if len(hashes) > most:
            cut = np.partition(frequency[hashes], -most)[-most]
            hashes = hashes[frequency[hashes] >= max(cut, 2)]
        idf = inverse_frequency(frequency[hashes], len(texts))
        return cls(hashes.astype(np.int32), idf, accent_patterns(itertools.chain(*_blocks(texts))))

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Texts × features. Words with their pairs have length 1, as do the character n-grams."""
        blocks = _count_blocks(texts, self._respelt)
        found = [self.normalized(self._known(counts)) for counts in blocks]
        return _stacked(found, len(self.hashes))

    def restricted(
        self, features: sparse.csr_array, kept: Bool[np.ndarray, " features"]
    ) -> sparse.csr_array:
        """What `transform` would give if it knew only the `kept` features."""
        features = features.copy()
        features.data *= kept[features.indices]
        features.eliminate_zeros()
        return self.normalized(features)

    def words(self, texts: Sequence[str]) -> sparse.csr_array:
        """The first features alone, single words, at length 1: a small matrix to compare texts."""
        width = np.searchsorted(self.hashes, _PAIRS * _RANGE)
        counts = (_count_words(block, self._respelt)[0] for block in _blocks(texts))
        found = [self.normalized(self._known(block)) for block in counts]
        return _stacked(found, len(self.hashes))[:, :width]

    def spells(self, word: str) -> bool:
        """Whether the kept character n-grams cover enough of the word to go by."""
        return by_spelling(self._has)(self._respelt(word))

    def _respelt(self, word: str) -> str:
        """Returns the known word that differs from an unknown one only by accents, if any does."""
        if self.accents is None or self._has_word(word):
            return word
        if self._has_word(bare := without_accents(word)):
            return bare
        pattern = self._accents_by_hash.get(string_hash(bare))
        return with_accents(bare, pattern) if pattern else word

    @functools.cached_property
    def _accents_by_hash(self) -> dict[int, str]:
        return patterns_by_hash(self.accents or [])

    def _has_word(self, word: str) -> bool:
        return self._columns[_WORDS * _RANGE + string_hash(word) % _RANGE] >= 0

    def _has(self, ngram: str) -> bool:
        return self._columns[_CHARACTERS * _RANGE + hashed_column(ngram, _RANGE)] >= 0

    def normalized(self, features: sparse.csr_array) -> sparse.csr_array:
        """Scales each row's words, and its character n-grams, to length 1. It works in place."""
        halves = np.arange(0, 2 * features.shape[0], 2).repeat(np.diff(features.indptr))
        halves += features.indices >= self.first_of_characters
        features.data /= np.sqrt(np.bincount(halves, features.data**2)).astype(np.float32)[halves]
        return features

    @functools.cached_property
    def first_of_characters(self) -> int:
        return int(np.searchsorted(self.hashes, _CHARACTERS * _RANGE))

    def _known(self, counts: sparse.csr_array) -> sparse.csr_array:
        """The TF-IDF of the features that were kept."""
        columns = self._columns[counts.indices]
        kept = columns >= 0
        starts = np.concatenate([[0], np.cumsum(kept)])[counts.indptr].astype(np.int32)
        values = (1 + np.log(counts.data[kept])) * self.idf[columns[kept]]
        return sparse.csr_array((values, columns[kept], starts), (len(starts) - 1, len(self.idf)))

    @functools.cached_property
    def _columns(self) -> Int[np.ndarray, " hashes"]:
        columns = np.full(3 * _RANGE, -1, np.int32)
        columns[self.hashes] = np.arange(len(self.hashes))
        return columns


def _stacked(blocks: list[sparse.csr_array], width: int) -> sparse.csr_array:
    if len(blocks) == 1:
        return blocks[0]
    nothing = sparse.csr_array((0, width), dtype=np.float32)
    return sparse.csr_array(sparse.vstack([nothing, *blocks], format="csr"))


def _blocks(texts: Sequence[str]) -> Iterator[list[str]]:
    for start in range(0, len(texts), _BLOCK):
        yield [text[:_MAX_CHARACTERS] for text in texts[start : start + _BLOCK]]


def _count_blocks(texts: Sequence[str], respell: Respell) -> Iterator[sparse.csr_array]:
    for block in _blocks(texts):
        kinds = [*_count_words(block, respell), _count_characters(block, respell)]
        yield sparse.hstack(kinds, format="csr")


def _count_words(texts: list[str], respell: Respell) -> list[sparse.csr_array]:
    distinct, numbers, rows = _numbered(texts, tokenize)
    word_hashes = np.array([string_hash(respell(word)) for word in distinct], np.uint64)
    hashes = word_hashes[numbers]
    adjacent = rows[1:] == rows[:-1]
    pairs = pair_hashes(hashes[:-1], hashes[1:], bits=24)
    shape = len(texts), _RANGE
    return [
        _tally(rows, hashes % _RANGE, shape),
        _tally(rows[1:][adjacent], pairs[adjacent] % _RANGE, shape),
    ]


def _count_characters(texts: list[str], respell: Respell) -> sparse.csr_array:
    # Split at spaces alone, since punctuation and codes such as "4x6" tell classes apart.
    distinct, numbers, rows = _numbered(texts, lambda text: normalize_visible(text).split())
    respelt = (_WORD.sub(lambda word: respell(word[0]), piece) for piece in distinct)
    of_pieces = hashed_counts(map(_character_ngrams, respelt), _RANGE)
    # A sparse product takes time for every column, so it is given only those that occur.
    hashes, columns = np.unique(of_pieces.indices, return_inverse=True)
    shape = of_pieces.shape[0], len(hashes)
    of_pieces = sparse.csr_array(
        (of_pieces.data, columns.astype(np.int32), of_pieces.indptr), shape
    )
    counts = _tally(rows, numbers, (len(texts), shape[0])) @ of_pieces
    counts.sort_indices()
    return sparse.csr_array(
        (counts.data, hashes[counts.indices], counts.indptr), (len(texts), _RANGE)
    )


def _character_ngrams(piece: str) -> list[str]:
    return [ngram for n in _NGRAM_SIZES for ngram in ngrams(piece, n)]


def _numbered(
    texts: list[str], split: Callable[[str], list[str]]
) -> tuple[list[str], Int[np.ndarray, " pieces"], Int[np.ndarray, " pieces"]]:
    """The distinct pieces, each occurrence's number among them, and the text that it is in."""
    pieces = list(map(split, texts))
    numbers: dict[str, int] = {}
    flat = [numbers.setdefault(piece, len(numbers)) for piece in itertools.chain(*pieces)]
    rows = np.repeat(np.arange(len(texts)), list(map(len, pieces)))
    return list(numbers), np.array(flat, np.int32), rows


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape)
