"""Usable probabilities, where too few rows are labelled to set the logits' scale and level."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy
from jaxtyping import Bool, Float
from scipy import special

from shorttext_jax.experts.blend import Scores

_SCALE_DEVIATION = 0.5  # of its logarithm's prior
_LEAST_SHARE = 0.2
_FEWEST_COSINES, _ABOVE_CHANCE = 30, 1.5  # The second is in deviations.
_PER_LEAD, _OF_A_TIE = 2.0, 0.5  # logits
_USUAL_MATCH = 0.7  # Held-out synonyms get about this share of a perfect match's logit.


@dataclasses.dataclass(frozen=True)
class Sureness:
    """Scales each row's logits, and so never changes their order.

    A book's synonyms are more like its other entries than real texts are, and are labelled far
    better. So a text gets their `scale` only if its best class has their `usual` evidence, and
    less in proportion.
    """

    scale: Float[np.ndarray, ""]
    usual: Float[np.ndarray, ""]

    @classmethod
    def fit(
        cls,
        logits: Scores,
        truth: Bool[np.ndarray, "rows ranked"],
        complete: Callable[[Any], np.ndarray] = np.asarray,
    ) -> Self:
        """Takes the logits of held-out synonyms, in which 0 means no evidence.

        `complete` adds any further column that `truth` has to the scaled logits.
        """
        usual = np.array(max(logits.max(axis=1).mean(), 1e-3))

        def loss(log_scale: float) -> float:
            scaled = complete(cls(np.array(np.exp(log_scale)), usual).of(logits))
            pull = (log_scale / _SCALE_DEVIATION) ** 2 / 2
            return pull - special.log_softmax(scaled, axis=1)[truth].sum(dtype=float)

        found = scipy.optimize.minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 0.01})
        return cls(np.array(np.exp(found.x)), usual)

    @classmethod
    def for_a_perfect_match_of(cls, logit: float) -> Self:
        """Returns the scale for a book with no synonyms, from the logit of a class's own name."""
        return cls(np.ones(()), np.array(max(_USUAL_MATCH * logit, 1e-3)))

    def of(self, logits: Scores, of_text: Scores | None = None) -> Scores:
        """`of_text` are the logits without what is owed to the classes' sizes, if anything is."""
        highest = (logits if of_text is None else of_text).max(axis=1, keepdims=True)
        shares = (highest / self.usual).clip(_LEAST_SHARE, 1)
        return (self.scale * shares * logits).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class AboutOneLabel:
    """For several labels a row and no labelled row: gives the best class, and any level with it.

    It gives none if the text is no nearer to any class's name than texts are by `chance`.
    """

    chance: Float[np.ndarray, ""]
    width: Float[np.ndarray, ""]

    @classmethod
    def fit(cls, cosines: Scores) -> Self:
        """Takes unlabelled texts' cosines to the names. All but a text's highest are by chance."""
        others = np.sort(cosines, axis=1)[:, :-1]
        if others.size < _FEWEST_COSINES:
            return cls(np.array(-np.inf), np.ones(()))
        spread = max(others.std(), 1e-3)
        return cls(np.array(others.mean() + _ABOVE_CHANCE * spread), np.array(spread / 4))

    def of(self, logits: Scores, cosines: Scores) -> Scores:
        second, best = np.hsplit(np.sort(logits, axis=1)[:, -2:], 2)
        leads = logits - np.where(logits == best, second, best)
        is_near = (cosines.max(axis=1, keepdims=True) - self.chance) / self.width
        # This is a smooth minimum, so that the classes keep their order.
        return -np.logaddexp(-_PER_LEAD * leads - _OF_A_TIE, -is_near).astype(np.float32)


def one_against_the_others(logits: Scores) -> Scores:
    """Returns the logits whose sigmoids are these logits' softmax, so that one label is usual."""
    logs = special.log_softmax(logits.astype(np.float64), axis=1).clip(max=-1e-9)
    return (logs - np.log(-np.expm1(logs))).astype(np.float32)
