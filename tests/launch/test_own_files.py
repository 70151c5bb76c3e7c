"""No command replaces or deletes a file that it cannot prove it wrote, or that it reads."""

import shutil

import pytest

import shorttext_jax
from shorttext_jax import InputError


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"format": 1, "mine": true}')


@pytest.mark.parametrize("overwrite", ["--overwrite", "--nooverwrite"])
@pytest.mark.parametrize(
    "names", [["run.json"], ["run.json", "config.flags"], ["run.json", "model/a", "checkpoints/b"]]
)
def test_a_folder_with_someone_elses_run_is_left_alone(
    names, overwrite, launch, train_flags, tmp_path
):
    write(tmp_path, *names)
    before = contents(tmp_path)
    status, _, messages = launch("train", *train_flags("student", tmp_path), overwrite)
    assert (status, contents(tmp_path)) == (2, before)
    assert "not a run's folder" in messages
    assert "--overwrite" not in messages


def test_overwrite_spares_what_was_added_to_a_run(launch, trained, train_flags, tmp_path):
    run = shutil.copytree(trained("student"), tmp_path / "run")
    added = ["checkpoints/best.pt", "stages/notes.txt", "tensorboard/x", "model/.git/HEAD"]
    write(run, *added, ".partial-download")
    assert (
        launch("train", *train_flags("student", run, seed=1), "--overwrite", "--tensorboard")[0]
        == 0
    )
    assert {*added, ".partial-download"} <= contents(run).keys()
    assert "--seed=1" in (run / "config.flags").read_text()


def test_a_run_does_not_replace_its_input(launch, trained, train_flags, tmp_path):
    run = shutil.copytree(trained("student"), tmp_path / "run")
    before, flags = contents(run), train_flags("student", run, data=run / "predictions.parquet")
    status, _, messages = launch("train", *flags, "--overwrite", "--split_column=")
    assert (status, "is an input" in messages, contents(run)) == (2, True, before)


def test_saving_spares_another_programs_model(trained, tmp_path):
    write(tmp_path, "model/model.json")
    with pytest.raises(InputError, match="did not write"):
        shorttext_jax.load(trained("student")).save(tmp_path)
    assert list(contents(tmp_path)) == ["model/model.json"]


def test_a_study_spares_results_that_are_not_its_own(launch, files, tmp_path):
    write(tmp_path, "results.csv")
    status, _, messages = launch("study", f"--data={files}/rows.csv", f"--workdir={tmp_path}")
    assert (status, "not a study's folder" in messages) == (2, True)


def test_an_output_does_not_join_a_folder_of_parts(launch, trained, rows, tmp_path):
    rows.to_parquet(tmp_path / "part.parquet")
    flags = f"--workdir={trained('student')}", f"--data={tmp_path}"
    assert launch("predict", *flags, f"--output={tmp_path}/out.parquet")[0] == 2
    assert launch("predict", *flags, f"--output={tmp_path}/out.csv")[0] == 0


def test_an_output_is_never_a_runs_file_or_input(launch, trained, train_flags, files, tmp_path):
    data, run = shutil.copy(files / "rows.csv", tmp_path), tmp_path / "run"
    assert launch("train", *train_flags("student", run, data=data))[0] == 0
    shutil.copytree(run / "model", tmp_path / "shipped")
    (tmp_path / "link.csv").symlink_to(data)
    before = contents(tmp_path)
    own = ["run/model/model.json", "run/predictions.parquet", "run/run.json", "run/model/new.csv"]
    cases = [("predict", run, name) for name in ("rows.csv", "link.csv", *own)]
    cases += [("predict", run / "model", "rows.csv"), ("evaluate", run, "run")]
    cases += [("predict", tmp_path / "shipped", "shipped/model.json")]
    cases += [("predict", trained("student"), "run/metrics.json")]
    for command, model, output in cases:
        flags = f"--workdir={model}", f"--data={files}/rows.csv", f"--output={tmp_path / output}"
        status, _, messages = launch(command, *flags)
        assert (status, "Choose another output" in messages) == (2, True), output
    assert contents(tmp_path) == before
    assert (
        launch("predict", f"--workdir={run}", f"--data={data}", f"--output={run}/new.csv")[0] == 0
    )
