"""Putting back the accents of words that a model knows only by their hashes."""

import collections
import re
from collections.abc import Iterable

from shorttext_jax.text.hashing import string_hash
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.util.characters import ACCENT, join_accents, split_accents, without_accents

_NOT_ACCENT = re.compile(f"(?!{ACCENT}).")


def accent_patterns(texts: Iterable[str]) -> list[str]:
    """Returns where the texts' words have accents, commonest word first, but not their letters.

    An entry is the hash of a word without its accents, a space, and the word with "_" for each
    letter: "thé" gives the hash of "the", and then "___´".
    """
    counts = collections.Counter(
        word for text in texts if not text.isascii() for word in tokenize(text)
    )
    return [
        f"{string_hash(bare)} {_NOT_ACCENT.sub('_', split_accents(word))}"
        for word, _ in counts.most_common()
        if (bare := without_accents(word)) != word
    ]


def patterns_by_hash(entries: list[str]) -> dict[int, str]:
    """Returns the commonest pattern for each hash among the entries of `accent_patterns`."""
    return {int(key): pattern for key, pattern in map(str.split, reversed(entries))}


def with_accents(bare: str, pattern: str) -> str:
    """Returns the word with the pattern's accents, or as it is if their lengths differ."""
    letters = split_accents(bare)
    if len(letters) != pattern.count("_"):
        return bare
    return join_accents(pattern.replace("_", "{}").format(*letters))
