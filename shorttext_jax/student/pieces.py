"""Choosing the tokens of a student with no transformer: words, and pieces for unknown ones."""

import collections
import functools
import itertools
import string
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.encoders.subwords import START, Subwords, valid_text
from shorttext_jax.student.tokenizer_file import UNKNOWN, UNSPACED, WORD, lower_case
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.rare_words import LEAST_ROWS, in_enough_rows
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.characters import without_accents
from shorttext_jax.util.errors import no_words

# At a width of 64, these keep the saved table under 30 MB.
_MAX_WORDS, _MAX_AFFIXES, _MAX_PRETRAINED = 100_000, 50_000, 50_000
_LONGEST_PIECE = 40
_MAX_RESPELLINGS = 8  # of one word
_ASCII_LETTERS = string.ascii_lowercase + string.digits
_FIND_WORDS, _CHARACTERS = regex.compile(WORD).findall, regex.compile(r"\X").findall
is_unspaced = regex.compile(UNSPACED).match


class Pieces(NamedTuple):
    """Holds a tokenizer's vocabulary. Its last pieces are known words with accents left out."""

    texts: list[str]
    originals: Int[np.ndarray, " respellings"]  # the known word that each of those stands for


def fit_pieces(texts: list[str], rows: list[str], pretrained: Subwords | None) -> Pieces:
    """Chooses the words of `texts`, commonest first, then an encoder's pieces, affixes and letters.

    Anyone can read the pieces in a saved model, so a piece is kept only if the encoder has it or
    enough of the user's `rows` do. `texts` cannot decide that, since they include made-up texts
    that repeat the rows.
    """
    normalize = lower_case()

    @functools.cache
    def words_of(run: str) -> list[str]:
        words = _FIND_WORDS(normalize(run))
        return [piece for word in words for piece in _whole_pieces(word)]

    def row_words(row: str) -> list[str]:
        return [word for run in valid_text(row).split() for word in words_of(run)]

    counts = collections.Counter(word for text in texts for word in row_words(text))
    if not counts:
        raise no_words()
    alphabet = sorted(set("".join(counts)))
    borrowed = usable_pieces(map(normalize, pretrained.pieces), alphabet) if pretrained else []
    allowed = {*_storable(list(map(row_words, rows))), *borrowed, *_ASCII_LETTERS}

    seen = [word for word, _ in counts.most_common() if len(word) <= _LONGEST_PIECE]
    words = [word for word in seen if word in allowed][:_MAX_WORDS]
    shared = collections.Counter(affix for word in seen for affix in _parts(word))
    affixes = [affix for affix, count in shared.most_common() if count > 1 and affix in allowed]
    letters = [letter for letter in alphabet if letter in allowed]
    respellings = _respellings(words)
    pieces = dict.fromkeys([UNKNOWN, START, *words, *borrowed, *affixes[:_MAX_AFFIXES], *letters])
    kept = [piece for piece in pieces if piece not in respellings]
    number = {piece: place for place, piece in enumerate(kept)}
    originals = np.array([number[word] for word in respellings.values()], np.int32)
    return Pieces([*kept, *respellings], originals)


def counted_rows(data: Dataset) -> list[str]:
    """Returns the `rows` for `fit_pieces`, with class names repeated to make them common."""
    return corpus(data, with_context=True) + LEAST_ROWS * data.classes


def _whole_pieces(word: str) -> list[str]:
    return _CHARACTERS(word) if is_unspaced(word) else [START + word]


def _storable(rows: list[list[str]]) -> set[str]:
    """Returns the words, affixes and letters that enough rows have, given each row's words."""
    common = in_enough_rows(rows)
    rare = set(itertools.chain.from_iterable(rows)) - common
    parts_of = functools.cache(_parts)
    affixes = in_enough_rows((part for word in row for part in parts_of(word)) for row in rows)
    # An affix may itself be a rare word, as "smith" is the start of "smithy".
    affixes = {affix for affix in affixes if affix not in rare and START + affix not in rare}
    return common | affixes | in_enough_rows(map("".join, rows))


def _respellings(words: list[str]) -> dict[str, str]:
    """Maps each unknown way of leaving out a word's accents to the commonest such word."""
    known, found = set(words), dict[str, str]()
    for word in itertools.filterfalse(lambda word: without_accents(word) == word, words):
        choices = [dict.fromkeys([without_accents(letter), letter]) for letter in word]
        for letters in itertools.islice(itertools.product(*choices), _MAX_RESPELLINGS):
            if (spelt := "".join(letters)) not in known and spelt.strip(START):
                found.setdefault(spelt, word)
    return found


def spelling(pieces: list[str]) -> sparse.csr_array:
    """Returns pieces × pieces, linking each piece to its parts, so similar words share them."""
    number = {piece: place for place, piece in enumerate(pieces)}
    rows = (
        {number[part] for part in (piece, *_parts(piece)) if part in number} for piece in pieces
    )
    return Ragged.of(map(sorted, rows)).counts(len(pieces))


def _parts(piece: str) -> list[str]:
    """Returns a word's prefixes and suffix or, in a script without spaces, its characters."""
    if is_unspaced(piece):
        return _CHARACTERS(piece)
    parts = (piece[:5], piece[:7], piece[-4:]) if piece.startswith(START) else ()
    return [part for part in dict.fromkeys(parts) if part != piece]


def usable_pieces(pieces: Iterable[str], alphabet: list[str]) -> list[str]:
    """Returns the pieces that use only the texts' scripts and, in Latin, only their accents."""

    def script(character: str) -> str:
        return unicodedata.name(character, "").partition(" ")[0]

    scripts, found = set(map(script, alphabet)), []
    letters = {*alphabet, *filter(str.isalnum, map(chr, range(128)))}
    scripts.discard("LATIN")
    for piece in pieces:
        word = piece.removeprefix(START)
        if _FIND_WORDS(word) == [word] and all(c in letters or script(c) in scripts for c in word):
            found.append(word if is_unspaced(word) else piece)
    return list(dict.fromkeys(found))[:_MAX_PRETRAINED]
