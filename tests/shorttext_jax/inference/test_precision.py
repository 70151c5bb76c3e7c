"""The promise of --target_precision, by simulation."""

import numpy as np
import pytest
from scipy import stats

from shorttext_jax.inference.precision import RISK, assured_threshold, rounded_up

TARGET, DRAWS = 0.9, 1000
# The beta distribution of a model's probabilities, and the true chance of being right at each.
MODELS = {
    "good": ((4, 0.6), lambda p: p),
    "middling": ((1.2, 0.8), lambda p: p),
    "weak": ((2, 2), lambda p: p),
    "too bold": ((3, 0.4), lambda p: 0.97 * p**4),
    "just short everywhere": ((3, 1), lambda p: np.full_like(p, 0.89)),
}


def simulate(model, rows, labels_per_row=1):
    """The share of draws that miss, and the mean coverage: ours, Bonferroni's and the best."""
    (shape, chance), rng = MODELS[model], np.random.default_rng(0)
    everyone = np.sort(rng.beta(*shape, 200_000))[::-1]
    precisions = np.cumsum(chance(everyone)) / np.arange(1, len(everyone) + 1)
    grid, ranks = np.arange(100) / 100, np.tile(np.arange(labels_per_row), rows)
    found = []
    for _ in range(DRAWS):
        sure = rng.beta(*shape, rows)
        right = rng.random(rows) < chance(sure)
        labels = (values.repeat(labels_per_row) for values in (sure, right))
        ours = assured_threshold(*labels, ranks, TARGET)
        given = sure >= grid[:, None]
        p_values = stats.binom.sf((given & right).sum(axis=1) - 1, given.sum(axis=1), TARGET)
        found.append([2 if ours is None else ours, grid[p_values <= RISK / 100].min(initial=2)])
    covered = np.searchsorted(-everyone, -np.array(found))
    missed = (covered[:, 0] > 0) & (precisions[covered[:, 0] - 1] < TARGET)
    return missed.mean(), *covered.mean(axis=0) / len(everyone), np.mean(precisions >= TARGET)


@pytest.mark.parametrize("rows", [60, 2000])
@pytest.mark.parametrize("model", MODELS)
def test_it_misses_in_at_most_one_draw_in_20_and_covers_more_than_bonferroni(model, rows):
    missed, ours, bonferroni, best = simulate(model, rows)
    assert missed <= RISK
    if best > 0.3:
        assert ours >= bonferroni
        assert rows < 2000 or ours > 0.8 * best


def test_labels_that_are_right_or_wrong_together_count_once():
    assert simulate("middling", 500, labels_per_row=4)[0] <= RISK


@pytest.mark.parametrize("wrong", range(8))
def test_one_threshold_is_the_binomial_test(wrong):
    correct = np.arange(100) >= wrong
    found = assured_threshold(np.full(100, 0.97), correct, np.zeros(100, int), TARGET)
    passes = stats.binomtest(100 - wrong, 100, TARGET, alternative="greater").pvalue <= RISK
    assert found == (0.97 if passes else None)


@pytest.mark.parametrize(
    ("exact", "shown"), [(0.5, 0.5), (0.88821, 0.8883), (0.99999912345, 0.999999124), (1.0, 1.0)]
)
def test_a_threshold_is_shown_rounded_up_but_below_one(exact, shown):
    assert rounded_up(exact) == shown
