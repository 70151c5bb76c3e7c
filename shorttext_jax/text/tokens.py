"""Splitting text in any script into tokens."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from jaxtyping import Int

from shorttext_jax.util.characters import normalize

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = r"[\p{L}\p{M}\p{N}]"
# Symbols, emoji and these few marks say something about a short text; other punctuation does not.
_TOKEN = regex.compile(
    rf"[{_LETTER}--{_UNSPACED}]+|[{_LETTER}&&{_UNSPACED}]+|[\p{{S}}?!#%&@]", regex.VERSION1
)
# The same rule where a text is ASCII, several times as fast.
_ASCII_SYMBOLS = "$+<=>^`|~?!#%&@"
_ASCII_TOKEN = re.compile(f"[a-z0-9]+|[{_ASCII_SYMBOLS}]")
_TOKEN_BYTES = bytes(
    byte if byte > 127 or _ASCII_TOKEN.match(chr(byte).lower()) else ord(" ") for byte in range(256)
).lower()
_END = "¶"  # parts texts, since no token holds it
_QUOTES_AND_DASHES = re.compile("[\u2010-\u2015\u2018-\u201f\u2026]")
_WORD = regex.compile(rf"([{_LETTER}--{_UNSPACED}]+|{_UNSPACED}\p{{M}}*|\p{{S}})", regex.VERSION1)
_UNSPACED_START = regex.compile(_UNSPACED)
_CHARACTER = regex.compile(r"\X")


def tokenize(text: str) -> list[str]:
    """Case-folded words. Scripts written without spaces give characters and their pairs."""
    if (plain := _plain(text)).isascii():
        return _ASCII_TOKEN.findall(plain.lower())
    return [token for word in _TOKEN.findall(normalize(text)) for token in _pieces(word)]


class Tokens(NamedTuple):
    """Several texts' tokens, end to end."""

    distinct: list[str]
    places: Int[np.ndarray, " tokens"]  # in `distinct`
    rows: Int[np.ndarray, " tokens"]


def tokenize_all(texts: list[str]) -> Tokens:
    """What `tokenize` gives, faster: Python meets each distinct token once."""
    plain = [text if text.isascii() else _spaced(text) for text in texts]
    joined = _END.join(["", *plain]).encode()
    spaced = joined.translate(_TOKEN_BYTES).replace(_END.encode(), b"\n")
    for symbol in _ASCII_SYMBOLS.encode():
        if symbol in spaced:
            spaced = spaced.replace(b"%c" % symbol, b" %c " % symbol)
    codes = np.frombuffer(spaced, np.uint8)
    blank = codes <= ord(" ")
    before_tokens = np.flatnonzero(blank[:-1] & ~blank[1:])
    before_texts = np.flatnonzero(codes == ord("\n"))
    counts = np.diff(np.searchsorted(before_tokens, before_texts), append=len(before_tokens))
    rows = np.arange(len(texts), dtype=np.int32).repeat(counts)
    pieces = pc.ascii_split_whitespace(pa.array([spaced.strip()], pa.large_string())).flatten()
    tokens = pieces[: len(rows)].dictionary_encode()  # even an empty string splits into one piece
    return Tokens(tokens.dictionary.to_pylist(), tokens.indices.to_numpy(), rows)


def word_pieces(text: str) -> list[str]:
    """The text as it is written, cut so that every second piece is a word."""
    return _WORD.split(text)


def _plain(text: str) -> str:
    """Without the typographer's marks, which alone keep many texts from being ASCII."""
    return text if text.isascii() else _QUOTES_AND_DASHES.sub(" ", text)


def _spaced(text: str) -> str:
    return plain if (plain := _plain(text)).isascii() else " ".join(tokenize(text))


def _pieces(word: str) -> list[str]:
    if not _UNSPACED_START.match(word):
        return [word]
    characters = _CHARACTER.findall(word)
    pieces = characters[:1]
    for before, character in itertools.pairwise(characters):
        pieces += [before + character, character]
    return pieces
