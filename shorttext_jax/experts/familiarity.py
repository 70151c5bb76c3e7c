"""None of these: a text with less evidence for any class than ordinary texts have nears even odds.

A softmax sees only the differences between logits. The highest logit itself says how like any class
a text is (Hendrycks et al., 2022), and needs no examples of texts that are like none.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import special

from shorttext_jax.experts.expert import Scores

_FEWEST_ROWS = 6
_QUANTILE, _DEVIATIONS = 0.02, 2.0  # the midpoint lies below both
_WIDTH = 0.25  # in deviations
# Of the best class's lead over the mean. Without it, rows from one template would admit no other.
_LEAST_DEVIATION = 0.2
_LEAST_SHARE = 0.01  # so that the classes keep their order


@dataclasses.dataclass(frozen=True)
class Familiarity:
    """A logistic curve over a text's highest logit."""

    midpoint: Float[np.ndarray, ""]
    width: Float[np.ndarray, ""]

    @classmethod
    def fit(cls, logits: Scores) -> Self | None:
        """From out-of-fold rows, if they are enough."""
        if len(logits) < _FEWEST_ROWS:
            return None
        highest = logits.max(axis=1)
        lead = np.mean(highest - logits.mean(axis=1))
        deviation = max(highest.std(), _LEAST_DEVIATION * lead, 1e-3)
        midpoint = min(np.quantile(highest, _QUANTILE), highest.mean() - _DEVIATIONS * deviation)
        return cls(np.array(midpoint), np.array(_WIDTH * deviation))

    def of(self, logits: Scores) -> Float[np.ndarray, " rows"]:
        """The chance that each text is of one of the classes."""
        return special.expit((logits.max(axis=1) - self.midpoint) / self.width)


def towards_even_odds(logits: Scores, familiarity: Float[np.ndarray, " rows"]) -> Scores:
    """log(familiarity · softmax(logits) + (1 − familiarity) / classes)."""
    share = familiarity.astype(np.float64).clip(_LEAST_SHARE, 1 - 1e-9)[:, None]
    own = np.log(share) + special.log_softmax(logits.astype(np.float64), axis=1)
    return np.logaddexp(own, np.log((1 - share) / logits.shape[1]))
