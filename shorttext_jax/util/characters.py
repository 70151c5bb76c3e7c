"""Comparing texts whatever their case, and however their characters are stored or styled."""

import collections
import functools
import re
import unicodedata

INVISIBLE = "[\u00ad\u200b\u2060\ufeff]"
"""Matches the soft hyphen and the zero-width characters that can hide inside a word."""

ACCENT = "[\u0300-\u036f\u05b0-\u05bc\u064b-\u0652]"
"""Matches a combining accent, or a Hebrew or Arabic vowel point, which writers often leave out."""

# Unicode gives these letters no decomposition, so they get one with a combining stroke.
_STROKED = {"ł": "l\u0337", "đ": "d\u0337", "ø": "o\u0337"}
# The first and last of the full-width, mathematical, letter-like, circled, squared and joined.
_STYLED_RANGES = ("０", "ｚ"), ("𝐀", "𝟿"), ("ℂ", "ⅉ"), ("Ⓐ", "ⓩ"), ("🄰", "🅉"), ("ﬀ", "ﬆ")
_WIDE_LETTER = "[０-９Ａ-Ｚａ-ｚ]"
_INVISIBLE, _ACCENT = re.compile(INVISIBLE), re.compile(ACCENT)


def normalize(text: str) -> str:
    """Returns the text without case or styling. Saved models hold hashes of the result."""
    return unicodedata.normalize("NFKC", text).casefold()


def normalize_visible(text: str) -> str:
    """Returns `normalize` of the text without its invisible characters."""
    return normalize(text if text.isascii() else _INVISIBLE.sub("", text))


def split_accents(word: str) -> str:
    """Returns a lower-case word with each accent as a character of its own, after its letter."""
    word = unicodedata.normalize("NFD", word)
    for letter, parts in _STROKED.items():
        word = word.replace(letter, parts)
    return word


def join_accents(word: str) -> str:
    """Undoes `split_accents`."""
    for letter, parts in _STROKED.items():
        word = word.replace(parts, letter)
    return unicodedata.normalize("NFC", word)


def without_accents(word: str) -> str:
    """Returns a lower-case word as it is typed on a keyboard that has no accents."""
    return word if word.isascii() else join_accents(_ACCENT.sub("", split_accents(word)))


def plain_letters(text: str) -> str:
    """Returns the text with ordinary letters in the place of styled ones, for an encoder.

    NFKC would also rewrite characters that an encoder knows, such as "…" and a Chinese comma.
    """
    if text.isascii() or not _any_styled().search(text):
        return text
    for pattern, replacement in plain_letter_rules():
        text = re.sub(pattern, replacement.replace("\\", r"\\"), text)
    return text


@functools.cache
def plain_letter_rules() -> list[tuple[str, str]]:
    """Returns the patterns that `plain_letters` replaces in turn, each with its replacement."""
    rules = [(INVISIBLE, "")]
    # Full-width punctuation is ordinary in Chinese, so it changes only near a full-width letter.
    for mark in ("\u3000", *map(chr, range(ord("！"), ord("～") + 1))):
        if not mark.isalnum():
            after_letter = [f"{mark}(?<={_WIDE_LETTER}.{{{gap}}})" for gap in (1, 2, 3)]
            pattern = "|".join([*after_letter, f"{mark}(?=.{{0,2}}{_WIDE_LETTER})"])
            rules.append((pattern, unicodedata.normalize("NFKC", mark)))
    return rules + [(f"[{styled}]", plain) for plain, styled in _styled_letters().items()]


@functools.cache
def _styled_letters() -> dict[str, str]:
    """Maps each ASCII letter, digit or ligature's letters to all of its styled forms."""
    forms = collections.defaultdict[str, str](str)
    for first, last in _STYLED_RANGES:
        for styled in map(chr, range(ord(first), ord(last) + 1)):
            plain = unicodedata.normalize("NFKC", styled)
            # This leaves out signs such as ™, which stand for several letters.
            if plain.isascii() and plain.isalnum() and (len(plain) == 1 or styled.isalpha()):
                forms[plain] += styled
    return forms


@functools.cache
def _any_styled() -> re.Pattern[str]:
    return re.compile(f"{INVISIBLE}|[{''.join(_styled_letters().values())}]")
