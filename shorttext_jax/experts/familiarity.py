"""Moving a text towards even odds if it has less evidence for any class than ordinary texts have.

A softmax sees only the differences between logits. The highest logit itself says how like any class
a text is, and needs no examples of texts that are like none.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import special

from shorttext_jax.experts.expert import Scores

_WIDTH = 1.2  # in deviations; a narrower curve would cost ordinary rows their calibration
# People's texts vary in their highest logit by over this share of its lead on the mean logit.
_NATURAL_SPREAD = 0.22
_LEAST_LEVEL = 0.3  # of that lead
_LEAST_SHARE = 0.01  # so that the classes keep their order


@dataclasses.dataclass(frozen=True)
class Familiarity:
    """Is 1 for a text whose highest logit is the usual one or more, and a Gaussian's tail below."""

    usual: Float[np.ndarray, ""]
    width: Float[np.ndarray, ""]

    @classmethod
    def fit(cls, logits: Scores) -> Self:
        highest = logits.max(axis=1)
        lead = np.mean(highest - logits.mean(axis=1))
        # Rows that vary less come from templates, and other wording cannot be held to their level.
        spread = highest.std() / max(_NATURAL_SPREAD * lead, 1e-3)
        level = lead * np.clip(spread**2, _LEAST_LEVEL, 1)
        deviation = max(highest.std(), _NATURAL_SPREAD * level, 1e-3)
        return cls(np.array(highest.mean() - lead + level), np.array(_WIDTH * deviation))

    def of(self, logits: Scores) -> Float[np.ndarray, " rows"]:
        shortfall = np.maximum(self.usual - logits.max(axis=1), 0)
        return np.exp(-((shortfall / self.width) ** 2) / 2)


def towards_even_odds(logits: Scores, familiarity: Float[np.ndarray, " rows"]) -> Scores:
    """Mixes in even odds until no class is more than `familiarity` of the way from them to 1.

    A text that is in doubt already stays as it is, and so keeps its calibration.
    """
    logs, even = special.log_softmax(logits.astype(np.float64), axis=1), 1 / logits.shape[1]
    above = np.maximum(np.exp(logs.max(axis=1)) - even, 1e-9)
    share = (familiarity * (1 - even) / above).clip(_LEAST_SHARE, 1)[:, None]
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log(share) + logs, np.log((1 - share) * even))
