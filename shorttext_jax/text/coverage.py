"""Tests whether a text has anything that a model knows: a word, or enough of a word's spelling."""

import functools
import unicodedata
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
import regex
from jaxtyping import Bool

from shorttext_jax.text.tokens import tokenize

Test = Callable[[str], bool]

_MAX_CHARACTERS = 2000
_WORDLIKE = regex.compile(r"[\p{L}\p{N}\p{So}]")  # emoji too, but no punctuation
_CODE = regex.compile(r"\p{L}\p{N}|\p{N}\p{L}")
# MiniLM's pieces are this long for 96% of the words of paper titles, and 1% of random strings.
_LETTERS_PER_PIECE = 2.5


def is_wordlike(token: str) -> bool:
    return token.isalnum() or _WORDLIKE.search(token) is not None


def readable(texts: list[str], words: Container[str], *tests: Test) -> Bool[np.ndarray, " texts"]:
    """Returns whether each text has one of `words`, or a word that passes one of `tests`."""

    @functools.cache
    def reads(token: str) -> bool:
        return is_wordlike(token) and (token in words or any(test(token) for test in tests))

    # The first word usually settles it, which saves tokenising the text.
    found = (
        ((first := text.partition(" ")[0].lower()) in words and first.isalnum())
        or any(map(reads, tokenize(text[:_MAX_CHARACTERS])))
        for text in texts
    )
    return np.fromiter(found, bool, len(texts))


def by_spelling(knows: Test) -> Test:
    """Returns a test for a model that `knows` character n-grams. A space marks a word's ends.

    A word needs a known n-gram of four characters, since almost any string has a known one of
    three. For a code that mixes letters and digits, three are enough.
    """

    def test(word: str) -> bool:
        triples = list(map(knows, ngrams(word, 3)))
        if _CODE.search(word):
            return any(triples)
        # Requiring both of its triples stops a hash collision from passing as a known n-gram.
        return any(
            triples[start] and triples[start + 1] and knows(ngram)
            for start, ngram in enumerate(ngrams(word, 4))
        )

    return test


def by_spelling_of(words: Iterable[str]) -> Test:
    """Returns a test for a model that has learnt from the characters of these words."""
    known = functools.cache(lambda: {n for w in words for size in (3, 4) for n in ngrams(w, size)})
    return by_spelling(lambda ngram: ngram in known())


def by_pieces(tokenizer: Any) -> Test:
    """Returns a test for a pretrained model, which fails a word that is cut into tiny pieces."""

    def test(word: str) -> bool:
        # The word follows a space, as it would in a text. Some tokenizers make the space a piece.
        pieces = tokenizer.encode(f" {word}", add_special_tokens=False).tokens
        pieces = [piece for piece in pieces if piece.strip(" ▁Ġ")]
        if not pieces or {"[UNK]", "<unk>"} & set(pieces):
            return False
        # A Korean syllable is two or three letters.
        letters = len(unicodedata.normalize("NFD", word))
        return len(pieces) == 1 or letters >= _LETTERS_PER_PIECE * len(pieces)

    return test


def ngrams(word: str, size: int) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + size] for start in range(len(padded) - size + 1)]
