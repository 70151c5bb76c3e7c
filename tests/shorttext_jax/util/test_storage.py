import dataclasses
import zipfile

import numpy as np
import pytest
from scipy import sparse

from shorttext_jax.util.storage import UNSAVED, Tree, from_parts, read_parts, to_parts, write_parts


@dataclasses.dataclass
class Inner:
    words: list[str]
    matrix: sparse.csr_array


@dataclasses.dataclass
class Outer:
    config: str = dataclasses.field(metadata=UNSAVED)
    inner: Inner
    absent: Inner | None
    nested: Tree
    flat: dict[str, np.ndarray]
    count: int
    vector: np.ndarray | None


def test_a_dataclass_comes_back_from_a_file(tmp_path):
    inner = Inner(["é", ""], sparse.csr_array([[0, 2.0], [0, 0]]))
    value = Outer("secret", inner, None, {"a": {"b": np.ones(1)}}, {"a/b": np.ones(1)}, 3, None)
    write_parts(to_parts(value), tmp_path / "parts.npz")
    found = from_parts(Outer, read_parts(tmp_path / "parts.npz"), config="given")
    assert (found.inner.words, found.inner.matrix.toarray().tolist()) == (
        ["é", ""],
        [[0, 2], [0, 0]],
    )
    assert found == dataclasses.replace(value, config="given", inner=found.inner)
    assert type(found.count) is int
    assert b"secret" not in (tmp_path / "parts.npz").read_bytes()


@pytest.mark.parametrize("verified", [False, True])
def test_arrays_of_any_layout_come_back_and_can_be_changed(verified, tmp_path):
    table = np.arange(60_000.0).reshape(200, 300)
    parts = {"é/rows": table, "columns": table.T, "empty": table[:0], "number": np.array(7)}
    write_parts(parts | {"words": ["a"]}, tmp_path / "parts.npz")
    found = read_parts(tmp_path / "parts.npz", verified=verified)
    np.testing.assert_equal(found, parts | {"words": ["a"]})
    assert all(found[name].flags.writeable and found[name].flags.aligned for name in parts)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about the damaged headers
def test_damage_to_any_byte_of_an_array_is_found(tmp_path):
    write_parts({"table": np.ones((90, 90))}, path := tmp_path / "parts.npz")
    whole = path.read_bytes()
    start = whole.index(b"\x93NUMPY")
    for place in [*range(start, start + 130), start + 60_000]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 8]) + whole[place + 1 :])
        with pytest.raises(zipfile.BadZipFile):
            read_parts(path)
