"""Turning a text's nearest entries into evidence for their classes."""

import numpy as np
from scipy import sparse

from shorttext_jax.util.sparse_rows import row_numbers, row_shares, scaled_rows, with_values

NEAREST_ENTRIES, NEAREST_CLASSES = 64, 32


def votes(
    kind: str, cosines: sparse.csr_array, labels: sparse.csr_array, sharpness: float
) -> dict[str, sparse.csr_array]:
    """Returns rows × classes for two signals, from `cosines` as rows × entries.

    `nearest` is the cosine of the class's nearest entry. `vote` is the root of the class's share of
    the entries, each of which weighs exp(sharpness · cosine).
    """
    shares = row_shares(with_values(cosines, np.exp(sharpness * cosines.data))) @ labels
    pairs = scaled_rows(labels[cosines.indices].sign(), cosines.data)
    keys = row_numbers(cosines)[row_numbers(pairs)].astype(int) * labels.shape[1] + pairs.indices
    keys, groups = np.unique(keys, return_inverse=True)
    highest = np.zeros(len(keys), np.float32)
    np.maximum.at(highest, groups, pairs.data)
    nearest = sparse.csr_array((highest, np.divmod(keys, labels.shape[1])), shares.shape)
    return {f"{kind}_nearest": nearest, f"{kind}_vote": shares.sqrt()}
