import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from shorttext_jax.experts import linear, svm_solver
from shorttext_jax.text.ngrams import Ngrams


def test_ngrams_give_the_cosines_of_scikit_learns_tfidf(rows):
    texts = rows.text[:40].tolist()
    kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (3, 5)}
    parts = [TfidfVectorizer(sublinear_tf=True, **kind).fit_transform(texts) for kind in kinds]
    expected, ngrams = sparse.hstack(parts), Ngrams.fit(texts)
    found = ngrams.transform(texts)
    np.testing.assert_allclose((found @ found.T).toarray(), (expected @ expected.T).toarray(), 1e-4)

    expected, found = TfidfVectorizer(sublinear_tf=True).fit_transform(texts), ngrams.words(texts)
    np.testing.assert_allclose((found @ found.T).toarray(), (expected @ expected.T).toarray(), 1e-4)
    assert ngrams.transform(["", "猫"]).nnz == ngrams.words([]).shape[0] == 0


@pytest.fixture
def problem(rows):
    labels = rows.label.factorize()[0]
    features = Ngrams.fit(rows.text.tolist()).transform(rows.text.tolist())
    return features, sparse.csr_array(np.eye(3, dtype=bool)[labels]), labels


def test_the_margins_are_those_of_scikit_learns_svm(problem):
    features, indicator, labels = problem
    weights = np.linspace(0.5, 2, len(labels))
    found = linear.LinearModel.fit(features, indicator, weights, 0.3, 0).margins(features)
    expected = LinearSVC(C=0.3).fit(features, labels, weights).decision_function(features)
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_a_sample_of_the_negatives_does_nearly_as_well(problem, monkeypatch):
    features, indicator, labels = problem
    whole = linear.LinearModel.fit(features, indicator, np.ones(150), 0.3, 0).margins(features)
    for constant, value in (("", 60), ("_PER_POSITIVE", 1), ("_IN_ALL", 0)):
        monkeypatch.setattr(svm_solver, f"_NEGATIVES{constant}", value)
    sampled = linear.LinearModel.fit(features, indicator, np.ones(150), 0.3, 0).margins(features)
    assert 0 < np.abs(sampled - whole).mean() < 0.1
    assert (sampled.argmax(axis=1) == labels).all()


def test_processes_share_the_classes_and_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    features = sparse.csr_array((rng.random((60, 20)) < 0.3).astype(np.float32))
    inputs = features, sparse.csr_array(np.eye(5, dtype=bool)[np.arange(60) % 5]), np.ones(60), 1, 0
    alone = linear.LinearModel.fit(*inputs)
    monkeypatch.setattr("shorttext_jax.experts.svm_solver._WORTH_JOBS", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    np.testing.assert_array_equal(
        linear.LinearModel.fit(*inputs).margins(features), alone.margins(features)
    )
