import inspect
import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gcn_jax
import pacs_jax
import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.estimator import estimator_class
from shorttext_jax.estimators.labels import label_names, label_values
from shorttext_jax.models import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
ESTIMATORS = {name: estimator_class(name) for name in MODELS}
ODD_TEXTS = ["", "   ", "zzzz qqqq", "猫", "soup " * 5000]


def arrays(folder):
    with np.load(folder / "model/arrays.npz") as saved:
        return {name: np.asarray(saved[name]).tobytes() for name in saved}


def test_python_and_the_launcher_fit_the_same_model(
    name, fit, trained, rows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = fit(name)
    assert not list(tmp_path.iterdir())
    model.save("saved")
    assert arrays(tmp_path / "saved") == arrays(trained(name))
    assert model.score(rows[120:], rows.label[120:]) == model.metrics_["test"]["accuracy"] > 0.9
    for loaded in (shorttext_jax.load(trained(name)), ESTIMATORS[name].load("saved/model")):
        assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
        np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_test_labels_and_held_out_contexts_and_paths_change_no_parameter(name, fit, rows, tmp_path):
    changed = rows.copy()
    changed.loc[rows.split == "test", "label"] = ["sport", "unheard of"] * 15
    changed.loc[rows.split != "train", "context"] = "novel words soup goal"
    for folder, table in {"one": rows, "two": changed}.items():
        more = {}
        if "gcn" in name:
            parents = np.where((table is changed) & (rows.split == "test"), "B > ", "A > ")
            settings = {"label_graph": "taxonomy"} if name == "gr_gcn" else {}
            more = {"taxonomy": parents + table.label}
            more["settings"] = settings
        fit(name, table, **more).save(tmp_path / folder)
    assert arrays(tmp_path / "one") == arrays(tmp_path / "two")


def test_any_text_gets_probabilities_that_do_not_depend_on_its_neighbours(name, trained, rows):
    model = shorttext_jax.load(trained(name))
    found = model.predict_proba([*ODD_TEXTS, *rows.text])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba(rows.text[:1]), found[5:6], atol=1e-5)
    assert model.predict_proba([]).shape == (0, 3)
    assert len(model.predict([])) == 0


def test_several_labels_a_row(name, fit, rows, tmp_path):
    labels = [[label] if label == "food" else [label, "outdoors"] for label in rows.label]
    model = fit(name, labels=labels, settings={"epochs": 40, "patience": 40})
    model.save(tmp_path)
    found = shorttext_jax.load(tmp_path).predict(rows[120:])
    assert np.mean([set(a) == set(b) for a, b in zip(found, labels[120:], strict=True)]) > 0.9
    assert model.metrics_["test"]["micro_f1"] > 0.95
    assert model.predict_proba(rows[121:122]).sum() > 1.5


def test_rows_with_none_of_the_classes_teach_that(name, fit, rows):
    labels = [[] if label == "food" else [label] for label in rows.label]
    settings = {"epochs": 40, "patience": 40, "class_weight": "balanced"}
    model = fit(name, labels=labels, settings=settings)
    found = model.predict(rows[120:])
    assert np.mean([a == b for a, b in zip(found, labels[120:], strict=True)]) > 0.9
    assert model.metrics_["test"]["rows"] == 30
    assert model.score(rows[120:], labels[120:]) == model.metrics_["test"]["accuracy"]
    assert model.predict(["", "xqzt"]) == [[], []]
    assert "None of the classes" in str(model.explain("soup bread cheese"))


def test_awkward_rows_train(name, fit, rows):
    table = rows.copy()
    table.loc[0, "label"], table.loc[149, "label"] = "once", "only in test"
    table.loc[3:9, "label"] = None
    table.loc[10:12, "text"] = ""
    model = fit(name, table, settings={"class_weight": "balanced"})
    assert model.classes_.tolist() == ["food", "once", "space", "sport"]
    assert model.metrics_["test"]["rows"] == 30
    assert 0.6 < model.metrics_["test"]["accuracy"] <= 29 / 30


def test_one_row_a_class_trains_without_validation(name, small):
    model = ESTIMATORS[name](**small[name] | {"epochs": 60}).fit(
        ["北京天气", "足球比赛"], ["天", "球"]
    )
    assert "validation" not in model.metrics_
    assert model.predict(["北京天气", "足球比赛"]).tolist() == ["天", "球"]


def test_integer_labels_come_back_in_numeric_order_after_loading(fit, rows, tmp_path):
    labels = rows.label.map({"food": 10, "space": 2, "sport": -1})
    fit("gr_gcn", labels=labels).save(tmp_path)
    model = shorttext_jax.load(tmp_path)
    assert model.classes_.tolist() == [-1, 2, 10]
    np.testing.assert_array_equal(model.predict(rows), labels)
    np.testing.assert_array_equal(model.classes_[model.predict_proba(rows).argmax(axis=1)], labels)


@pytest.mark.parametrize(
    ("labels", "names", "values"),
    [
        (np.array([3, 12]), [["3"], ["12"]], [3, 12]),
        (pd.Series([1, None], dtype="Int64"), [["1"], None], [1]),
        (pl.Series([0.5, None]), [["0.5"], None], [0.5]),
        (pa.array([True, False]), [["True"], ["False"]], [True, False]),
        (["NA", float("nan"), "", "007"], [["NA"], None, None, ["007"]], ["NA", "007"]),
        ([{2, 1}, []], [["1", "2"], []], [1, 2]),
        (pl.Series([["b", "a"], None]), [["a", "b"], None], ["a", "b"]),
        (sparse.csr_array([[1, 1], [0, 1]]), [["0", "1"], ["1"]], [0, 1, 1]),
        ([[1, 0, 1], [0, 0, 0], None], [["0", "2"], [], None], [0, 2]),
        (np.array([[4], [5]]), [["4"], ["5"]], [4, 5]),
    ],
)
def test_labels_survive_the_trip_through_text(labels, names, values):
    found, _, kind, _ = label_names(labels)
    assert found == names
    back = label_values([name for row in found for name in row or ()], kind).tolist()
    assert [(value, type(value)) for value in back] == [(value, type(value)) for value in values]


def test_arguments_and_mistakes(name, trained):
    estimator = ESTIMATORS[name]
    assert clone(estimator(seed=3)).get_params() == estimator().get_params() | {"seed": 3}
    assert "dropout" in inspect.signature(estimator).parameters
    with pytest.raises(TypeError, match="no argument 'droput'"):
        estimator(droput=0.1)
    with pytest.raises(InputError, match="dropout must be below 1"):
        estimator(dropout=1).fit(["a", "b"], [0, 1])
    with pytest.raises(NotFittedError):
        estimator().predict(["a"])
    with pytest.raises(InputError, match="single string"):
        estimator.load(trained(name)).predict("soup")
    with pytest.raises(InputError, match=r"shorttext_jax\.load opens any"):
        estimator.load(trained("gr_gcn" if name == "pacs" else "pacs"))


def test_a_saved_model_must_state_every_setting_and_no_other(trained, tmp_path):
    shutil.copytree(trained("pacs") / "model", tmp_path / "model")
    manifest = json.loads((tmp_path / "model/model.json").read_text())
    del manifest["config"]["activation"]
    (tmp_path / "model/model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"damaged.*activation"):
        shorttext_jax.load(tmp_path)
    manifest["config"]["novelty"] = 1
    (tmp_path / "model/model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="'novelty', from a newer"):
        shorttext_jax.load(tmp_path)


def test_importing_loads_no_jax_and_every_public_name_exists(spawn):
    code = (
        "import sys, pacs_jax, gcn_jax, launch.train, launch.predict; print('jax' in sys.modules)"
    )
    assert spawn("-c", code).communicate()[0] == "False\n"
    for package in (pacs_jax, gcn_jax, shorttext_jax):
        assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
