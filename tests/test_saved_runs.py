"""Run folders that earlier releases wrote still resume and serve. Never rewrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shorttext_jax.runs.migration import FORMAT
from shorttext_jax.runs.model_folder import load_model
from tests.tiny_bert import write_model

TESTS = Path(__file__).parent


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """The runs beside the files that their flags name."""
    for source in (TESTS / "saved/format_1_encoders", TESTS / "saved_runs"):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["pacs", "gr_gcn"])
def test_a_checkpoint_resumes_with_the_split_and_classes_that_it_began_with(name, launch):
    status, _, messages = launch(
        "train", f"--flagfile={name}/config.flags", f"--workdir={name}", "--epochs=3"
    )
    assert (status, "Resuming" in messages) == (0, True), messages
    history = map(json.loads, Path(name, "history.jsonl").read_text().splitlines())
    expected = json.loads(Path("losses.json").read_text())[name]
    np.testing.assert_allclose([record["loss"] for record in history], expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_finished_run_serves_every_command(name, launch):
    _, output, messages = launch("evaluate", f"--workdir={name}", "--data=rows.csv")
    assert json.loads(output)["trained_rows_left_out"] >= 99, messages
    assert "space" in launch("explain", f"--workdir={name}", "--text=rocket orbit")[1]
    for command, flag in (("distill", f"--teacher={name}"), ("train", f"--init_from={name}")):
        status, _, messages = launch(command, flag, "--data=rows.csv", f"--workdir={command}")
        assert status == 0, messages
        assert json.loads(Path(command, "metrics.json").read_text())["test"]["accuracy"] > 0.8


def test_a_text_model_whose_training_file_is_gone_says_what_it_cannot_know(launch):
    Path("rows.csv").rename("other.csv")
    status, _, messages = launch("evaluate", "--workdir=pacs_plus", "--data=other.csv")
    assert (status, "saved before models recorded their rows" in messages) == (0, True)


def test_the_rows_of_a_multi_label_calibration_are_found_again():
    ranks = load_model(Path("several")).calibration.ranks
    assert 10 < np.sum(ranks == 0) <= 21 < len(ranks)


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_the_same_command_leaves_a_finished_plus_run_and_restarts_an_unfinished_one(name, launch):
    write_model(Path("bert"))
    flags, model = (f"--flagfile={name}/config.flags", f"--workdir={name}"), Path(name, "model")
    before = (model / "arrays.npz").read_bytes()
    assert launch("train", *flags)[0] == 0
    assert (model / "arrays.npz").read_bytes() == before
    Path(name, "metrics.json").unlink()
    for verb in ("Restarting", "Resuming"):
        status, _, messages = launch("train", *flags)
        assert (status, verb in messages) == (0, True), messages
        assert json.loads((model / "model.json").read_text())["format"] == FORMAT


def test_the_same_command_leaves_a_finished_student_and_restarts_an_unfinished_one(launch):
    flags = "--teacher=pacs_plus", "--data=rows.csv", "--workdir=student", "--epochs=2"
    before = Path("student/model/arrays.npz").read_bytes()
    status, _, messages = launch("distill", *flags)
    assert status == 0, messages
    assert Path("student/model/arrays.npz").read_bytes() == before
    Path("student/metrics.json").unlink()
    assert launch("distill", *flags)[0] == 0
    assert json.loads(Path("student/model/model.json").read_text())["format"] == FORMAT
