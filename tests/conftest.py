"""Small seeded data, and ways to run the launchers."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shorttext_jax.estimator import estimator_class
from tests.tiny_bert import TOPICS, write_model, write_topical_model

ROOT = Path(__file__).parents[1]

# Compiling is most of these tests' time. Set before JAX is imported, and inherited by subprocesses.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _compiled = tempfile.TemporaryDirectory(prefix="shorttext-jax-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _compiled.name
os.environ.update(
    JAX_COMPILATION_CACHE_MAX_SIZE=str(1 << 32),  # with a limit, JAX locks the cache
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.2",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",
    JAX_DEFAULT_MATMUL_PRECISION="highest",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",  # several processes share a GPU
    # Many tests compare two runs exactly, and a GPU would otherwise sum in any order.
    XLA_FLAGS=f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true",
)

SMALL = {
    "pacs": {"embedding_size": 12, "hidden_size": 8, "learning_rate": 0.02, "dropout": 0.1}
    | {"dense_size": 8, "batch_size": 15, "epochs": 4},
    "gr_gcn": {"embedding_size": 12, "hidden_size": 8, "epochs": 30, "label_threshold": -1.0},
    "pacs_plus": {"embedding_size": 12, "hidden_size": 8, "epochs": 2, "encoder": "none"}
    | {"learning_rate": 0.02, "batch_size": 16},
    "gr_gcn_plus": {"embedding_size": 12, "hidden_size": 8, "epochs": 2, "encoder": "none"},
    "student": {"embedding_size": 12, "hidden_size": 8, "epochs": 2},
}

# The files that train many models or start processes, which `make check` leaves out.
SLOW = {"docs", "embedding", "encoder", "estimators", "every_baseline", "explanation", "families"}
SLOW |= {"fine_tuning", "formulas", "honest_scores", "packaging", "processes", "saved_runs"}
SLOW |= {"scikit_learn", "scripts", "stack", "study", "training"}
SLOW |= {"columns", "review", "tree", "export", "server", "ray"}
SLOW |= {"ask", "discover", "changing_classes", "named_classes", "label_page", "label_server"}
SLOW |= {"forks", "open_files", "long_lists", "page", "new_models"}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def small():
    """Each model's settings for a run of seconds."""
    return SMALL


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="session")
def topical(tmp_path_factory):
    """An encoder that tells the topics apart."""
    return str(write_topical_model(tmp_path_factory.mktemp("topical")))


@pytest.fixture(params=SMALL)
def name(request):
    """Runs a test once for each model."""
    return request.param


@pytest.fixture
def fit(rows, edges):
    """Fits a model in Python, with its graph or its contexts."""

    def run(name, table=rows, labels=None, settings=None, **more):
        side = {"context": table.context} | ({"edges": edges} if "gcn" in name else {})
        model = estimator_class(name)(**SMALL[name] | (settings or {}))
        labels = table.label if labels is None else labels
        return model.fit(table, labels, **{"split": table.split} | side | more)

    return run


@pytest.fixture(scope="session")
def rows():
    """Three topics with words of their own, and a fixed split. Copy it before changing it."""
    rng = np.random.default_rng(0)

    def words(label, count):
        return " ".join([*rng.choice(TOPICS[label].split(), count), rng.choice(["new", "the"])])

    labels = [sorted(TOPICS)[row % 3] for row in range(150)]
    return pd.DataFrame(
        {
            "id": [f"{row:03}" for row in range(150)],
            "text": [words(label, rng.integers(2, 6)) for label in labels],
            "label": labels,
            "context": [words(label, 9) if row % 7 else "" for row, label in enumerate(labels)],
            "split": ["train"] * 99 + ["validation"] * 21 + ["test"] * 30,
        }
    )


@pytest.fixture(scope="session")
def edges(rows):
    """Each row is joined to two others of its topic."""
    ids = rows["id"].to_numpy()
    targets = np.concatenate([np.roll(ids, 3), np.roll(ids, 51)])
    return pd.DataFrame({"source": np.tile(ids, 2), "target": targets, "weight": [1.0, 2.0] * 150})


@pytest.fixture(scope="session")
def files(rows, edges, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rows.to_csv(folder / "rows.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def train_flags(files):
    def flags(model, workdir, **more):
        settings = {"model": model, "data": files / "rows.csv", "workdir": workdir, **SMALL[model]}
        settings |= {"edges": files / "edges.csv"} if "gcn" in model else {}
        return [f"--{name}={value}" for name, value in (settings | more).items()]

    return flags


@pytest.fixture(scope="session")
def trained(train_flags, tmp_path_factory):
    """The folder of a model's finished run, shared between tests. Copy it before changing it."""
    root = tmp_path_factory.mktemp("trained")

    def folder(model):
        if not (root / model).exists():
            command = importlib.import_module("launch.train").COMMAND
            assert command.main(train_flags(model, root / model)) == 0
        return root / model

    return folder


@pytest.fixture
def launch(capsys):
    """Runs a launcher in this process, and returns its status, output and messages."""

    def run(name, *arguments):
        capsys.readouterr()
        status = importlib.import_module(f"launch.{name}").COMMAND.main(list(map(str, arguments)))
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts `python ARGUMENTS` in a process of its own, which does not outlive the test."""
    started = []

    def start(*arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture(scope="module")
def page():
    """A tab of Chromium."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()
