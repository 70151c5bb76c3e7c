"""Scores come from rows that the model has not seen, however the files overlap."""

import json

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from gcn_jax.plus.cases import TrainingRows
from shorttext_jax.model_folder import load_model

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


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_repeats_flatter_no_command(noise, launch, train_flags, tmp_path):
    run, table = tmp_path / "run", pd.read_csv(noise)
    assert launch("train", *train_flags("pacs_plus", run, data=noise))[0] == 0
    assert metrics(run)["test"]["accuracy"] < 0.5
    assert len(load_model(run).calibration.correct) == 20

    table.assign(label=table.label.str.lower())[::-1].to_csv(new := tmp_path / "new.csv")
    _, output, messages = launch("evaluate", f"--workdir={run}/model", f"--data={new}")
    found = json.loads(output)
    assert (found["rows"], found["trained_rows_left_out"]) == (150, 450)
    assert 0.1 < found["accuracy"] < 0.5
    assert "Left out 450 rows" in messages

    shorttext_jax.load(run).save(tmp_path / "saved")
    for command, flag in (
        ("train", f"--init_from={run}"),
        ("distill", f"--teacher={tmp_path}/saved"),
    ):
        later = tmp_path / command
        flags = f"--data={new}", f"--workdir={later}", "--split_seed=5", "--epochs=2"
        status, _, messages = launch(command, flag, *flags)
        held_out = sum(metrics(later)[part]["rows"] for part in ("validation", "test"))
        assert (status, load_model(later).classes) == (0, ["A", "B", "C", "D"])
        assert f"Left {150 - held_out} rows out" in messages
        scored = [pd.read_parquet(own / "predictions.parquet").text for own in (run, later)]
        assert set(scored[1]) <= set(scored[0])


def test_a_named_split_is_also_scored_without_its_repeats(noise, launch, train_flags, tmp_path):
    table = pd.read_csv(noise)
    table[:100].to_csv(tmp_path / "train.csv")
    table[:200].to_csv(tmp_path / "test.csv")
    files = {"data": tmp_path / "train.csv", "test_data": tmp_path / "test.csv"}
    _, output, messages = launch("train", *train_flags("pacs_plus", tmp_path / "run", **files))
    found = metrics(tmp_path / "run")
    assert (found["test"]["rows"], found["test_new_texts"]["repeats_left_out"]) == (200, 90)
    assert found["test_new_texts"]["accuracy"] < 0.5 < found["test"]["accuracy"]
    assert "without the 90 whose text training had" in output
    assert f"Read: {files['data']} (data), {files['test_data']} (test data)" in messages


def test_training_rows_alone_cannot_score_a_model(launch, trained, rows, tmp_path):
    rows[:99].assign(text="changed").to_csv(tmp_path / "rows.csv")
    flags = f"--workdir={trained('gr_gcn')}", f"--data={tmp_path}/rows.csv"
    status, _, messages = launch("evaluate", *flags)
    assert (status, "trained on all 99 labelled rows" in messages) == (2, True)


def test_equal_texts_share_a_fold_of_the_ranker(noise, small, monkeypatch):
    def fold(self, held_out):
        folds.append({text.lower() for text in self.data.query(self.nodes[held_out]).texts})
        return original(self, held_out)

    folds, original, table = [], TrainingRows._fold, pd.read_csv(noise)
    monkeypatch.setattr(TrainingRows, "_fold", fold)
    shorttext_jax.create("gr_gcn_plus", **small["gr_gcn_plus"]).fit(table.text, table.label)
    assert sum(map(len, folds)) == len(set().union(*folds)) == 180
