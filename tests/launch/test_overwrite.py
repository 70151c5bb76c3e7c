"""A run's model, with the results that describe it, stays until a new one is whole."""

import errno
import shutil
from pathlib import Path

import pytest

from shorttext_jax.runs import model_folder, results
from shorttext_jax.runs.model_folder import load_model, save_model
from shorttext_jax.runs.model_folder import recorded_checksum as checksum
from shorttext_jax.runs.run import Run

FILES = "model/model.json", "model/arrays.npz", "metrics.json", "predictions.parquet", "report.html"


def contents(run):
    return [(run / name).read_bytes() for name in FILES]


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("pacs_plus"), tmp_path / "run")


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Run, "_metrics", KeyboardInterrupt()),
        (results.pq, "write_table", OSError(errno.ENOSPC, "No space left on device")),
        (model_folder, "write_text", OSError(errno.ENOSPC, "No space left on device")),
    ],
)
def test_a_failed_overwrite_leaves_a_model_that_works_and_a_run_that_resumes(
    owner, name, fault, run, launch, train_flags, files, monkeypatch, tmp_path
):
    def fail(*_):
        raise fault

    before, flags = contents(run), train_flags("pacs_plus", run, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, fail)
        assert launch("train", *flags, "--overwrite")[0] in (2, 130)
    assert (contents(run), list(run.glob(".partial*"))) == (before, [])
    reading = f"--workdir={run}", f"--data={files}/rows.csv", f"--output={tmp_path}/review.csv"
    assert launch("review", *reading)[0] == 0
    status, _, messages = launch("train", *flags)
    assert (status, "Resuming" in messages, load_model(run).config.seed) == (0, True, 1)


def test_a_model_that_a_kill_left_aside_still_opens_and_is_replaced(run, trained):
    (run / "model/.git").mkdir()
    (run / "model").rename(run / ".replaced-model")
    assert checksum(run) == checksum(run / "model") == checksum(trained("pacs_plus"))
    save_model(load_model(run / "model"), run)
    assert ((run / "model/.git").is_dir(), list(run.glob(".*-model"))) == (True, [])


def test_hidden_files_survive_a_kill_just_after_the_new_model_is_in_place(run):
    (run / ".replaced-model/.git").mkdir(parents=True)
    save_model(load_model(run), run)
    assert (run / "model/.git").is_dir()


def test_an_interrupt_between_the_two_renames_puts_the_model_back(run, monkeypatch):
    def rename(path, target, real=Path.rename):
        if path.name == ".partial-model":
            raise KeyboardInterrupt
        return real(path, target)

    before = contents(run)
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt):
        save_model(load_model(run), run)
    assert contents(run) == before
