"""The parts of a search for a shortlist, each against dense arithmetic or a library."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.metrics import ndcg_score

from shorttext_jax.data.tree import Level
from shorttext_jax.evaluation.listed import Listed
from shorttext_jax.evaluation.metrics import ranking_metrics
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.search import indexes, rival_svm, tuning
from shorttext_jax.experts.search.votes import votes
from shorttext_jax.experts.shortlist import merged
from shorttext_jax.experts.sureness import AboutOneLabel
from shorttext_jax.inference.doubts import blocks_of, doubted
from shorttext_jax.inference.nodes import likeliest_nodes
from shorttext_jax.util.sparse_rows import paired_products
from shorttext_jax.util.vectors import unit_length


def _sparse(rows, columns, density, seed):
    shape = rows, columns
    return sparse.random_array(shape, density=density, format="csr", dtype=np.float32, rng=seed)


def _highest(scores, count):
    return np.where(scores >= np.sort(scores)[:, -count, None], scores, 0)


@pytest.fixture
def listed():
    rng = np.random.default_rng(0)
    classes = np.argsort(rng.random((70, 40)))[:, :6]
    logits = np.hstack([3 * rng.normal(size=(70, 6)) + 3, rng.normal(size=(70, 1))])
    return Listed(classes, logits.astype(np.float32), 40)


def test_paired_products_are_entries_of_the_full_product():
    queries, others = _sparse(40, 30, 0.1, 0), _sparse(25, 30, 0.3, 1)
    chosen = np.random.default_rng(0).integers(25, size=(40, 7))
    expected = np.take_along_axis((queries @ others.T).toarray(), chosen, axis=1)
    np.testing.assert_allclose(paired_products(queries, others, chosen), expected, rtol=1e-5)


def test_a_small_ngram_index_is_exact():
    queries, entries = _sparse(300, 50, 0.1, 0), _sparse(80, 50, 0.2, 1)
    found = indexes.NgramIndex.of(entries).nearest(queries, 5).toarray()
    np.testing.assert_allclose(found, _highest((queries @ entries.T).toarray(), 5), rtol=1e-5)


def test_a_query_passes_over_its_commonest_features_and_keeps_the_rare_one():
    entries = np.zeros((3000, 30), np.float32)
    entries[:, :29], entries[1234, 29] = 0.01, 1
    index = indexes.NgramIndex.of(sparse.csr_array(entries))
    found = index.nearest(sparse.csr_array(np.ones((1, 30), np.float32)), 1)
    assert found.indices.tolist() == [1234]
    assert 1 <= found.data[0] < 1.1  # The whole product is 1.29.


def test_vectors_in_cells_give_nearly_the_exact_neighbours(monkeypatch):
    monkeypatch.setattr(indexes, "_VECTORS_PER_CELL", 20)
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(50, 16))
    vectors = centres[rng.integers(50, size=2100)] + 0.3 * rng.normal(size=(2100, 16))
    queries, entries = np.split(unit_length(vectors).astype(np.float32), [100])
    exact, in_cells = (indexes.VectorIndex.of(entries, most) for most in (2000, 100))
    expected = _highest(queries @ exact.precise.T, 5)
    np.testing.assert_allclose(exact.nearest(queries, 5).toarray(), expected, atol=1e-5)
    assert len(in_cells.centres) == 100
    assert (
        np.isclose(in_cells.nearest(queries, 5).toarray(), expected, atol=1e-3).all(1).mean() > 0.95
    )


def test_a_class_gets_its_nearest_entry_and_its_share_of_the_votes():
    cosines, labels = _sparse(9, 20, 0.4, 0), _sparse(20, 6, 0.3, 1).sign()
    found, near = votes("rows", cosines, labels, 3.0), cosines.toarray()
    nearest = (near[:, :, None] * labels.toarray()).max(axis=1)
    shares = special.softmax(np.where(near > 0, 3 * near, -np.inf), axis=1) @ labels
    np.testing.assert_allclose(found["rows_nearest"].toarray(), nearest)
    np.testing.assert_allclose(found["rows_vote"].toarray() ** 2, shares, rtol=1e-4)


def test_a_shortlist_prefers_what_several_searches_found_and_is_always_full():
    first = sparse.csr_array([[0, 0, 0, 9.0, 8, 0], [0, 0, 0, 0, 0, 1]])
    second = sparse.csr_array([[0, 0, 0.9, 0, 0.1, 0.5], [0] * 6])
    assert merged([first, second], 1).tolist() == [[4], [5]]
    assert np.sort(merged([first, second], 3)).tolist() == [[2, 3, 4], [0, 1, 5]]


def test_each_rival_svm_minimises_its_own_loss_at_the_fixed_bias(monkeypatch):
    monkeypatch.setattr(rival_svm, "_PASSES", 200)
    features, rng = _sparse(30, 12, 0.4, 0), np.random.default_rng(0)
    signs, weights = rng.choice([1.0, -1, -1, 0], (4, 30)), rng.uniform(0.5, 2, 30)
    found = rival_svm.fit_against_rivals(features, sparse.csr_array(signs), weights, 0.3).toarray()
    for sides, coefficients in zip(signs, found, strict=True):

        def loss(w, sides=sides):
            shortfalls = np.maximum(1 - sides * (features @ w + rival_svm._BIAS), 0)
            return w @ w / 2 + 0.3 * (abs(sides) * weights) @ shortfalls**2

        np.testing.assert_allclose(coefficients, optimize.minimize(loss, np.zeros(12)).x, atol=0.06)


@pytest.mark.parametrize("multi_label", [False, True])
def test_listed_logits_rank_and_doubt_as_their_dense_form_does(listed, multi_label):
    short, whole = (Ranking.of([each], multi_label, 9) for each in (listed, listed.dense()))
    np.testing.assert_array_equal(short.classes, whole.classes)
    np.testing.assert_allclose(short.probabilities, whole.probabilities, rtol=1e-4)
    truth = sparse.eye_array(40, dtype=bool, format="csr")[np.arange(70) % 40]
    rest = truth, list(map(str, range(40))), np.arange(40.0), multi_label
    short, whole = (
        {
            (row, *labels)
            for row, labels, _ in doubted(blocks_of(np.arange(70), x, *rest), multi_label)
        }
        for x in (listed, listed.dense())
    )
    assert short == whole != set()


def test_listed_logits_give_the_nodes_that_their_dense_form_does(listed):
    names = list(map(str, range(40)))
    levels = Level.all_of(names, [(str(int(name) % 7), name) for name in names])
    short, whole = (likeliest_nodes(levels, each) for each in (listed, listed.dense()))
    np.testing.assert_array_equal(short[0], whole[0])
    np.testing.assert_allclose(short[1], whole[1], rtol=1e-4)


def test_ranking_metrics_are_scikit_learns():
    logits, truth = np.random.default_rng(0).normal(size=(60, 50)), _sparse(60, 50, 0.06, 0) > 0
    found, labels = ranking_metrics(Ranking.of([logits], True), truth, True), truth.toarray()
    logits, labels = logits[labels.any(axis=1)], labels[labels.any(axis=1)]
    among_five = (_highest(logits, 5) != 0) & labels
    assert found == pytest.approx(
        {
            "ndcg_at_5": ndcg_score(labels, logits, k=5),
            "precision_at_1": ndcg_score(labels, logits, k=1),
            "recall_at_5": np.mean(among_five.sum(axis=1) / labels.sum(axis=1)),
        }
    )


def test_with_no_labelled_row_a_text_gets_its_best_class_unless_it_is_near_no_name():
    cosines = np.random.default_rng(0).normal(0.1, 0.05, (30, 8)).clip(max=0.15)
    cosines[:28, 2], cosines[0, 5] = 0.5, 0.5
    given = AboutOneLabel.fit(cosines).of(10 * cosines, cosines) > 0
    assert [np.flatnonzero(row).tolist() for row in given] == [[2, 5], *[[2]] * 27, [], []]


def test_the_loss_of_tuning_on_a_book_is_its_formula():
    rng = np.random.default_rng(0)
    vectors, classes, sizes = rng.normal(size=(3, 5)), rng.normal(size=(4, 5)), [1.0, 2, 3, 9]
    truth = np.array([[1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    odds = sizes * np.exp(unit_length(vectors) @ unit_length(classes).T / 0.05)
    logs = np.log(odds / odds.sum(axis=1, keepdims=True))
    found = tuning.class_loss(*map(jnp.asarray, (vectors, classes, np.log(sizes), truth)))
    np.testing.assert_allclose(found, [-logs[0, 0], -logs[1, [1, 3]].mean(), 0], atol=1e-3)


def test_a_batch_is_contrasted_with_its_own_classes_and_then_with_its_shortlists():
    own = sparse.csr_array(np.eye(50, dtype=bool)[[7, 30]])
    shortlists, rng = np.array([[7, 1, 2], [3, 2, 4]]), np.random.default_rng(0)
    assert set(tuning._contrasted(own, shortlists, 2, rng)) == {7, 30}
    found = tuning._contrasted(own, shortlists, 10, rng)
    assert (set(found[:6]), len(set(found))) == ({7, 30, 1, 2, 3, 4}, 10)
