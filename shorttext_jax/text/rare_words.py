"""Keeping rare words, such as a surname or a card number, out of a saved model.

A model stores a hash in the place of each rare word. It still recognises the word in a new text,
so its predictions do not change, but nobody can read the word from its files.
"""

import collections
import itertools
from collections.abc import Container, Iterable

from shorttext_jax.text.hashing import string_hash
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.util.characters import without_accents

LEAST_ROWS = 3
"""A word is rare unless at least this many rows have it."""

# A letter, so that a hidden word is one token, and a text made up from a vocabulary can be read.
_MARK = "ǂ"
_KEY_LENGTH = 9


def in_enough_rows(rows: Iterable[Iterable[str]]) -> set[str]:
    """Returns the strings that are not rare, given each row's strings."""
    counts = collections.Counter(itertools.chain.from_iterable(map(set, rows)))
    return {string for string, count in counts.items() if count >= LEAST_ROWS}


def common_words(rows: Iterable[str]) -> set[str]:
    """Returns the words that are not rare, given each row's text and context as one string."""
    return in_enough_rows(map(tokenize, rows))


def hide_rare(words: Iterable[str], common: Container[str]) -> list[str]:
    """Returns the words in order, with a hash in the place of each that is not `common`."""
    return [word if word in common or is_hidden(word) else _hidden(word) for word in words]


def is_hidden(word: str) -> bool:
    return word.startswith(_MARK) and len(word) in (_KEY_LENGTH, 2 * _KEY_LENGTH)


def hash_key(word: str) -> str:
    return f"{_MARK}{string_hash(word):08x}"


def lookup_keys(word: str) -> tuple[str, str]:
    """Returns the keys that find a stored word: as it is spelt, and without its accents."""
    if is_hidden(word):
        return word[:_KEY_LENGTH], word[-_KEY_LENGTH:]
    return word, without_accents(word)


def _hidden(word: str) -> str:
    """Returns the word's key and, if it has accents, the key of the word without them."""
    return "".join(map(hash_key, dict.fromkeys([word, without_accents(word)])))
