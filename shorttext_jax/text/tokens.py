"""Splitting text in any script into tokens."""

import itertools
import re
import unicodedata

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = r"[\p{L}\p{M}\p{N}]"
# Symbols, emoji and these few marks say something about a short text; other punctuation does not.
_TOKEN = regex.compile(
    rf"[{_LETTER}--{_UNSPACED}]+|[{_LETTER}&&{_UNSPACED}]+|[\p{{S}}?!#%&@]", regex.VERSION1
)
# The same rule where a text is ASCII, several times as fast.
_ASCII_TOKEN = re.compile(r"[a-z0-9]+|[$+<=>^`|~?!#%&@]")
_WORD = regex.compile(rf"([{_LETTER}--{_UNSPACED}]+|{_UNSPACED}\p{{M}}*|\p{{S}})", regex.VERSION1)
_UNSPACED_START = regex.compile(_UNSPACED)
_CHARACTER = regex.compile(r"\X")


def normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def tokenize(text: str) -> list[str]:
    """Case-folded words. Scripts written without spaces give characters and their pairs."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return [token for word in _TOKEN.findall(normalize(text)) for token in _pieces(word)]


def word_pieces(text: str) -> list[str]:
    """The text as it is written, cut so that every second piece is a word."""
    return _WORD.split(text)


def _pieces(word: str) -> list[str]:
    if not _UNSPACED_START.match(word):
        return [word]
    characters = _CHARACTER.findall(word)
    pieces = characters[:1]
    for before, character in itertools.pairwise(characters):
        pieces += [before + character, character]
    return pieces
