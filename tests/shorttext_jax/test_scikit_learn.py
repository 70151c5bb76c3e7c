import concurrent.futures

import joblib
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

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


def test_cross_validation_reaches_the_graph(rows, edges, small):
    mute = rows.assign(text="the same")
    model = GRGCNPlusClassifier(**small["gr_gcn_plus"])
    folds = [(np.flatnonzero(rows.index % 5), np.flatnonzero(rows.index % 5 == 0))]
    scores = cross_val_score(model, mute, mute.label, cv=folds, params={"edges": edges})
    assert scores.tolist() == [1]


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
