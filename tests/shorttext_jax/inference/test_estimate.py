import numpy as np
import pytest
from scipy import stats

from shorttext_jax.inference.doubts import Block, doubted
from shorttext_jax.inference.estimate import Checks, Estimate
from shorttext_jax.runs.rounds import Round, followed_by, progress


def checks(right, wrong, copies=1):
    answers = np.repeat([True, False], [right, wrong]).repeat(copies)
    return Checks(answers, np.full(len(answers), 0.8), np.arange(right + wrong).repeat(copies))


@pytest.mark.parametrize(("right", "wrong"), [(70, 30), (25, 0), (0, 25)])
def test_a_count_has_wilsons_interval_however_often_its_rows_are_copied(right, wrong):
    wanted = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
    for copies in (1, 3):
        found = Estimate.counted(checks(right, wrong, copies))
        assert (found.low, found.high) == pytest.approx(wanted, abs=1e-3)
        assert found.low <= found.accuracy <= found.high
        assert found.accuracy < 0.97


@pytest.mark.parametrize(("boast", "most_error"), [(0, 0.02), (0.2, 0.045)])
def test_the_powered_interval_holds_even_if_the_probabilities_are_too_high(boast, most_error):
    rng, found = np.random.default_rng(0), []
    truth = 0.8 * (1 - boast)
    for _ in range(300):
        sure, claims = rng.beta(2, 0.5, 90), rng.beta(2, 0.5, 1500)
        rows = Checks(rng.random(90) < sure * (1 - boast), sure, np.arange(90))
        found.append(Estimate.prediction_powered(rows, claims))
    assert np.mean([each.low <= truth <= each.high for each in found]) > 0.92
    assert np.mean([abs(each.accuracy - truth) for each in found]) < most_error


def test_test_rows_prevail_if_they_are_many_or_far_off():
    earlier = Estimate.counted(checks(800, 200))
    assert earlier.updated(checks(4150, 850)).accuracy == pytest.approx(0.83, abs=0.002)
    assert earlier.updated(checks(40, 60)).accuracy == pytest.approx(0.4, abs=0.01)
    assert earlier.updated(checks(9, 1)).accuracy < 0.87


def test_a_row_is_not_doubted_for_being_of_a_rare_class():
    chances = np.array([[0.9, 0.05, 0.05]] * 2)
    truth = np.array([[False, True, False], [False, False, True]])
    block = Block(np.arange(2), chances, truth, list("abc"), np.array([40, 40, 3]))
    assert doubted([block], multi_label=False) == [(0, ["a"], 0.9)]


def test_rounds_follow_each_other_only_on_the_same_rows():
    def made(labels, accuracy, texts="t"):
        return Round(labels, accuracy, accuracy - 0.06, accuracy + 0.06, texts, str(labels))

    rounds = followed_by([made(100, 0.7)], made(200, 0.8), continues=False)
    assert "helped" in progress(rounds)
    assert followed_by(rounds, made(200, 0.71), continues=False) == [
        made(100, 0.7),
        made(200, 0.71),
    ]
    assert "no clear difference" in progress([made(100, 0.7), made(200, 0.71)])
    assert "did not help" in progress([made(100, 0.7), made(200, 0.6)])
    assert len(followed_by(rounds, made(50, 0.6, "other"), continues=False)) == 1
    assert len(followed_by(rounds, made(50, 0.6, "other"), continues=True)) == 3
