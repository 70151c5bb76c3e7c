"""The product of two sparse matrices, where most of its entries are not zero."""

import numpy as np
from jaxtyping import Float
from scipy import sparse

_DENSE_SHARE = 1 / 16  # a fuller row is quicker to add up as a dense one


def dense_product(
    left: sparse.csr_array, right: sparse.csr_array
) -> Float[np.ndarray, "rows columns"]:
    """Returns `(left @ right).toarray()`. A row's result does not depend on the other rows."""
    used, columns = np.unique(left.indices, return_inverse=True)
    left = sparse.csr_array((left.data, columns, left.indptr), (left.shape[0], len(used)))
    full = right.indptr[used + 1] - right.indptr[used] > _DENSE_SHARE * right.shape[1]
    product = left[:, full] @ right[used[full]].toarray()
    return product + (left[:, ~full] @ right[used[~full]]).toarray()
