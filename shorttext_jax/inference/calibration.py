"""Calibrates probabilities, so that a label given at 90% is right nine times in ten."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.evaluation.listed import Listed, Logits, SomeLogits, changed, listed_truth
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.blend import fit_weights
from shorttext_jax.inference.precision import (
    Confidences,
    Correct,
    assured_threshold,
    required_threshold,
)

Scores = Float[np.ndarray, "rows classes"]

_BINS = 15
_PRIOR_DEVIATION = 0.45  # of the scale and the offset
_LEAST_SCALE = 0.05  # above zero, so that calibration never changes a row's best class
_MOST_CHANGE = 1.0  # of the scale's logarithm, and of the bend
_LEAST_RECORDED = 0.02  # the probability of a row's further labels


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Holds a rescaling of the logits, and how its labels fared on held-out rows."""

    line: Float[np.ndarray, " 2"]  # scale and offset
    confidences: Confidences
    correct: Correct
    ranks: Int[np.ndarray, " labels"]  # each label's place in its row
    bend: Float[np.ndarray, ""]

    @classmethod
    def none(cls) -> Self:
        """Returns a calibration that changes nothing, and has no held-out rows."""
        return cls(
            np.array([1, 0], np.float32),
            np.zeros(0),
            np.zeros(0, bool),
            np.zeros(0, int),
            np.zeros(()),
        )

    @classmethod
    def fit(cls, logits: Logits, truth: sparse.csr_array, multi_label: bool) -> Self:
        """Fits a temperature, and an offset that matters only with several labels a row.

        With one label a row, a row of `truth` may also hold probabilities.
        """
        if isinstance(logits, Listed):  # The rest is then one more class.
            scores, answers = logits.logits, sparse.csr_array(listed_truth(logits.classes, truth))
        else:
            scores, answers = logits, truth
        experts = np.stack([scores, np.ones_like(scores)])
        line = fit_weights(
            experts, answers, multi_label, cls.none().line, np.full(2, _PRIOR_DEVIATION)
        )
        line[0] = max(line[0], _LEAST_SCALE)
        scale, bend = (1.0, 0.0) if multi_label else _scale_and_bend(line[0] * scores, answers)
        line[0] *= scale
        fitted = dataclasses.replace(cls.none(), line=line, bend=np.array(bend))
        ranking = Ranking.of([fitted.apply(logits)], multi_label)
        return fitted.recording(ranking, truth > 0.5, multi_label)

    def recording(self, ranking: Ranking, truth: sparse.csr_array, multi_label: bool) -> Self:
        """Returns the same rescaling, with these rows as those that back `threshold_for`."""
        listed = ranking.chosen(_LEAST_RECORDED if multi_label else None)
        listed[:, 0] = True
        labels = ranking.probabilities[listed], ranking.correct(truth)[listed], listed.nonzero()[1]
        return type(self)(self.line, *labels, self.bend)

    @property
    def is_fitted(self) -> bool:
        return bool(len(self.correct)) or self.line.tolist() != [1, 0]

    def apply(self, logits: SomeLogits) -> SomeLogits:
        return changed(logits, self._rescaled)

    def _rescaled(self, logits: Scores) -> Scores:
        scaled = self.line[0] * logits + self.line[1]
        return _bent(scaled, float(self.bend)) if self.bend else scaled

    def threshold_for(self, precision: float) -> float:
        """Returns a threshold at which similar rows reach `precision`, with 95% confidence."""
        test = functools.partial(assured_threshold, self.confidences, self.correct, self.ranks)
        return required_threshold(test, precision, int(np.sum(self.ranks == 0)))


def _best_probability(logits: Scores) -> Float[np.ndarray, " rows"]:
    return 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1, dtype=np.float64)


def _bent(logits: Scores, bend: float) -> Scores:
    """Gives each row a temperature. A negative bend flattens sure rows and sharpens unsure ones."""
    factors = np.exp(bend * (_best_probability(logits) - 0.5))
    return logits * factors[:, None].astype(logits.dtype)


def _scale_and_bend(logits: Scores, truth: sparse.csr_array) -> tuple[float, float]:
    """Returns the scale and bend that minimise the squared error of the top probability.

    Fitting the likelihood alone would let a few true classes with very low scores flatten every
    row.
    """
    correct = truth[np.arange(len(logits)), logits.argmax(axis=1)]

    def error(change: np.ndarray) -> float:
        confidences = _best_probability(_bent(math.exp(change[0]) * logits, change[1]))
        return np.sum((confidences - correct) ** 2) + change @ change  # few rows change little

    bounds, step = [(-_MOST_CHANGE, _MOST_CHANGE)] * 2, {"eps": 1e-3, "ftol": 1e-6}
    log_scale, bend = scipy.optimize.minimize(error, np.zeros(2), bounds=bounds, options=step).x
    return math.exp(log_scale), bend


def wilson_interval(
    share: np.ndarray | float, count: np.ndarray | float, deviations: float = 1.96
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the two ends of Wilson's interval for a share of `count` rows, by default at 95%."""
    pull = deviations**2 / count
    spread = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - spread) / (1 + pull), (share + pull / 2 + spread) / (1 + pull)


def reliability(
    confidences: Confidences, correct: Correct
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the size, mean confidence and precision of each bin that has any labels."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    sizes = np.bincount(bins)
    claimed, found = (np.bincount(bins, values)[sizes > 0] for values in (confidences, correct))
    sizes = sizes[sizes > 0]
    return sizes, claimed / sizes, found / sizes


def calibration_error(confidences: Confidences, correct: Correct) -> float:
    """Returns the expected calibration error: the mean gap between confidence and precision."""
    sizes, claimed, found = reliability(confidences, correct)
    return float(np.average(np.abs(claimed - found), weights=sizes)) if len(sizes) else 0.0
