import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.runs.model_folder import load_model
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


def test_made_up_rows_and_learnt_ones_are_never_scored(fit, trained, next_month, tmp_path):
    fit("pacs_plus", next_month, init_from=trained("pacs_plus")).save(tmp_path)
    new = next_month.query("label == 'art' and split != 'test'").text
    assert len(load_model(tmp_path).calibration.correct) == new.nunique()


def test_the_encoders_ridge_keeps_the_earlier_rows(fit, rows, topical, tmp_path):
    settings, rows = {"encoder": topical, "label_sharing": False}, rows.drop_duplicates("text")
    fit("pacs_plus", rows[:60], settings=settings).save(tmp_path / "old")
    fit("pacs_plus", rows[60:], settings=settings, init_from=tmp_path / "old").save(
        tmp_path / "new"
    )
    fit("pacs_plus", rows, settings=settings).save(tmp_path / "both")
    new, both = (load_model(tmp_path / n).scorer.experts["encoder_ridge"] for n in ("new", "both"))
    np.testing.assert_allclose(new.ridge, both.ridge, atol=1e-4)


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
