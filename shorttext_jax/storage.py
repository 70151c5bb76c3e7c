"""Named arrays and string lists in one checksummed file, with no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.files import replacing

Parts = dict[str, Any]
"""Names to arrays or lists of strings. Slashes in the names group them."""

DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""What `read_parts` raises on a file that is missing, cut or altered."""


def write_parts(parts: Parts, path: Path) -> None:
    """Writes a zip of `NAME.npy` and `NAME.json` members, which `numpy.load` opens."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, value in parts.items():
            suffix = "json" if isinstance(value, list) else "npy"
            with archive.open(f"{name}.{suffix}", "w", force_zip64=True) as member:
                if isinstance(value, list):
                    member.write(json.dumps(value).encode())
                else:
                    np.save(member, np.asarray(value), allow_pickle=False)


def read_parts(path: Path) -> Parts:
    parts: Parts = {}
    with zipfile.ZipFile(path) as archive:
        # Checked first, so that a damaged header is never parsed.
        if (damaged := archive.testzip()) is not None:
            raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
        for filename in archive.namelist():
            name, _, suffix = filename.rpartition(".")
            with archive.open(filename) as member:
                is_list = suffix == "json"
                parts[name] = json.load(member) if is_list else np.lib.format.read_array(member)
    return parts


def group(name: str, parts: Parts) -> Parts:
    return {f"{name}/{key}": value for key, value in parts.items()}


def ungroup(name: str, parts: Parts) -> Parts:
    prefix = f"{name}/"
    return {key[len(prefix) :]: value for key, value in parts.items() if key.startswith(prefix)}


def matrix_parts(matrix: sparse.csr_array) -> Parts:
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    return arrays | {"shape": np.array(matrix.shape)}


def matrix_from_parts(parts: Parts) -> sparse.csr_array:
    arrays = (parts["data"], parts["indices"], parts["indptr"])
    return sparse.csr_array(arrays, shape=tuple(parts["shape"]))
