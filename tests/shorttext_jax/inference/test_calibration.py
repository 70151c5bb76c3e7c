import numpy as np
import pytest
from scipy import sparse, special, stats
from sklearn.linear_model import LogisticRegression

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.experts.blend import fit_weights
from shorttext_jax.inference.calibration import Calibration, calibration_error, wilson_interval


def drawn(rows, seed):
    """Logits that are exactly right, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    logits = 3 * rng.normal(size=(rows, 5)).astype(np.float32)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, sparse.csr_array(np.eye(5, dtype=bool)[labels])


@pytest.mark.parametrize("distortion", [0.4, 3.0])
def test_calibration_undoes_a_temperature(distortion):
    logits, truth = drawn(20_000, seed=0)
    calibration = Calibration.fit(distortion * logits, truth, multi_label=False)
    assert calibration.line[0] == pytest.approx(1 / distortion, rel=0.03)
    assert calibration_error(calibration.confidences, calibration.correct) < 0.01


def test_a_few_hopeless_rows_do_not_make_the_others_timid():
    logits, truth = drawn(20_000, seed=0)
    logits[np.arange(400), truth.indices[:400]] = -40
    calibration = Calibration.fit(logits, truth, multi_label=False)
    assert calibration_error(calibration.confidences, calibration.correct) < 0.02


def test_rows_may_be_too_sure_at_the_top_and_too_timid_at_the_bottom():
    logits, truth = drawn(20_000, seed=0)
    sureness = special.softmax(logits, axis=1).max(axis=1, keepdims=True)
    calibration = Calibration.fit(logits * np.exp(1.5 * (sureness - 0.7)), truth, False)
    assert calibration.bend < -0.5
    assert calibration_error(calibration.confidences, calibration.correct) < 0.015


def test_a_multi_label_blend_is_logistic_regression():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 5000, 4)).astype(np.float32)
    labels = rng.random((5000, 4)) < special.expit(2 * scores[0] - scores[1])
    expected = LogisticRegression(C=1e6, fit_intercept=False)
    expected.fit(scores.reshape(2, -1).T, labels.ravel())
    found = fit_weights(scores, sparse.csr_array(labels), True, np.ones(2), np.ones(2))
    np.testing.assert_allclose(found, expected.coef_[0], atol=0.02)


def test_the_threshold_gives_the_precision_on_other_rows():
    threshold = Calibration.fit(*drawn(5000, seed=0), False).threshold_for(0.95)
    logits, truth = drawn(50_000, seed=1)
    covered = special.softmax(logits, axis=1).max(axis=1) >= threshold
    right = logits.argmax(axis=1) == truth.indices
    assert 0.945 < right[covered].mean() < 0.97


def test_rows_of_one_probability_stand_or_fall_together():
    labels = np.repeat([0.99, 0.6], 100), np.array([True] * 150 + [False] * 50), np.zeros(200, int)
    calibration = Calibration(np.array([1.0, 0]), *labels, np.zeros(()))
    assert calibration.threshold_for(0.9) == 0.99
    with pytest.raises(InputError, match=r"the most is 97%. It takes at least 299 rows"):
        calibration.threshold_for(0.99)
    with pytest.raises(InputError, match="endlessly many"):
        calibration.threshold_for(1)
    with pytest.raises(InputError, match="needs validation rows"):
        Calibration.none().threshold_for(0.5)


def test_the_error_and_the_interval_against_their_definitions():
    confidences, correct = np.array([1, 0.95, 0.5, 0.5, 0.5]), np.array([1, 0, 1, 1, 1], bool)
    assert calibration_error(confidences, correct) == pytest.approx((2 * 0.475 + 3 * 0.5) / 5)
    expected = stats.binomtest(17, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(17 / 20, 20), expected, atol=1e-4)


def test_a_text_with_nothing_to_read_gets_even_odds_and_no_assured_label(name, trained):
    model, texts = shorttext_jax.load(trained(name)), ["", "xqzt! zzz", "...", "soup bread cheese"]
    np.testing.assert_allclose(model.predict_proba(texts)[:3], 1 / 3, atol=0.005)
    assert model.predict(texts, target_precision=0.1).tolist()[:3] == [None] * 3
    assert model.predict(texts, threshold=0.5).tolist() == [None, None, None, "food"]


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus", "gr_gcn"])
def test_a_misspelt_word_is_read_by_its_letters(name, trained):
    assert shorttext_jax.load(trained(name)).predict(["cheesse"], threshold=0.5) == ["food"]


@pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
def test_unseen_codes_are_read_and_punctuation_is_not(small):
    rng, kinds = np.random.default_rng(0), np.array(["BLT", "NT", "WSH"] * 30)
    codes = [f"{kind}{rng.integers(10**5, 10**6)}" for kind in kinds]
    model = shorttext_jax.create("pacs_plus", **small["pacs_plus"])
    model.fit([f"{code} !!!" for code in codes[:60]], kinds[:60])
    assert model.predict(codes[60:], threshold=0.6).tolist() == kinds[60:].tolist()
    np.testing.assert_allclose(model.predict_proba(["!!!", "xqzt!"]), 1 / 3, atol=0.005)


@pytest.mark.parametrize("name", ["gr_gcn", "gr_gcn_plus"])
def test_edges_make_up_for_words(name, trained):
    model = shorttext_jax.load(trained(name))
    assert model.predict(["zzz"], ids=["120"], threshold=0.5).tolist() == ["food"]
