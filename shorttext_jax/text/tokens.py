"""Splitting text in any script into tokens."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from jaxtyping import Int

from shorttext_jax.util.characters import INVISIBLE, normalize_visible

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
_END = "¶"  # Separates texts that are joined. No token holds it.
_QUOTES_AND_DASHES = re.compile("[\u2010-\u2015\u2018-\u201f\u2026]")
_SPACED_RUN = rf"[{_LETTER}--{_UNSPACED}]+"
_WORD = regex.compile(
    rf"({_SPACED_RUN}(?:{INVISIBLE}+{_SPACED_RUN})*"
    rf"|(?:[{_LETTER}&&{_UNSPACED}]\p{{M}}*)+|\p{{S}})",
    regex.VERSION1,
)
_UNSPACED_START = regex.compile(_UNSPACED)
_CHARACTER = regex.compile(r"\X")


def tokenize(text: str) -> list[str]:
    """Returns case-folded words. A script without spaces gives characters and pairs of them."""
    if (simple := plain(text)).isascii():
        return _ASCII_TOKEN.findall(simple.lower())
    return [token for word in _TOKEN.findall(normalize_visible(text)) for token in _pieces(word)]


class Tokens(NamedTuple):
    """Holds several texts' tokens, end to end."""

    distinct: list[str]
    places: Int[np.ndarray, " tokens"]  # each token's place in `distinct`
    rows: Int[np.ndarray, " tokens"]


def tokenize_all(texts: list[str]) -> Tokens:
    """Returns the tokens of `tokenize` for many texts, faster than calling it on each."""
    simple = texts if all(map(str.isascii, texts)) else list(map(_spaced, texts))
    joined = _END.join(["", *simple]).encode()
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


def word_pieces(text: str, ranks: Mapping[str, int]) -> list[str]:
    """Cuts the text, as it is written, into pieces of which every second one is a word.

    A script without spaces is cut by the `ranks` of known tokens, commonest first.
    """
    pieces = _WORD.split(text)
    found = pieces[:1]
    for word, gap in zip(pieces[1::2], pieces[2::2], strict=True):
        first, *others = _segments(word, ranks) if _UNSPACED_START.match(word) else [word]
        found += [first, *(piece for other in others for piece in ("", other)), gap]
    return found


def _segments(run: str, ranks: Mapping[str, int]) -> list[str]:
    """Cuts between two characters whose pair is unknown, or rarer than the pairs beside it."""
    characters = _CHARACTER.findall(run)
    pairs = [
        ranks.get(normalize_visible(a + b), math.inf) for a, b in itertools.pairwise(characters)
    ]
    around = [math.inf, *pairs, math.inf]
    segments = characters[:1]
    for place, character in enumerate(characters[1:]):
        if pairs[place] >= max(around[place], around[place + 2]):
            segments.append("")
        segments[-1] += character
    return segments


def plain(text: str) -> str:
    """Replaces curly quotes, dashes and ellipses by spaces, which makes many texts ASCII."""
    return text if text.isascii() else _QUOTES_AND_DASHES.sub(" ", text)


def _spaced(text: str) -> str:
    return simple if (simple := plain(text)).isascii() else " ".join(tokenize(text))


def _pieces(word: str) -> list[str]:
    if not _UNSPACED_START.match(word):
        return [word]
    characters = _CHARACTER.findall(word)
    pieces = characters[:1]
    for before, character in itertools.pairwise(characters):
        pieces += [before + character, character]
    return pieces
