"""Recognising texts that are equal but for case and spacing, without keeping the texts."""

import hashlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, UInt64

from shorttext_jax.util.characters import normalize

Keys = UInt64[np.ndarray, " _keys"]


def text_keys(texts: Sequence[str]) -> Keys:
    """A hash of each text, or 0 for an empty one. Saved models hold these, so they never change."""
    plain = (text.lower() if text.isascii() else normalize(text) for text in texts)
    return _hashes(["".join(text.split()) for text in plain], b"text")


def exact_keys(texts: Sequence[str]) -> Keys:
    """A hash of each text just as it is written."""
    return _hashes(texts, b"exact")


def id_keys(ids: Sequence[str]) -> Keys:
    return _hashes(ids, b"id")


def among(keys: Keys, others: Keys) -> Bool[np.ndarray, " rows"]:
    return np.isin(keys, others) & (keys != 0)


def text_groups(keys: Keys) -> Int[np.ndarray, " rows"]:
    """A number for each distinct text, in order of first appearance. Empty texts all differ."""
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
