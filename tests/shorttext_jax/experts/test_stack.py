"""The stack: what each fit may see, what the saved one learns, and adding an expert."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

import shorttext_jax
from pacs_jax.plus import word_network
from pacs_jax.plus.stack import PACSPlus
from shorttext_jax.data.dataset import Query, Split
from shorttext_jax.data.memory import dataset_from_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.experts import folds, kernel, network
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.stack import Stack
from shorttext_jax.runs.model_folder import load_model

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
both = pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])


def noise(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{word}" for word in rng.integers(400, size=5)) for _ in range(rows)]
    return pd.DataFrame({"text": texts, "label": [f"c{row % classes}" for row in range(rows)]})


@pytest.mark.parametrize("many", [False, True])
def test_folds_keep_equal_texts_together_and_spread_each_class(many, monkeypatch):
    monkeypatch.setattr(folds, "_ROWS_FOR_ALL_FOLDS", 100 if many else 1000)
    table = pd.concat([noise(100, 4)] * 2)
    data, _ = dataset_from_columns([*table.text], [[label] for label in table.label], DataOptions())
    drawn = folds.draw_folds(data.for_training(learn_held_out=True), enough=50, seed=0)
    assert len(drawn) == (2 if many else 5)
    for fold in drawn:
        assert data.labels[fold].sum(axis=0).tolist() == [10] * 4
        assert len(set(data.query(fold).texts)) == 20
    assert np.isin(data.rows(Split.VALIDATION), drawn[0]).all() == many


@both
def test_a_rows_label_and_context_are_not_in_its_own_evidence(name, fit, bert, rows, monkeypatch):
    def combine(cls, config, data, workspace, prior, cases):
        seen.append(cases)
        return original(cls, config, data, workspace, prior, cases)

    seen, original, table = [], Stack.combine.__func__, rows.copy()
    monkeypatch.setattr(Stack, "combine", classmethod(combine))
    fixed = [np.arange(start, 120, 4) for start in range(4)]
    monkeypatch.setattr("shorttext_jax.experts.fitting.draw_folds", lambda *_: fixed)
    table.loc[6, ["label", "context"]] = "sport", "goal goal league"
    for own in (rows, table):
        fit(name, own, settings={"encoder": bert})
    before, after = (np.stack([*cases.evidence.values()], axis=1) for cases in seen)
    own, neighbour = (np.flatnonzero(seen[0].rows == row)[0] for row in (6, 3))
    np.testing.assert_array_equal(before[own], after[own])
    assert (before[neighbour] != after[neighbour]).any()


@pytest.mark.parametrize("each", [2, 3, 7])
def test_out_of_fold_scores_on_noise_stay_at_chance(each, small):
    """With few rows a class, a fold's rows could be told by the classes that it makes smaller."""
    table = noise(420, 420 // each)
    model = shorttext_jax.create("pacs_plus", **small["pacs_plus"]).fit(table.text, table.label)
    assert model._model.calibration.correct.sum() <= 3 * each + 3


@pytest.mark.parametrize(
    ("flags", "learnt"),
    [([], 200), (["--test_share=0.15"], 170), (["--test_share=0.15", "--learn_from_test"], 200)],
)
def test_the_saved_model_learns_every_row_but_named_test_rows(
    flags, learnt, launch, train_flags, tmp_path
):
    (table := noise(200, 4)).to_csv(data := tmp_path / "rows.csv")
    run = tmp_path / "run"
    assert launch("train", *train_flags("pacs_plus", run, data=data), *flags)[0] == 0
    metrics, model = json.loads((run / "metrics.json").read_text()), load_model(run)
    assert (metrics["validation"]["rows"], metrics["test"]["rows"]) == (20, 30)
    assert max(metrics["validation"]["accuracy"], metrics["test"]["accuracy"]) < 0.5
    assert model.trained_on(Query([*table.text])).sum() == learnt
    assert model.scorer.experts["sizes"].sizes.sum() == pytest.approx(learnt)
    again = f"--flagfile={run}/config.flags", f"--workdir={tmp_path}/again"
    assert launch("train", *again)[0] == 0
    np.testing.assert_array_equal(load_model(tmp_path / "again").trained, model.trained)


@both
def test_a_class_that_only_validation_rows_have_is_learnt(name, fit, rows):
    table = rows.copy()
    table.loc[99:102, ["text", "label"]] = [[f"easel canvas {n}", "art"] for n in range(4)]
    assert fit(name, table).predict(["canvas easel"]).tolist() == ["art"]


def test_a_study_keeps_its_plain_hold_out(launch, tmp_path):
    noise(200, 4).to_csv(tmp_path / "rows.csv")
    flags = f"--data={tmp_path}/rows.csv", f"--workdir={tmp_path}/study", "--encoder=none"
    assert launch("study", *flags)[0] == 0
    (run,) = tmp_path.glob("study/runs/*")
    assert len(load_model(run).trained) == 150


@pytest.mark.parametrize("encoder", [False, True])
def test_on_many_rows_a_network_goes_on_over_all_of_them_and_resumes(
    encoder, launch, train_flags, bert, tmp_path, monkeypatch
):
    for module in (network, word_network, kernel):
        monkeypatch.setattr(module, "FEW_ROWS", 50)
    name = "encoder_network" if encoder else "word_network"

    def train(folder, epochs):
        more = {"epochs": epochs, "encoder": bert if encoder else "none"}
        assert launch("train", *train_flags("pacs_plus", tmp_path / folder, **more))[0] == 0
        return (tmp_path / folder / "model/model.json").read_text()

    train("resumed", 1)
    assert train("resumed", 2) == train("whole", 2)
    history = map(json.loads, (tmp_path / "whole/history.jsonl").read_text().splitlines())
    assert [record["stage"] for record in history] == [name, name, f"{name}_on_all_rows"]
    assert json.loads((tmp_path / "whole/metrics.json").read_text())["test"]["accuracy"] > 0.9
    monkeypatch.undo()
    more = f"--workdir={tmp_path}/next", f"--init_from={tmp_path}/whole"
    assert launch("train", train_flags("pacs_plus", "")[1], *more)[0] == 0
    assert name in load_model(tmp_path / "next").scorer.experts


def test_the_kernel_expert_is_scikit_learns_kernel_ridge(fit, bert, rows):
    stack = fit("pacs_plus", settings={"encoder": bert})._model.scorer
    expert, new = stack.experts["kernel"], Rows(Query([*rows.text[120:]]), stack.features)
    labels = sparse.csr_array(expert.labels).toarray()
    residuals = (
        expert.vectors - (labels.T @ expert.vectors / labels.sum(0)[:, None])[labels.argmax(1)]
    )
    covariance = 0.3 * residuals.T @ residuals + 0.7 * np.mean(residuals**2) * len(labels) * np.eye(
        16
    )
    root = np.linalg.cholesky(np.linalg.inv(covariance))
    old, fresh = (
        (own - expert.vectors.mean(axis=0)) @ root for own in (expert.vectors, new.vectors)
    )
    old, fresh = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in (old, fresh))
    # For unit vectors, exp(cosine − 1) is the Gaussian kernel at γ = ½.
    expected = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(old, labels).predict(fresh)
    np.testing.assert_allclose(expert.score(new)["close"], expected, atol=2e-3)


def test_a_text_models_folder_holds_no_training_text(fit, bert, rows, tmp_path):
    fit("pacs_plus", settings={"encoder": bert}, workdir=tmp_path)
    content = b"".join(path.read_bytes() for path in tmp_path.glob("model/*"))
    assert not [text for text in [*rows.text, *rows.context] if text and text.encode() in content]


def test_the_manuals_expert_takes_one_file_and_one_line(small, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/experts.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {"__name__": __name__})
    monkeypatch.setattr(PACSPlus, "expert_classes", (*PACSPlus.expert_classes, names["TextLength"]))
    # Only the length tells these classes apart.
    texts = [f"w{row}{' ' * (200 * (row % 2))}" for row in range(80)]
    labels = np.arange(80) % 2
    model = shorttext_jax.create("pacs_plus", **small["pacs_plus"]).fit(texts, labels)
    model.save(tmp_path)
    assert shorttext_jax.load(tmp_path).predict(["w1", "w2" + " " * 200]).tolist() == [0, 1]
    assert dataclasses.is_dataclass(model._model.scorer.experts["length"])
