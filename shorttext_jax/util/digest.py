"""A hash of arrays and plain values, the same in every process and release."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


def digest(*values: Any) -> str:
    found = hashlib.sha256()
    for value in values:
        if sparse.issparse(value):
            for array in (
                value.indptr.astype(np.int64),
                value.indices.astype(np.int32),
                value.data,
            ):
                found.update(array.data)
        elif isinstance(value, np.ndarray):
            found.update(np.ascontiguousarray(value).data)
        else:
            found.update(json.dumps(value).encode())
    return found.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
