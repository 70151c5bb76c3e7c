"""A student's features: a text's tokens, and its pairs of neighbouring tokens."""

import dataclasses
import enum
import functools
import itertools
import unicodedata
from typing import Self

import numpy as np
import tokenizers
from jaxtyping import Bool, Int
from scipy import sparse

from shorttext_jax.encoders.subwords import START, subword_tokens
from shorttext_jax.student.pieces import is_unspaced
from shorttext_jax.student.tokenizer_file import MAX_TOKENS, UNKNOWN, tokenizer_json
from shorttext_jax.text.coverage import is_wordlike
from shorttext_jax.text.tokens import plain, tokenize_all
from shorttext_jax.text.vocabulary import PADDING, Ragged, Vocabulary

_MAX_PAIRS, _SLOTS_PER_PAIR = 150_000, 8
_TELLING_LETTERS = 4
_FEW_TEXTS = 16  # For fewer texts, the `tokenizers` library is quicker than setting up arrays.


class Kind(enum.IntEnum):
    """Says whether a token is evidence that its text can be read.

    A telling token is long enough to be evidence by itself. An ending continues a word.
    """

    NOTHING = 0  # such as punctuation
    SHORT_WORD = 1  # It counts only if the next token does not continue it.
    TELLING = 2
    SHORT_ENDING = 3
    TELLING_ENDING = 4


@dataclasses.dataclass(frozen=True)
class Features:
    """Numbers the features: tokens first, then pairs of tokens."""

    pieces: list[str]  # each token's text, after `START` if it begins a word
    kinds: Int[np.ndarray, " pieces"]
    pairs: Int[np.ndarray, " pairs"]  # first × pieces + second, commonest first
    # As in `Pieces`. It is None with a transformer, and in a student of format 3.
    originals: Int[np.ndarray, " respellings"] | None = None

    @classmethod
    def of(cls, pieces: list[str], originals: np.ndarray | None = None) -> Self:
        kinds = np.array(list(map(_kind, pieces)), np.int8)
        return cls(pieces, kinds, np.zeros(0, np.int64), originals)

    @functools.cached_property
    def read_as(self) -> Int[np.ndarray, " pieces"]:
        """Maps each piece to itself or, if it lacks a known word's accents, to that word."""
        originals = np.zeros(0, np.int32) if self.originals is None else self.originals
        return np.append(np.arange(len(self.pieces) - len(originals), dtype=np.int32), originals)

    def with_pairs(self, tokens: Ragged) -> Self:
        """Returns a copy with the pairs of tokens that occur at least twice.

        If two pairs fall in the same slot of the lookup table, only the commoner is kept.
        """
        keys = self._keys(Ragged(self.read_as[tokens.values], tokens.offsets))
        keys, counts = np.unique(keys[keys >= 0], return_counts=True)
        keys = keys[np.argsort(-counts, kind="stable")[: min(_MAX_PAIRS, np.sum(counts > 1))]]
        kept = np.unique(keys % _slot_count(len(keys)), return_index=True)[1]
        return dataclasses.replace(
            self, pairs=np.where(np.isin(np.arange(len(keys)), kept), keys, -1)
        )

    def __len__(self) -> int:
        return len(self.pieces) + len(self.pairs)

    def read(self, tokens: Ragged) -> sparse.csr_array:
        """Returns texts × features, where each occurrence counts 1 / √(tokens in the text)."""
        tokens = Ragged(self.read_as[tokens.values], tokens.offsets)
        keys = self._keys(tokens)
        numbers = self.slots[keys % len(self.slots)]
        found = (self.slot_keys[numbers] == keys) & (keys >= 0)
        both = np.stack([tokens.values, numbers + len(self.pieces) - 1], axis=1)
        present = np.stack([np.ones(len(found), bool), found], axis=1)
        starts = tokens.offsets + np.concatenate([[0], np.cumsum(found)])[tokens.offsets]
        shares = np.maximum(tokens.lengths, 1).astype(np.float32) ** -0.5
        arrays = shares.repeat(np.diff(starts)), both[present], starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(shares), len(self)))

    def readable(self, tokens: Ragged) -> Bool[np.ndarray, " texts"]:
        kinds = self.kinds[tokens.values]
        goes_on = _following(kinds, tokens) >= Kind.SHORT_ENDING
        telling = (kinds == Kind.TELLING) | (kinds == Kind.TELLING_ENDING)
        found = np.cumsum(telling | ((kinds == Kind.SHORT_WORD) & ~goes_on))
        return np.diff(np.concatenate([[0], found])[tokens.offsets]) > 0

    @functools.cached_property
    def slots(self) -> Int[np.ndarray, " slots"]:
        """Returns a hash table, from a key's remainder to the pair's place in `slot_keys`."""
        slots, (kept,) = (
            np.zeros(_slot_count(len(self.pairs)), np.int32),
            np.nonzero(self.pairs >= 0),
        )
        slots[self.pairs[kept] % len(slots)] = kept + 1
        return slots

    @functools.cached_property
    def slot_keys(self) -> Int[np.ndarray, " keys"]:
        return np.concatenate([[-1], self.pairs])

    @functools.cached_property
    def words(self) -> Vocabulary:
        """Returns the known words. In a script without spaces, pairs of pieces count too."""
        pairs = (divmod(key, len(self.pieces)) for key in self.pairs[self.pairs >= 0].tolist())
        joined = (self.pieces[first] + self.pieces[second] for first, second in pairs)
        spaced = (piece[1:] for piece in self.pieces if piece[1:] and piece[0] == START)
        others = (piece for piece in (*self.pieces, *joined) if is_unspaced(piece))
        return Vocabulary(list(dict.fromkeys([*spaced, *others])))

    def _keys(self, tokens: Ragged) -> Int[np.ndarray, " tokens"]:
        """Returns the key of each token paired with the next one, or -1 at a text's end."""
        following = _following(tokens.values, tokens)
        keys = tokens.values.astype(np.int64) * len(self.pieces) + following
        return np.where(following < 0, -1, keys)


class PieceTokenizer:
    """Gives the same tokens as its `library`, and is faster on ASCII text."""

    def __init__(self, features: Features) -> None:
        pieces = features.pieces
        self._words = {
            piece[1:]: number for number, piece in enumerate(pieces) if piece[0] == START
        }
        settings = tokenizer_json(pieces, drops_accents=features.originals is not None)
        self.library = tokenizers.Tokenizer.from_str(settings)

    def tokenize(self, texts: list[str]) -> Ragged:
        if len(texts) < _FEW_TEXTS:
            return subword_tokens(self.library, texts)
        # A character gives at most two tokens, so a text of this length is not cut short.
        longest, simple, others = MAX_TOKENS // 2, list(texts), []
        doubtful = ~np.fromiter(map(str.isascii, texts), bool, len(texts))
        doubtful |= np.fromiter(map(len, texts), int, len(texts)) > longest
        for row in np.flatnonzero(doubtful).tolist():
            simple[row] = plain(texts[row])
            if not simple[row].isascii() or len(simple[row]) > longest:
                # This placeholder word is later replaced by the whole text's tokens.
                simple[row] = "0"
                others.append(row)
        distinct, places, rows = tokenize_all(simple)
        numbers = np.fromiter(map(self._words.get, distinct, itertools.repeat(PADDING)), np.int32)
        (unknown,) = np.nonzero(numbers < 0)
        asked = [distinct[place] for place in unknown] + [texts[row] for row in others]
        cut = subword_tokens(self.library, asked)

        # Each word's tokens are a run in `numbers` followed by `cut`.
        count, places = len(distinct), places.copy()
        places[np.searchsorted(rows, others)] = count + np.arange(len(others))
        starts, lengths = np.arange(count + len(others)), np.ones(count + len(others), np.int64)
        of_cut = np.concatenate([unknown, starts[count:]])
        starts[of_cut], lengths[of_cut] = count + cut.offsets[:-1], cut.lengths
        starts, lengths = starts[places], lengths[places]
        ends = np.concatenate([[0], np.cumsum(lengths)])
        runs = (starts - ends[:-1]).repeat(lengths) + np.arange(ends[-1])
        offsets = ends[np.searchsorted(rows, np.arange(len(texts) + 1, dtype=rows.dtype))]
        return Ragged(np.concatenate([numbers, cut.values])[runs], offsets)


def _following(values: np.ndarray, tokens: Ragged) -> np.ndarray:
    """Returns the value of the token after each token, or -1 at a text's end."""
    following = np.roll(values, -1)
    following[tokens.offsets[1:][tokens.lengths > 0] - 1] = -1
    return following


def _slot_count(pairs: int) -> int:
    return _SLOTS_PER_PAIR * pairs + 1


def _kind(piece: str) -> Kind:
    word = piece.removeprefix(START)
    if not (word and is_wordlike(word)) or word == UNKNOWN:
        return Kind.NOTHING
    if is_unspaced(word):
        return Kind.TELLING
    # A Korean syllable is two or three letters.
    telling = len(unicodedata.normalize("NFD", word)) >= _TELLING_LETTERS
    if word == piece:
        return Kind.TELLING_ENDING if telling else Kind.SHORT_ENDING
    return Kind.TELLING if telling else Kind.SHORT_WORD
