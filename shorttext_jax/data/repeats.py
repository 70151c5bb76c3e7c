"""Recognising texts that are equal but for case and spacing, without keeping the texts."""

import hashlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, UInt64

from shorttext_jax.util.characters import normalize

Keys = UInt64[np.ndarray, " _keys"]


def text_keys(texts: Sequence[str]) -> Keys:
    """Returns a hash of each text that ignores case and spacing, or 0 for an empty text.

    Saved models hold these hashes, so the way to compute them must never change.
    """
    plain = (text.lower() if text.isascii() else normalize(text) for text in texts)
    return _hashes(["".join(text.split()) for text in plain], b"text")


def exact_keys(texts: Sequence[str]) -> Keys:
    """Returns a hash of each text just as it is written."""
    return _hashes(texts, b"exact")


def id_keys(ids: Sequence[str]) -> Keys:
    """Returns a hash of each id, which differs from the hash of an equal text."""
    return _hashes(ids, b"id")


def among(keys: Keys, others: Keys) -> Bool[np.ndarray, " rows"]:
    """Returns whether each key is one of the `others`. An empty text's key never is."""
    return np.isin(keys, others) & (keys != 0)


def text_groups(keys: Keys) -> Int[np.ndarray, " rows"]:
    """Numbers the distinct texts in order of first appearance. Each empty text is distinct."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return np.unique(np.where(keys, first[group], np.arange(len(keys))), return_inverse=True)[1]


def _hashes(values: Sequence[str], kind: bytes) -> Keys:
    digests = (
        hashlib.blake2b(value.encode(errors="replace"), digest_size=8, person=kind).digest()
        if value
        else bytes(8)
        for value in values
    )
    return np.frombuffer(b"".join(digests), "<u8")
