"""Comparing texts whatever their case, and however their characters are stored."""

import unicodedata


def normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
