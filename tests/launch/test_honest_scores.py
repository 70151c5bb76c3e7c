"""Scores come from rows that the model has not seen, however the files overlap."""

import json

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax.experts.blend import Blend
from shorttext_jax.runs.model_folder import load_model

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Texts that say nothing of their labels, each three times. Only memory can beat chance."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(900, size=5)) for _ in range(200)]
    table = pd.DataFrame({"text": texts, "label": rng.choice(["A", "B", "C", "D"], 200)})
    table = pd.concat([table, table.assign(text=table.text.str.upper()), table], ignore_index=True)
    table.to_csv(path := tmp_path_factory.mktemp("noise") / "rows.csv", index=False)
    return path


@pytest.fixture(autouse=True)
def learning_by_heart(monkeypatch):
    """Fitted on noise, the stack's weights would fall to zero and hide any leak."""
    monkeypatch.setattr(Blend, "fit", lambda self, *_: self)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("name", ["pacs_plus", "student"])
def test_repeats_flatter_no_command(name, noise, launch, train_flags, tmp_path):
    run, table = tmp_path / "run", pd.read_csv(noise)
    assert launch("train", *train_flags(name, run, data=noise, test_share=0.15))[0] == 0
    assert max(metrics(run)[part]["accuracy"] for part in ("validation", "test")) < 0.5
    learnt = {"pacs_plus": 510, "student": 450}[name]
    assert len(load_model(run).calibration.correct) == {"pacs_plus": 170, "student": 20}[name]

    table.assign(label=table.label.str.lower())[::-1].to_csv(new := tmp_path / "new.csv")
    _, output, messages = launch("evaluate", f"--workdir={run}/model", f"--data={new}")
    found = json.loads(output)
    assert (found["rows"], found["trained_rows_left_out"]) == (600 - learnt, learnt)
    assert 0.1 < found["accuracy"] < 0.5
    assert f"Left out {learnt} rows" in messages
    if name == "student":
        return

    flags = f"--data={new}", "--split_seed=5"
    assert launch("train", *flags, f"--workdir={tmp_path}/refit", f"--init_from={run}")[0] == 0
    refit = load_model(tmp_path / "refit")
    assert (refit.classes, refit.calibration.correct.mean() < 0.5) == (["A", "B", "C", "D"], True)
    assert metrics(tmp_path / "refit")["test"]["accuracy"] < 0.5

    (run / "training_rows.npz").unlink()
    status, _, messages = launch(
        "train", *flags, f"--workdir={tmp_path}/next", f"--init_from={run}"
    )
    scored = pd.read_parquet(tmp_path / "next/predictions.parquet")
    assert (status, load_model(tmp_path / "next").classes) == (0, ["A", "B", "C", "D"])
    assert f"Left {150 - len(scored)} rows out" in messages
    unseen = pd.read_parquet(run / "predictions.parquet").query("split == 'test'")
    assert set() < set(scored.text) <= set(unseen.text)
    # The folds have the rows that the earlier model did not learn, and no others.
    correct = load_model(tmp_path / "next").calibration.correct
    tested = scored.text[scored.split == "test"]
    assert len(correct) == len(set(unseen.text.str.lower()) - set(tested.str.lower()))
    assert correct.mean() < 0.7


@pytest.mark.parametrize("saved", [False, True])
def test_a_teacher_that_learnt_every_row_does_not_flatter_its_student(
    saved, noise, launch, train_flags, tmp_path
):
    teacher, table = tmp_path / "teacher", pd.read_csv(noise)
    assert launch("train", *train_flags("pacs_plus", teacher, data=noise))[0] == 0
    if saved:
        shorttext_jax.load(teacher).save(teacher := tmp_path / "saved")
    # The teacher's labels for these would give the held-out rows' own away.
    pool = table[:200].assign(text=table.text[:200] + " again", label=None)
    pd.concat([table, pool]).to_csv(tmp_path / "more.csv")
    flags = f"--teacher={teacher}", f"--data={tmp_path}/more.csv", f"--workdir={tmp_path}/student"
    assert launch("distill", *flags)[0] == 0
    found = metrics(tmp_path / "student")
    parts = [found[part] for part in ("validation", "test") if part in found]
    assert sum(part["rows"] for part in parts) == 150
    assert max(part["accuracy"] for part in parts) < 0.5
    assert shorttext_jax.load(tmp_path / "student").score(table.text, table.label) > 0.95


def test_a_named_split_is_also_scored_without_its_repeats(noise, launch, train_flags, tmp_path):
    table = pd.read_csv(noise)
    table[:100].to_csv(tmp_path / "train.csv")
    table[:200].to_csv(tmp_path / "test.csv")
    files = {"data": tmp_path / "train.csv", "test_data": tmp_path / "test.csv"}
    _, output, messages = launch("train", *train_flags("pacs_plus", tmp_path / "run", **files))
    found = metrics(tmp_path / "run")
    assert (found["test"]["rows"], found["test_new_texts"]["repeats_left_out"]) == (200, 100)
    assert found["test_new_texts"]["accuracy"] < 0.5 < found["test"]["accuracy"]
    assert "without the 100 whose text training had" in output
    assert f"Read: {files['data']} (data), {files['test_data']} (test data)" in messages


def test_training_rows_alone_cannot_score_a_model(launch, trained, rows, tmp_path):
    rows[:99].assign(text="changed").to_csv(tmp_path / "rows.csv")
    flags = f"--workdir={trained('gr_gcn')}", f"--data={tmp_path}/rows.csv"
    status, _, messages = launch("evaluate", *flags)
    assert (status, "trained on all 99 labelled rows" in messages) == (2, True)
