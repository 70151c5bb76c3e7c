"""Estimates a model's accuracy on new rows, with a 95% interval. See docs/estimate.md."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from shorttext_jax.inference.calibration import wilson_interval

FEWEST_ROWS = 20
"""With fewer rows to judge by, there is no estimate."""

# Two honest figures for one model differ by about this much, apart from sampling error.
_USUAL_GAP = 0.025
# Twice the labels add about this times the squared accuracy to its logit, give or take as much.
_GAIN_PER_DOUBLING = 0.4
_FOLD_INFLATION = 1.3  # of the variance, since rows that teach each other's folds err together
_FINAL_MODEL_DEVIATION = 0.01  # of the saved model's calibration from that of the folds


class Checks(NamedTuple):
    """Labelled rows, each scored by a model that had not seen it."""

    right: Bool[np.ndarray, " rows"]
    confidence: Float[np.ndarray, " rows"]
    groups: Int[np.ndarray, " rows"]  # Near-copies share a number.

    @property
    def size(self) -> float:
        """Kish's effective number of rows, in which a group of near-copies counts about once."""
        sizes = np.unique(self.groups, return_counts=True)[1]
        return float(sizes.sum() ** 2 / max(np.sum(sizes**2), 1))


@dataclasses.dataclass(frozen=True)
class Estimate:
    accuracy: float
    low: float
    high: float

    @classmethod
    def of_share(cls, share: float, variance: float) -> Self:
        """Returns Wilson's interval for as many rows as would give this variance."""
        share = float(np.clip(share, 0, 1))
        rows = _spread(share) / variance
        low, high = np.clip(wilson_interval(share, rows), 0, 1).tolist()
        # No run of right answers shows that a model is perfect, so one more row is taken to fail.
        return cls(min(share, max(rows / (rows + 1), low)), low, high).reaching(share)

    @classmethod
    def counted(cls, checks: Checks, doublings: float = 0, variance: float = 0) -> Self:
        """Returns the share of rows that are right, raised for a model that has more labels.

        The model to be estimated has 2 ** `doublings` times the labels of those that scored the
        rows. `variance` is any doubt beyond sampling error.
        """
        share = float(checks.right.mean())
        gained = special.expit(special.logit(share) + _GAIN_PER_DOUBLING * share**2 * doublings)
        sampling = _spread(gained) / checks.size * (_FOLD_INFLATION if doublings else 1)
        variance += sampling + (gained - share) ** 2
        return cls.of_share(gained, variance)

    @classmethod
    def prediction_powered(
        cls, checks: Checks, claims: Float[np.ndarray, " unlabelled"], variance: float = 0
    ) -> Self:
        """Corrects the mean probability on unlabelled rows by how far `checks` bear out theirs.

        This is prediction-powered inference (Angelopoulos et al., 2023). The interval takes the
        whole correction. The figure takes less of one that may be noise.
        """
        gaps, claim = checks.right - checks.confidence, float(claims.mean())
        # A lucky run of right answers must not pass for certainty.
        spread = max(gaps.var(), np.mean(checks.confidence * (1 - checks.confidence)))
        spread = max(spread, _spread(claim + gaps.mean()) / 2)
        variance += spread / checks.size + claims.var() / len(claims) + _FINAL_MODEL_DEVIATION**2
        corrected = cls.of_share(claim + gaps.mean(), variance)
        figure = claim + _trust(gaps.mean(), 0, variance) * gaps.mean()
        figure = float(np.clip(figure, 0, 1 - 1 / (checks.size + 1)))
        return dataclasses.replace(corrected, accuracy=figure).reaching(figure)

    def updated(self, test: Checks) -> Self:
        """Returns the estimate moved towards the score of the model itself on test rows."""
        share = float(test.right.mean())
        gap, variance = share - self.accuracy, _spread(share) / test.size
        trust = _trust(gap, ((self.high - self.low) / 4) ** 2, variance)
        return self.of_share(self.accuracy + trust * gap, trust * variance)

    def reaching(self, share: float) -> Self:
        """Returns the estimate with its interval stretched to hold `share`."""
        share = float(np.clip(share, 0, 1))
        return dataclasses.replace(self, low=min(self.low, share), high=max(self.high, share))


def half_width(rows: int) -> int:
    """Returns about how many points an interval from so many rows spans on each side."""
    return math.ceil(100 * 1.96 * math.sqrt(0.16 / rows))


def _spread(share: float) -> float:
    """Returns one row's variance. It is above 0, so that a share of 1 keeps an interval."""
    return max(share * (1 - share), 1e-4)


def _trust(gap: float, earlier_variance: float, variance: float) -> float:
    """Returns how far to follow a measurement that is `gap` away from an earlier figure.

    The two are weighted by their precisions. A large gap shows that the earlier figure is off.
    """
    doubt = earlier_variance + _USUAL_GAP**2 + gap**2
    return doubt / (doubt + variance)
