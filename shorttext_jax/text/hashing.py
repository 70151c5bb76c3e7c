"""Hashing strings as scikit-learn does, without importing it. Saved models hold these hashes."""

import array
from collections.abc import Iterable

import mmh3
import numpy as np
from scipy import sparse


def string_hash(string: str) -> int:
    """Returns the string's MurmurHash3, as a number below 2³²."""
    return mmh3.mmh3_32_uintdigest(string.encode(errors="replace"))


def hashed_column(string: str, columns: int) -> int:
    """Returns the column in which scikit-learn's `FeatureHasher` counts the string."""
    return abs(mmh3.mmh3_32_sintdigest(string.encode(errors="replace"))) % columns


def hashed_counts(rows: Iterable[list[str]], columns: int) -> sparse.csr_array:
    """Returns rows × columns, with each of a row's strings counted in its `hashed_column`."""
    hashes, starts = array.array("q"), [0]
    for row in rows:
        hashes.extend([mmh3.mmh3_32_sintdigest(string.encode(errors="replace")) for string in row])
        starts.append(len(hashes))
    found = (np.abs(hashes) % columns).astype(np.int32)
    entries = np.ones(len(found), np.float32), found, np.array(starts, np.int32)
    counts = sparse.csr_array(entries, (len(starts) - 1, columns))
    counts.sum_duplicates()
    return counts
