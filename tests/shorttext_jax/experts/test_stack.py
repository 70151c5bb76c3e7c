"""The stack: what each fit may see, what the saved one learns, and adding an expert."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.plus.stack import PACSPlus
from shorttext_jax.data.dataset import Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.experts import folds, plan, weighing
from shorttext_jax.experts.blend import Blend
from shorttext_jax.runs.model_folder import load_model
from tests.in_memory import dataset_from_columns

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
both = pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])


def noise(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{word}" for word in rng.integers(400, size=5)) for _ in range(rows)]
    return pd.DataFrame({"text": texts, "label": [f"c{row % classes}" for row in range(rows)]})


@pytest.mark.parametrize("many", [False, True])
def test_folds_keep_equal_texts_together_and_spread_each_class(many, monkeypatch):
    monkeypatch.setattr(plan, "ROWS_FOR_ALL_FOLDS", 100 if many else 1000)
    monkeypatch.setattr(plan, "_WEIGHING_ROWS", 50)
    table = pd.concat([noise(100, 4)] * 2)
    data, _ = dataset_from_columns([*table.text], [[label] for label in table.label], DataOptions())
    data = data.for_training(learn_held_out=True)
    planned = plan.make_plan(PACSPlusConfig(), data, PACSPlus.expert_classes)
    drawn = folds.draw_folds(data, np.arange(200), planned, seed=0)
    assert len(drawn) == (2 if many else 5)
    for fold in drawn:
        assert data.labels[fold].sum(axis=0).tolist() == [10] * 4
        assert len(set(data.query(fold).texts)) == 20
    assert np.isin(data.rows(Split.VALIDATION), drawn[0]).all() == many


@both
def test_a_rows_label_and_context_are_not_in_its_own_evidence(name, fit, bert, rows, monkeypatch):
    def recorded(data, stacks):
        seen.append(original(data, stacks))
        return seen[-1]

    seen, original, table = [], weighing.OutOfFold.of, rows.copy()
    monkeypatch.setattr(weighing.OutOfFold, "of", recorded)
    fixed = [np.arange(start, 120, 4) for start in range(4)]
    monkeypatch.setattr("shorttext_jax.experts.folds.draw_folds", lambda *_: fixed)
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
    monkeypatch.setattr(plan, "ROWS_FOR_A_NETWORK", 50)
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


def test_experts_and_signals_can_be_left_out(fit, topical, tmp_path):
    settings = {"encoder": topical, "without_experts": "ngrams, kernel/cosine"}
    fit("pacs_plus", settings=settings).save(tmp_path)
    stack = load_model(tmp_path).scorer
    assert "ngrams" not in stack.experts
    assert "kernel/detail" in stack.blend.kinds and "kernel/cosine" not in stack.blend.kinds
    for wrong, message in (
        ("ngram", "no expert 'ngram'"),
        ("kernel/cos", "no signal 'kernel/cos'"),
    ):
        with pytest.raises(shorttext_jax.InputError, match=message):
            fit("pacs_plus", settings=settings | {"without_experts": wrong})


def test_an_expert_without_weight_is_not_saved(fit, monkeypatch):
    def without_names(blend, *_):
        return dataclasses.replace(
            blend, weights=blend.weights * ~np.char.startswith(blend.kinds, "names/")
        )

    assert "names" in fit("pacs_plus")._model.scorer.experts
    monkeypatch.setattr(Blend, "fit", without_names)
    assert "names" not in fit("pacs_plus")._model.scorer.experts


def test_a_refit_reads_only_new_texts_and_gives_a_fresh_fits_model(rows, topical, monkeypatch):
    def recorded(encoder, texts):
        read.extend(texts)
        return embed(encoder, texts)

    read, embed = [], BertEncoder.embed
    model, fresh = (shorttext_jax.create("pacs_plus", encoder=topical) for _ in range(2))
    model.fit(rows.text, rows.label.where(rows.index < 12))
    texts, labels = [*rows.text, "lunar soup"], [*rows.label.where(rows.index < 21), "space"]
    monkeypatch.setattr(BertEncoder, "embed", recorded)
    model.fit(texts, labels)
    assert read == ["lunar soup"]
    expected = fresh.fit(texts, labels).predict_proba(rows.text)
    np.testing.assert_allclose(model.predict_proba(rows.text), expected, atol=1e-4)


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
