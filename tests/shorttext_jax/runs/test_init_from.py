import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.data.dataset import Query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.training_rows import training_rows
from shorttext_jax.training.warm_start import with_new_words

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(scope="module")
def next_month(rows):
    """Food again, under new ids, and a new class that sorts first and has new words."""
    rng = np.random.default_rng(1)
    words = ["canvas", "sculpture", "gallery", "portrait", "museum", "easel"]
    food = rows[rows.label == "food"]
    art = food.assign(label="art", text=[" ".join(rng.choice(words, 4)) for _ in food.id])
    table = pd.concat([food, art.assign(context=art.text)], ignore_index=True)
    return table.assign(id=[f"new{row}" for row in table.index])


@pytest.mark.parametrize("name", ["pacs", "gr_gcn", "pacs_plus", "gr_gcn_plus"])
def test_new_classes_are_learnt_and_absent_ones_are_kept(name, fit, trained, rows, next_month):
    more = {"edges": None} if "gcn" in name else {}
    model = fit(name, next_month, init_from=trained(name), settings={"epochs": 12}, **more)
    assert model.classes_.tolist() == ["art", "food", "space", "sport"]
    assert model.metrics_["test"]["accuracy"] > 0.9
    assert model.score(rows.text[120:], rows.label[120:]) > 0.8


@pytest.fixture
def train(launch, topical, tmp_path):
    """Trains the default model on a table, and returns the run's folder."""

    def run(name, table, *flags):
        table.to_csv(data := tmp_path / f"{name}.csv", index=False)
        flags = f"--data={data}", f"--workdir={tmp_path / name}", f"--encoder={topical}", *flags
        status, _, messages = launch("train", *flags)
        assert status == 0, messages
        return tmp_path / name

    return run


def test_it_gives_the_model_of_both_files_and_calibrates_on_both(train, rows):
    rows = rows.drop_duplicates("text").drop(columns="split")
    old, new = rows[:110], rows[110:].assign(id=rows.id[: len(rows) - 110].to_numpy())
    continued = load_model(train("new", new, f"--init_from={train('old', old)}"))
    both = load_model(train("both", rows))
    np.testing.assert_array_equal(continued.trained, both.trained)
    assert len(continued.calibration.correct) > 110
    query = Query(["soup orbit", "the goal", "lunar probe"])
    found, expected = (next(model.scorer.evidence(query)) for model in (continued, both))
    np.testing.assert_allclose(found["kernel/cosine"], expected["kernel/cosine"], atol=1e-3)


def test_a_file_of_one_new_class_is_enough_and_only_its_texts_are_read(
    train, rows, next_month, monkeypatch
):
    def recorded(encoder, texts):
        read.update(texts)
        return embed(encoder, texts)

    read, embed, art = set(), BertEncoder.embed, next_month.query("label == 'art'")
    old = train("old", rows.drop(columns="split"))
    monkeypatch.setattr(BertEncoder, "embed", recorded)
    new = train("new", art.drop(columns="split"), f"--init_from={old}")
    assert read > set(art.text) and read.isdisjoint(rows.text)
    model = shorttext_jax.load(new)
    assert model.predict(["easel museum", "soup bread"]).tolist() == ["art", "food"]


def test_a_row_given_again_counts_once_and_takes_its_new_label(train, rows):
    table = rows.drop(columns="split")
    again = table[:60].assign(label=["art"] * 3 + [None] * 7 + [*table.label[10:60]])
    run = train("new", again, f"--init_from={train('old', table)}")
    kept = training_rows(run, DataOptions())
    sizes = dict(zip(kept.classes + kept.unseen_classes, kept.labels.sum(axis=0), strict=True))
    assert sizes == {"art": 3, "food": 49, "space": 49, "sport": 49}


@pytest.mark.parametrize("names_its_own", [False, True])
def test_named_test_rows_are_never_learnt(names_its_own, train, rows, next_month):
    rows = rows.drop_duplicates("text")
    new = next_month.query("label == 'art'")
    new = new if names_its_own else new.drop(columns="split")
    run = train("new", new, f"--init_from={train('old', rows)}")
    old_test = [*rows.text[rows.split == "test"]]
    assert not load_model(run).trained_on(Query(old_test)).any()
    scored = pd.read_parquet(run / "predictions.parquet").query("split == 'test'")
    assert [*scored.text] == ([*new.text[new.split == "test"]] if names_its_own else old_test)


def test_without_its_rows_a_model_keeps_its_answers_and_can_be_continued_again(
    train, rows, next_month, tmp_path
):
    shutil.copytree(train("old", rows.drop(columns="split")) / "model", alone := tmp_path / "alone")
    art = next_month.query("label == 'art'").drop(columns="split")
    first = train("first", art[:25], f"--init_from={alone}")
    second = train("second", art[25:], f"--init_from={first}")
    before = shorttext_jax.load(alone).predict_proba(rows.text)
    for run in (first, second):
        model = shorttext_jax.load(run)
        assert model.predict(["easel museum", "gallery canvas"]).tolist() == ["art", "art"]
        assert model.score(rows.text, rows.label) == shorttext_jax.load(alone).score(
            rows.text, rows.label
        )
        after = model.predict_proba(rows.text)[:, 1:]
        np.testing.assert_array_equal(after.argmax(axis=1), before.argmax(axis=1))
    assert "earlier_model" not in load_model(second).scorer.experts["earlier_model"].stack.experts


def test_without_its_rows_a_model_is_revised_only_for_a_clear_gain(fit, rows, tmp_path):
    fit("pacs_plus").save(tmp_path)
    before = shorttext_jax.load(tmp_path).predict(rows.text)
    words = {"food": "alpha", "space": "beta", "sport": "gamma"}
    new = rows.assign(text=rows.label.map(words) + " n" + rows.id, context="")
    few = fit("pacs_plus", new[:4], init_from=tmp_path, split=None)
    assert few._model.scorer.keeps_earlier_answers
    np.testing.assert_array_equal(few.predict(rows.text), before)
    assert fit("pacs_plus", new, init_from=tmp_path).score(new.text, new.label) > 0.95


def test_rows_that_belong_to_another_model_are_not_used(train, rows, fit):
    run = train("old", rows)
    assert len(training_rows(run, DataOptions()).texts) == 150
    fit("pacs_plus").save(run)
    assert training_rows(run, DataOptions()) is None


def test_pacs_without_its_rows_refuses_to_forget_classes(fit, trained, next_month, tmp_path):
    shorttext_jax.load(trained("pacs")).save(tmp_path)
    with pytest.raises(InputError, match="'space', 'sport', which pacs would forget"):
        fit("pacs", next_month, init_from=tmp_path)


def test_fit_keeps_corrections_in_its_folder_and_hands_them_on(fit, rows, tmp_path):
    fixes = pd.DataFrame({"id": ["000"], "text": [rows.text[0]], "label": ["art"]})
    fit("pacs_plus", corrections=fixes, workdir=tmp_path / "first")
    assert "art" in fit("pacs_plus", workdir=tmp_path / "first").classes_
    fit("pacs_plus", init_from=tmp_path / "first", workdir=tmp_path / "second")
    kept = training_rows(tmp_path / "second", DataOptions())
    assert kept.labels[:, kept.columns_of(["art"])].sum() == 1


def test_a_graph_model_keeps_its_graph_and_joins_new_rows_to_it(
    launch, trained, next_month, tmp_path
):
    next_month.drop(columns="context").to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "edges.csv").write_text("source,target\nnew0,001\n")
    flags = [f"--data={tmp_path}/new.csv", f"--edges={tmp_path}/edges.csv"]
    flags += [f"--workdir={tmp_path}/run", f"--init_from={trained('gr_gcn_plus')}"]
    assert launch("train", *flags)[0] == 0
    model = shorttext_jax.load(tmp_path / "run")
    assert (model.encoder, model.hidden_size) == ("none", 8)
    found = {neighbour.id for neighbour in model.explain("the", id="001").neighbours}
    assert found == {"new0", "004", "148", "052", "100"}
    assert json.loads((tmp_path / "run/metrics.json").read_text())["test"]["rows"] == 20

    status, _, messages = launch("train", *flags[:3], "--model=gr_gcn_plus", "--encoder=none")
    assert status == 2
    assert "no edge is left" in messages


def test_what_cannot_start_from_a_model(fit, trained):
    with pytest.raises(InputError, match="pacs model, which cannot start a pacs_plus"):
        fit("pacs_plus", init_from=trained("pacs"))
    with pytest.raises(InputError, match=": hidden_size must stay 8"):
        fit("pacs", init_from=trained("pacs"), settings={"hidden_size": 9})
    with pytest.raises(InputError, match="Use a new workdir"):
        fit("pacs", init_from=trained("pacs") / "model", workdir=trained("pacs"))


def test_new_words_are_rotated_into_the_earlier_space():
    vectors = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)
    words = list("abcdefghi")
    new = {"words": words[:1:-1], "vectors": vectors[:1:-1] @ ortho_group.rvs(3, random_state=0)}
    grown = with_new_words(words[:7], vectors[:7], new)
    assert grown["words"] == list("abcdefgih")
    np.testing.assert_allclose(grown["vectors"], vectors[[0, 1, 2, 3, 4, 5, 6, 8, 7]], atol=1e-5)
