"""What each baseline promises as a `--model`. XLNet is tiny and random, and needs PyTorch."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import shorttext_jax
from shorttext_jax.models import BASELINES
from tests.small_baselines import small_settings

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
ODD_TEXTS = ["", "zzzz qqqq", "猫 soup", "soup " * 5000]


@pytest.fixture
def settings(baseline, bert, tmp_path_factory):
    return small_settings(baseline, bert, tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def train(baseline, settings, files, launch):
    def run(folder, **more):
        graph = {"edges": files / "edges.csv"} if baseline == "gr_gcn_inp" else {}
        flags = {"model": baseline, "data": files / "rows.csv", "workdir": folder}
        flags |= graph | settings | more
        status, _, messages = launch("train", *(f"--{k}={v}" for k, v in flags.items()))
        assert status == 0, messages
        return shorttext_jax.load(folder)

    return run


@pytest.mark.parametrize("baseline", BASELINES)
def test_it_learns_and_is_the_same_once_saved(baseline, settings, rows, edges, tmp_path):
    side = {"context": rows.context} | ({"edges": edges} if baseline == "gr_gcn_inp" else {})
    model = shorttext_jax.create(baseline, **settings)
    model.fit(rows, rows.label, split=rows.split, **side).save(tmp_path)
    assert model.score(rows[120:], rows.label[120:]) == model.metrics_["test"]["accuracy"] > 0.8

    texts = [*ODD_TEXTS, *rows.text[120:]]
    expected = model.predict_proba(texts)
    np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-5)
    for copy in (shorttext_jax.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.get_params()) == (type(model), clone(model).get_params())
        np.testing.assert_array_equal(copy.predict_proba(texts), expected)
    # Without the long text, the padding is shorter.
    np.testing.assert_allclose(model.predict_proba(texts[4:]), expected[4:], atol=1e-4)


@pytest.mark.parametrize("baseline", ["bert_stac", "text_gcn", "xlnet_stac"])
def test_a_resumed_run_ends_as_an_unbroken_one(train, rows, tmp_path):
    train(tmp_path / "broken", epochs=1)
    found, expected = (train(tmp_path / name, epochs=2) for name in ("broken", "whole"))
    np.testing.assert_array_equal(found.predict_proba(rows), expected.predict_proba(rows))
    assert (tmp_path / "broken/history.jsonl").read_text().count("\n") == 2


@pytest.mark.parametrize("baseline", ["tfidf_lr", "fasttext", "xlnet_st"])
def test_several_labels_a_row(baseline, settings, rows):
    labels = [
        [label, "all", *["novel"] * ("new" in text)]
        for text, label in rows[["text", "label"]].values
    ]
    model = shorttext_jax.create(baseline, **settings).fit(rows, labels, split=rows.split)
    assert model.metrics_["test"]["micro_f1"] > 0.85


@pytest.mark.parametrize("baseline", ["tfidf_lr"])
def test_a_baseline_explains_and_is_not_continued(train, launch, files, tmp_path):
    assert train(tmp_path / "old").explain("the new rocket").words[0].word == "rocket"
    flags = f"--init_from={tmp_path}/old", f"--data={files}/rows.csv", f"--workdir={tmp_path}/new"
    assert "Train it afresh" in launch("train", *flags)[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model=bert_st", "--encoder=./absent"], "bert_st needs --encoder to be"),
        (["--model=xlnet_st", "--encoder=BERT"], "it is not an XLNet"),
        (["--model=gr_gcn_inp", "--graph_regularization=1e-7"], "must be 0.0"),
        (["--model=swem", "--topics=3"], "--topics is a flag of lda"),
        (["--model=stcka", "--concepts=absent.csv"], "absent.csv"),
    ],
)
def test_mistakes_are_named(flags, message, bert, launch, files, tmp_path):
    flags = [flag.replace("BERT", bert) for flag in flags]
    status, _, said = launch(
        "train", f"--data={files}/rows.csv", f"--workdir={tmp_path}/run", *flags
    )
    assert (status, message in said, (tmp_path / "run").exists()) == (2, True, False)


@pytest.mark.parametrize(
    "pair", [("bert_st", "bert_stac"), ("xlnet_st", "xlnet_stac"), ("swem", "swem_gr_out")]
)
def test_a_variant_has_the_defaults_of_the_model_that_it_is_compared_with(pair):
    plain, variant = (shorttext_jax.create(name).get_params() for name in pair)
    assert plain.items() < variant.items()


def test_help_shows_a_baselines_flags_on_request(launch):
    assert "--topics" not in launch("train", "--help")[1]
    assert "--topics" in launch("train", "--help", "--model=lda")[1]
