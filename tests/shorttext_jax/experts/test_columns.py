import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.experts.columns import _SMOOTHING, Counts
from tests.catalogue import catalogue, joined

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

OLD, NEW = catalogue(), catalogue(150, seed=1)
SMALL = {"encoder": "none", "embedding_size": 12}


def fitted(columns, name="pacs_plus", table=OLD, **more):
    side = {"edges": joined(table)} if "gcn" in name else {}
    model = shorttext_jax.create(name, feature_columns=columns, **SMALL)
    return model.fit(table, table.label, **side, **more)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    fitted("brand,price", workdir=folder)
    return folder


def test_the_evidence_is_the_log_of_a_smoothed_posterior_over_the_prior():
    rng = np.random.default_rng(0)
    values, labels = rng.choice(list("abc"), 50), np.eye(4)[rng.integers(4, size=50)]
    counts = Counts.fit([[value] for value in values], sparse.csr_array(labels))
    found = counts.log_ratios([["b"], ["new"], []], labels.sum(axis=0), sparse.eye_array(4).tocsr())
    prior, own = (labels.sum(axis=0) + 0.5) / 52, labels[values == "b"]
    posterior = (own.sum(axis=0) + _SMOOTHING * prior) / (len(own) + _SMOOTHING)
    np.testing.assert_allclose(found, [np.log(posterior / prior), [0] * 4, [0] * 4], atol=1e-5)


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_columns_decide_what_the_text_leaves_open_and_a_useless_one_does_no_harm(name):
    plain, useless = (fitted(columns, name).predict_proba(NEW) for columns in ("", "noise"))
    model = fitted(["brand", "price", "noise"], name)
    truth = NEW.label.to_numpy()[:, None] == model.classes_
    assert np.mean(model.classes_[plain.argmax(axis=1)] == NEW.label) < 0.5
    assert np.log(useless[truth]).mean() > np.log(plain[truth]).mean() - 0.03
    assert model.score(NEW, NEW.label) > 0.95
    assert np.median(model.predict_proba(NEW)[truth]) > 0.9


def test_a_file_as_people_write_it_gives_the_same_result(shop, launch, tmp_path):
    prices = [f"{own:,.2f} €".translate(str.maketrans(",.", ".,")) for own in NEW.price]
    NEW.to_parquet(tmp_path / "clean.parquet")
    written = NEW.assign(price=prices, brand=" " + NEW.brand.str.upper())
    written.rename(columns={"price": "Price"}).to_csv(
        tmp_path / "written.csv", sep=";", index=False
    )
    clean, other = (
        launch("predict", f"--workdir={shop}", f"--data={tmp_path / name}", "--output=-")[1]
        for name in ("clean.parquet", "written.csv")
    )
    assert clean == other
    assert clean.count("\n") == len(NEW) + 1


def test_empty_and_unseen_cells_leave_the_text_to_decide(shop):
    model = shorttext_jax.load(shop)
    empty = model.predict_proba(NEW.assign(brand=None, price=np.nan))
    np.testing.assert_allclose(model.predict_proba(NEW.assign(brand="Nova", price="ask")), empty)
    shelves = np.array([label.partition(" > ")[0] for label in model.classes_])
    right = shelves == NEW.label.str.partition(" > ")[0].to_numpy()[:, None]
    assert np.median((empty * right).sum(axis=1)) > 0.9


def test_a_row_with_no_word_goes_by_its_cells(shop):
    model = shorttext_jax.load(shop)
    rows = pd.DataFrame({"text": ["!!!"] * 2, "brand": ["Acme", ""], "price": ["7", ""]})
    by_cells, guess = model.predict_proba(rows)
    assert by_cells[[label.endswith("x") for label in model.classes_]].sum() > 0.4
    np.testing.assert_allclose(guess, 1 / 9, atol=0.001)


def test_a_missing_column_is_named(shop, launch, tmp_path):
    NEW.drop(columns="price").to_csv(new := tmp_path / "new.csv", index=False)
    for command in (["predict", "--output=-"], ["evaluate"], ["explain", "--id=1-000"]):
        status, _, error = launch(*command, f"--workdir={shop}", f"--data={new}")
        assert (status, "no column 'price'" in error) == (2, True)
    assert "--cell=price=" in launch("explain", f"--workdir={shop}", "--text=a", "--cell=brand=")[2]
    with pytest.raises(InputError, match="no column 'price'"):
        shorttext_jax.load(shop).predict(NEW.drop(columns="price"))
    with pytest.raises(InputError, match="'brand', 'price'"):
        shorttext_jax.load(shop).predict(list(NEW.text))


def test_the_labels_cannot_be_a_column():
    with pytest.raises(InputError, match="holds the labels"):
        fitted("brand,Label")


def test_explain_shows_what_emptying_each_cell_would_do(shop, launch):
    model, row = shorttext_jax.load(shop), NEW[NEW.brand == "Acme"][:1]
    why = model.explain(row.text.item(), columns={"brand": "Acme", "price": row.price.item()})
    chances = model.predict_proba(pd.concat([row, row.assign(brand="")]))
    whole, without = chances[:, list(model.classes_).index(why.label)]
    (brand,) = (cell for cell in why.columns if cell.column == "brand")
    odds = np.log(whole / (1 - whole) * (1 - without) / without)
    assert brand.effect == pytest.approx(odds, abs=1e-3)
    assert odds > 1
    with pytest.raises(InputError, match=r"columns=\{'brand': '', 'price': ''\}"):
        model.explain(why.text)
    cells = "--cell=brand=Acme", f"--cell=price={row.price.item()}"
    assert launch("explain", f"--workdir={shop}", f"--text={why.text}", *cells)[1] == f"{why}\n"


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_later_model_keeps_what_the_columns_taught(name, tmp_path):
    fitted("brand,price", name).save(tmp_path)
    later = catalogue(120, seed=2)
    later = later.assign(brand=later.brand.replace({"Acme": "Apex"}))
    model = fitted("brand,price", name, later, init_from=tmp_path)
    assert model.score(NEW, NEW.label) > 0.9


def test_a_student_says_that_it_reads_no_columns(shop, launch, tmp_path):
    OLD.to_csv(data := tmp_path / "rows.csv", index=False)
    flags = f"--teacher={shop}", f"--data={data}", f"--workdir={tmp_path}/run", "--epochs=1"
    status, _, messages = launch("distill", *flags)
    assert (status, "student does not use the columns 'brand', 'price'" in messages) == (0, True)
    assert len(shorttext_jax.load(tmp_path / "run").predict(["a text"])) == 1
    assert (
        "accuracy_at_depth_1"
        in json.loads((tmp_path / "run/metrics.json").read_text())["validation"]
    )


def test_other_cells_are_another_run(shop):
    with pytest.raises(InputError, match="feature columns differ"):
        fitted("brand,price", table=OLD.assign(price=1), workdir=shop)
