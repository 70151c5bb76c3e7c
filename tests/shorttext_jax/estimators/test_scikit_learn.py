import concurrent.futures
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_no_attributes_set_in_init,
    check_parameters_default_constructible,
    check_set_params,
)

import shorttext_jax
from gcn_jax import GRGCNPlusClassifier
from pacs_jax import PACSPlusClassifier
from shorttext_jax import InputError

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


def test_a_grid_search_over_a_pipeline(name, trained, rows):
    model = shorttext_jax.load(trained(name))
    pipeline = make_pipeline(FunctionTransformer(lambda texts: [t.upper() for t in texts]), model)
    parameter = f"{type(model).__name__.lower()}__seed"
    folds = [(np.arange(90), np.arange(90, 150))]
    search = GridSearchCV(pipeline, {parameter: [1]}, cv=folds, error_score="raise")
    assert search.fit(rows.text.tolist(), rows.label).best_score_ > 0.8
    assert search.best_estimator_[-1].seed == 1


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_cross_validation_reaches_the_whole_graph(scoring, rows, edges, small):
    mute, as_long = rows.assign(text="the same"), edges[:150].sample(frac=1, random_state=0)
    model = GRGCNPlusClassifier(**small["gr_gcn_plus"])
    folds = [(np.flatnonzero(rows.index % 5), np.flatnonzero(rows.index % 5 == 0))]
    found = cross_validate(
        model,
        mute,
        mute.label,
        scoring=scoring,
        cv=folds,
        params={"edges": as_long},
        return_estimator=True,
    )
    assert found["test_score"].tolist() == [1]
    fitted = pickle.loads(pickle.dumps(found["estimator"][0]))._model
    assert fitted.scorer.graph.adjacency.nnz // 2 + len(fitted.later_links.edges) == 150


def test_cross_val_predict_keeps_a_table_of_edges_whole(rows, edges, small, monkeypatch):
    def fit(self, X, y, **arguments):
        sizes.append(len(arguments["edges"]))
        return self

    sizes = []
    monkeypatch.setattr(GRGCNPlusClassifier, "_fit", fit)
    monkeypatch.setattr(GRGCNPlusClassifier, "predict", lambda self, X: X.label)
    pipeline = Pipeline([("graph", GRGCNPlusClassifier())])
    monkeypatch.setattr(GRGCNPlusClassifier, "__sklearn_is_fitted__", lambda self: True)
    cross_val_predict(pipeline, rows, rows.label, cv=2, params={"graph__edges": edges[:150]})
    assert sizes == [150, 150]


def test_a_runs_names_of_edge_columns_hold_in_python(launch, train_flags, edges, tmp_path):
    names = {"source": "from", "target": "to"}
    edges.rename(columns=names).to_csv(tmp_path / "edges.csv")
    flags = train_flags("gr_gcn", tmp_path / "run", edges=tmp_path / "edges.csv")
    assert launch("train", *flags, "--edge_columns=from,to")[0] == 0
    model = shorttext_jax.load(tmp_path / "run")
    link = pd.DataFrame({"source": ["new"], "target": ["001"]})
    for table in (link, link.rename(columns=names)):
        assert model.predict([""], ids=["new"], edges=table, threshold=0.4).tolist() == ["space"]


def test_score_compares_labels_by_value(fit, rows):
    numbers = rows.label.map({"food": 1, "space": 2, "sport": 3})
    model = fit("student", labels=numbers, settings={"epochs": 20})
    with_gaps = numbers.where(rows.index % 2 == 0)
    assert model.score(rows, with_gaps) == np.mean((model.predict(rows) == numbers)[::2]) > 0.9


def test_marks_score_a_model_of_named_classes_by_name_or_in_their_order(trained, rows):
    model, marks = shorttext_jax.load(trained("pacs_plus")), pd.get_dummies(rows.label)
    expected = model.score(rows, rows.label)
    assert model.score(rows, marks.iloc[:, ::-1]) == model.score(rows, marks.values) == expected


def test_an_indicator_matrix_keeps_a_column_that_is_never_1(fit, rows, tmp_path):
    marks = np.insert(pd.get_dummies(rows.label).to_numpy(int), 1, 0, axis=1)
    fit("pacs_plus", labels=marks.tolist()).save(tmp_path)
    model = shorttext_jax.load(tmp_path)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert np.mean(model.predict(rows) == marks) > 0.98
    assert np.mean((model.predict_proba(rows) > 0.5) == marks) > 0.98
    assert model.score(rows, marks) > 0.9


def test_columns_as_matrices_and_class_weights_as_a_dict(small, rows):
    texts, labels = rows[["text"]].to_numpy(), rows[["label"]].to_numpy()
    weights = rows.label.map({"food": 5, "space": 1, "sport": 1}).to_numpy()[:, None]
    settings = small["student"]
    by_row = shorttext_jax.create("student", **settings).fit(texts, labels, weights)
    by_class = shorttext_jax.create("student", **settings, class_weight={"food": 5})
    found = by_class.fit(rows.text, rows.label).predict_proba(texts)
    np.testing.assert_array_equal(found, by_row.predict_proba(rows.text))
    with pytest.raises(InputError, match="class_weight names 'fod'"):
        by_class.set_params(class_weight={"fod": 5}).fit(rows.text, rows.label)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks(name):
    model = shorttext_jax.create(name)
    assert {check["status"] for check in check_estimator(model)} == {"passed"}
    # It skips these for any estimator of texts, though they need no data.
    check_no_attributes_set_in_init(name, model)
    check_parameters_default_constructible(name, model)
    check_set_params(name, model)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"dropout": 2}, {}, "^dropout must be below 1"),
        ({"encoder": "./--absent"}, {}, "'./--absent'.*pass encoder='none' to"),
        ({}, {"y": ["a", "a"]}, "or check y.$"),
        ({}, {"X": ["", ""]}, "Check X.$"),
        ({}, {"X": ["one", "one"], "ids": [1, 1]}, "pass multi_label=True if"),
        ({}, {"edges": pd.DataFrame({"a": [1]})}, r"with edge_columns='SOURCE,TARGET\[,WEIGHT\]'"),
    ],
)
def test_messages_name_arguments(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        GRGCNPlusClassifier(**settings).fit(**{"X": ["one", "two"], "y": ["a", "b"]} | arguments)


def test_joblib_and_threads_give_the_same_probabilities(name, trained, rows, tmp_path):
    model = shorttext_jax.load(trained(name))
    joblib.dump(model, tmp_path / "model.joblib")
    copy = joblib.load(tmp_path / "model.joblib")
    parts = [rows[start : start + 25] for start in range(0, 150, 25)]
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        found = list(threads.map(copy.predict_proba, parts))
    np.testing.assert_allclose(np.concatenate(found), model.predict_proba(rows), atol=1e-5)


def test_every_kind_of_column_is_the_same_input(trained, rows):
    model, texts = shorttext_jax.load(trained("pacs_plus")), rows.text[:6].tolist()
    frames = pl.DataFrame({"text": texts}), pa.table({"text": texts})
    for column in (np.array(texts), tuple(texts), pl.Series(texts), pa.array(texts), *frames):
        assert model.predict(column).tolist() == rows.label[:6].tolist()


def test_embeddings_separate_the_classes(name, trained, rows):
    model = shorttext_jax.load(trained(name))
    vectors = model.transform(rows)
    probe = LogisticRegression().fit(vectors[:99], rows.label[:99])
    assert probe.score(vectors[99:], rows.label[99:]) > 0.9
    assert model.transform([]).shape == (0, vectors.shape[1])


def test_the_heavier_of_two_contradicting_rows_wins(name, fit, rows):
    table = rows.assign(context="")
    table.loc[rows.label != "sport", "text"] = "soup rocket"
    table = table.assign(split=table.split.replace("validation", "test"))
    table.loc[(table.label == "sport") & (table.index > 120), "split"] = "validation"
    for heavy in ("food", "space"):
        weights = np.where(table.label == heavy, 10, 1)
        more = {"edges": None} if "gcn" in name else {}
        model = fit(name, table, sample_weight=weights, **more)
        assert model.predict(["soup rocket"]).tolist() == [heavy]


def test_a_weight_of_zero_removes_a_label_and_a_negative_one_is_refused(fit, rows):
    model = fit("pacs_plus", sample_weight=rows.label != "sport")
    assert model.classes_.tolist() == ["food", "space"]
    with pytest.raises(InputError, match="sample_weight must be 150 numbers"):
        fit("pacs_plus", sample_weight=-np.ones(150))


def test_an_unfitted_model_says_so():
    model = PACSPlusClassifier()
    for call in (model.predict_proba, model.transform, lambda texts: model.explain(*texts)):
        with pytest.raises(NotFittedError):
            call(["soup"])


def test_importing_changes_no_global_state(spawn):
    code = """
import logging, os, absl.logging, jax, sklearn  # which make changes of their own
from absl import flags
def state():
    root = logging.getLogger()
    return root.level, root.handlers[:], set(flags.FLAGS), dict(jax.config.values), dict(os.environ)
before = state()
import launch.train, launch.predict, launch.evaluate, launch.explain, shorttext_jax
from pacs_jax import *
from gcn_jax import *
print(state() == before)
"""
    assert spawn("-c", code).communicate()[0] == "True\n"
