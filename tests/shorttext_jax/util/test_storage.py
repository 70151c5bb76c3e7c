import dataclasses

import numpy as np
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
