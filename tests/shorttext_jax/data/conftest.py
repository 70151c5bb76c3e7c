import dataclasses
import gzip
from pathlib import Path

import pytest
from scipy import sparse

from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes exactly as given, gzipped if the name says so, and returns the path."""

    def write(name, content):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def load(save):
    """Loads `content` for training, as a file of that name."""

    def read(content, name="rows.csv", **options):
        return load_dataset(save(name, content), DataOptions(**options))

    return read


@pytest.fixture(scope="session")
def plain():
    """Turns a dataclass that holds arrays into something that `==` compares."""

    def convert(value):
        if dataclasses.is_dataclass(value):
            return {name: convert(field) for name, field in vars(value).items()}
        if sparse.issparse(value):
            return value.toarray().tolist()
        return value.tolist() if hasattr(value, "tolist") else value

    return convert


@pytest.fixture(scope="session")
def label_names():
    def names(dataset):
        every = dataset.classes + dataset.unseen_classes
        return [sorted(every[index] for index in row) for row in dataset.labels.tolil().rows]

    return names


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[4] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder
