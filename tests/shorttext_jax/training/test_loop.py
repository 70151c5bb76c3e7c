"""The loop on a linear regression, whose updates can be written out by hand."""

import dataclasses
import errno
import json

import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

from shorttext_jax.training.loop import train
from shorttext_jax.training.task import Task, Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError, InputWarning

X = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
Y = X @ np.float32([1, -2, 3])


def squared_error(params, offset, batch, key):
    errors = batch["x"] @ params["w"] + offset - batch["y"]
    return {"error": Term.over(errors**2, batch["mask"])}


def task(**changes):
    settings = {
        "name": "line",
        "params": {"w": np.zeros(3, np.float32)},
        "constants": np.float32(0.5),
        "loss": squared_error,
        "weights": {"error": 0.5},
        "optimizer": optax.adam(0.1),
        "batch_size": 4,
        "plan": lambda rng: np.split(rng.permutation(10), [4, 8]),
        "gather": lambda rows, rng: {"x": X[rows], "y": Y[rows] + rng.random(dtype=np.float32)},
        "validate": None,
        "epochs": 3,
        "patience": 2,
        "seed": 0,
    }
    return Task(**settings | changes)


def untimed(workspace):
    return [record | {"seconds": 0} for record in workspace.history]


def test_a_short_batch_takes_the_gradient_of_its_own_mean():
    rows = np.array([7, 2, 5])
    one_step = task(
        plan=lambda _: [rows], gather=lambda rows, _: {"x": X[rows], "y": Y[rows]}, epochs=1
    )
    workspace = Workspace()
    found = train(dataclasses.replace(one_step, optimizer=optax.sgd(1.0)), workspace)
    np.testing.assert_allclose(found["w"], (Y[rows] - 0.5) @ X[rows] / 3, rtol=1e-5)
    assert workspace.history[0]["loss"] == pytest.approx(0.5 * np.mean((Y[rows] - 0.5) ** 2))


def test_it_stops_when_neither_score_nor_loss_improves_and_returns_the_best_scores_weights():
    script = [(0.5, 3.0), (0.7, 2.5), (0.7, 2.6), (0.6, 1.0), (0.6, 2.0), (0.6, 2.0), (0.9, 0.1)]
    seen = []

    def validate(params):
        seen.append(params["w"])
        return dict(zip(("accuracy", "loss"), script[len(seen) - 1], strict=True))

    best = train(task(validate=validate, epochs=20), Workspace())
    assert len(seen) == 6
    np.testing.assert_array_equal(best["w"], seen[1])
    assert not np.array_equal(seen[1], seen[-1])


@pytest.mark.parametrize("steps", [1, 3, 5, 8])
def test_an_interrupted_run_ends_as_one_left_alone_without_redoing_steps(steps, tmp_path):
    whole, calls = Workspace(), []
    expected = train(task(), whole)

    def gather(rows, rng):
        calls.append(rows)
        if len(calls) == steps + 1:
            raise KeyboardInterrupt
        return task().gather(rows, rng)

    with pytest.raises(KeyboardInterrupt):
        train(task(gather=gather), Workspace(tmp_path, checkpoint_seconds=0))
    resumed = Workspace(tmp_path)
    np.testing.assert_array_equal(train(task(gather=gather), resumed)["w"], expected["w"])
    assert untimed(resumed) == untimed(whole)
    assert len(calls) == 9 + 1
    lines = (tmp_path / "history.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == resumed.history


def test_more_epochs_continue_and_fewer_than_done_are_refused(tmp_path):
    train(task(epochs=2), Workspace(tmp_path))
    found = train(task(epochs=4), Workspace(tmp_path))
    np.testing.assert_array_equal(found["w"], train(task(epochs=4), Workspace())["w"])
    with pytest.raises(InputError, match="reached epoch 4"):
        train(task(epochs=3), Workspace(tmp_path))


def overwrite(path):
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))


def falsify(path):
    path.write_bytes(path.read_bytes().replace(b'\\"step\\": 6', b'\\"step\\": 5'))


@pytest.mark.parametrize("harm", [overwrite, falsify, lambda path: path.unlink()])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(harm, tmp_path):
    train(task(epochs=2), Workspace(tmp_path))
    for path in (tmp_path / "checkpoints/line/6").rglob("*"):
        if path.is_file():
            harm(path)
    with pytest.warns(InputWarning, match="damaged. Resuming from step 3"):
        found = train(task(), Workspace(tmp_path))
    np.testing.assert_array_equal(found["w"], train(task(), Workspace())["w"])
    assert len(list(tmp_path.glob("checkpoints/line.damaged-*/6"))) == 1


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        PermissionError(errno.EACCES, "Permission denied"),
        ValueError("FAILED_PRECONDITION: Error reading local file [os_error_code='5']"),
        ValueError("shapes differ"),
    ],
    ids=repr,
)
def test_a_failure_to_read_is_not_damage(error, tmp_path, monkeypatch):
    def restore(self, folder, *arguments):
        if folder.name == "6":
            raise error
        return original(self, folder, *arguments)

    train(task(epochs=2), Workspace(tmp_path))
    original, before = ocp.Checkpointer.restore, sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(ocp.Checkpointer, "restore", restore)
    with pytest.raises(InputError, match=r"Cannot read the checkpoint .*6: .*left as it is"):
        train(task(), Workspace(tmp_path))
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.filterwarnings("error::shorttext_jax.InputWarning")
def test_a_folders_name_is_no_pattern(tmp_path):
    folder = tmp_path / "proj [old] *?%20#"
    train(task(epochs=2), Workspace(folder))
    with pytest.raises(InputError, match="reached epoch 2"):
        train(task(epochs=1), Workspace(folder))
    found = train(task(), Workspace(folder))
    np.testing.assert_array_equal(found["w"], train(task(), Workspace())["w"])


def test_when_every_checkpoint_is_damaged_nothing_is_deleted(tmp_path):
    train(task(epochs=2), Workspace(tmp_path))
    files = [path for path in (tmp_path / "checkpoints").rglob("*") if path.is_file()]
    for path in files:
        overwrite(path)
    with pytest.raises(InputError, match="Every checkpoint"):
        train(task(), Workspace(tmp_path))
    assert all(path.exists() for path in files)


def test_a_full_disk_is_a_message_and_the_run_resumes_after_it(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(task(epochs=1), Workspace(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(ocp.CheckpointManager, "save", full)
        train(task(), Workspace(tmp_path))
    np.testing.assert_array_equal(
        train(task(), Workspace(tmp_path))["w"], train(task(), Workspace())["w"]
    )


def test_divergence_names_the_learning_rate():
    with pytest.raises(InputError, match="Lower --learning_rate"):
        train(task(optimizer=optax.sgd(1e30)), Workspace())


def test_a_stage_runs_once_and_again_only_if_its_file_is_damaged(tmp_path):
    calls = []

    def stage():
        return Workspace(tmp_path).stage("one", lambda: calls.append(1) or {"a/b": X, "c": ["é"]})

    stage()
    assert (stage()["c"], stage()["a/b"].tolist(), len(calls)) == (["é"], X.tolist(), 1)
    path = tmp_path / "stages/one.npz"
    path.write_bytes(path.read_bytes().replace(X.tobytes(), (X + 1).tobytes()))
    with pytest.warns(InputWarning, match="damaged"):
        assert stage()["a/b"].tolist() == X.tolist()
