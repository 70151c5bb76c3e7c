"""A server whose folder gets a new model."""

import concurrent.futures
import contextlib
import dataclasses
import gc
import shutil
import threading
import weakref
from pathlib import Path

import pytest

from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.runs.model_folder import load_model, recorded_checksum, save_model
from shorttext_jax.serving import watcher
from shorttext_jax.serving.figures import Figures
from shorttext_jax.serving.limits import Limits
from tests.serving import eventually, figures

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(watcher, "_CHECK_SECONDS", 0.02)


@pytest.fixture
def old(trained, tmp_path):
    return shutil.copytree(trained("student"), tmp_path / "old")


@pytest.fixture
def new(old, tmp_path):
    """The same model with its classes in capitals, so that an answer shows which one gave it."""
    model = load_model(old)
    save_model(dataclasses.replace(model, classes=["FOOD", "SPACE", "SPORT"]), tmp_path / "new")
    return tmp_path / "new"


def label(client):
    return client.post("/predict", json={"texts": ["soup"]}).json()["predictions"][0]["label"]


def health(client):
    return client.get("/health").json()


@contextlib.contextmanager
def asked_all_along(client):
    """Yields a list of the labels that the server gives. A request that fails fails the test."""
    labels, done = [label(client)], threading.Event()

    def ask():
        while not done.wait(0.02):
            labels.append(label(client))

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield labels
        finally:
            done.set()
        asking.result()


@pytest.mark.parametrize("way", ["link", "copy over", "delete and copy", "overwrite"])
def test_it_is_taken_up_and_no_request_fails(way, old, new, serve, launch, train_flags, rows):
    (live := old.with_name("live")).symlink_to(old)
    client = serve(live)
    with asked_all_along(client) as labels:
        if way == "link":
            live.with_name("next").symlink_to(new)
            live.with_name("next").replace(live)
        elif way == "overwrite":
            rows.assign(label=rows.label.str.upper()).to_csv(new / "rows.csv", index=False)
            flags = train_flags("student", live, data=new / "rows.csv")
            assert launch("train", *flags, "--overwrite")[0] == 0
        else:
            if way == "delete and copy":
                shutil.rmtree(old / "model")
                eventually(lambda: health(client)["failed_load"])
            shutil.copytree(new / "model", old / "model", dirs_exist_ok=True)
        eventually(lambda: labels[-1] == "FOOD")
    assert labels == ["food"] * labels.count("food") + ["FOOD"] * labels.count("FOOD")
    found, run = health(client), "new" if way == "link" else "old"
    assert (found["run"], found["checksum"], found["failed_load"]) == (
        run,
        recorded_checksum(live),
        None,
    )
    counts = figures(client)
    for name in ("food", "FOOD"):
        assert counts["shorttext_labels_total", name] == labels.count(name)
    assert counts["shorttext_model_info", found["checksum"], run] == 1


def test_half_a_copy_leaves_the_old_model_until_the_rest_arrives(old, new, serve):
    client, checksum = serve(old), recorded_checksum(old)
    shutil.copy(new / "model/model.json", old / "model")
    error = eventually(lambda: health(client)["failed_load"])["error"]
    assert error.startswith(f"{Path('old/model/arrays.npz')} is damaged")
    assert (label(client), health(client)["checksum"]) == ("food", checksum)
    assert figures(client)["shorttext_load_failed",] == 1
    shutil.copy(new / "model/arrays.npz", old / "model")
    eventually(lambda: label(client) == "FOOD")
    assert (health(client)["failed_load"], figures(client)["shorttext_load_failed",]) == (None, 0)


def test_a_model_that_cannot_assure_the_precision_is_not_taken_up(old, new, serve):
    client = serve(old, target_precision=0.5)
    save_model(dataclasses.replace(load_model(new), refusal=["No row can judge it."]), old)
    assert eventually(lambda: health(client)["failed_load"])["error"] == "No row can judge it."
    assert label(client) == "food"


def test_a_request_under_way_ends_on_the_model_that_it_began_with(old, new, serve, monkeypatch):
    client, free, table = serve(old), threading.Event(), Labeller.table

    def held_if_old(labeller, query):
        assert "FOOD" in labeller.model.classes or free.wait(60)
        return table(labeller, query)

    monkeypatch.setattr(Labeller, "table", held_if_old)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        asked = [pool.submit(label, client) for _ in range(2)]
        eventually(lambda: figures(client)["shorttext_waiting_texts",] == 2)
        shutil.copytree(new, old, dirs_exist_ok=True)
        eventually(lambda: health(client)["checksum"] == recorded_checksum(new))
        asked.append(pool.submit(label, client))
        eventually(lambda: figures(client)["shorttext_waiting_texts",] == 3)
        free.set()
    assert [answer.result() for answer in asked] == ["food", "food", "FOOD"]


def test_a_failure_is_tried_once_and_a_replaced_model_is_freed(old, new, monkeypatch):
    watching, loads = watcher.ModelWatcher(old, Choice(), Limits(), Figures()), []
    first = weakref.ref(watching._loaded.model)
    monkeypatch.setattr(watcher, "load_model", lambda path: loads.append(path) or load_model(path))
    for name, count in (("arrays.npz", 1), ("model.json", 2)):
        shutil.copy(new / "model" / name, old / "model")
        for _ in range(4):
            watching.check()
        assert len(loads) == count
    gc.collect()
    assert (first(), watching.failure) == (None, None)
