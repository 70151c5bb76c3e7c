"""How far to trust a class's name when the class has no labelled row.

The usual weights come from classes that have rows, so a class with only a name would seldom win.
Further folds hide whole classes, and show how much to add to the logits of such a class.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from shorttext_jax.experts.blend import Blend, Scores, fit_weights

# A weight's prior deviation is what moves a logit by this much, and the offset's is in logits.
_DEVIATION, _OFFSET_DEVIATION = 1.0, 3.0
_LEAST_SIZE = 0.1


class Trial(NamedTuple):
    """Rows as scored by a fold in which some classes had only their names."""

    logits: Scores
    evidence: dict[str, Scores]
    hidden: Bool[np.ndarray, " classes"]
    truth: sparse.csr_array
    weights: Float[np.ndarray, " rows"]


@dataclasses.dataclass(frozen=True)
class EmptyClasses:
    """A second weighted sum, which is added to the logits of the classes that have no row."""

    is_empty: Bool[np.ndarray, " classes"]
    blend: Blend
    offset: Float[np.ndarray, ""]

    @classmethod
    def fit(
        cls, is_empty: Bool[np.ndarray, " classes"], signals: list[str], trials: Sequence[Trial]
    ) -> Self:
        # The classes that are truly empty are left out, since no row could speak for them.
        def scores(trial: Trial) -> np.ndarray:
            added = [trial.evidence[signal] for signal in signals] + [np.ones_like(trial.logits)]
            return np.stack([trial.logits, *(trial.hidden * each for each in added)])[
                ..., ~is_empty
            ]

        # A signal's level counts as well as its spread, since the level may differ between fits.
        sizes = [
            np.mean([np.sqrt(np.mean(t.evidence[signal][:, t.hidden] ** 2)) for t in trials])
            for signal in signals
        ]
        deviations = _DEVIATION / np.maximum(sizes, _LEAST_SIZE)
        found = fit_weights(
            np.concatenate(list(map(scores, trials)), axis=1, dtype=np.float32),
            sparse.vstack([trial.truth for trial in trials], format="csr")[:, ~is_empty],
            False,
            np.eye(len(signals) + 2)[0],
            np.array([1e-3, *deviations, _OFFSET_DEVIATION]),
            np.concatenate([trial.weights for trial in trials]),
        )
        return cls(is_empty, Blend(signals, found[1:-1]), np.array(found[-1]))

    def added_to(self, logits: Scores, evidence: dict[str, Scores]) -> Scores:
        return logits + self.is_empty * (self.blend.logits(evidence) + self.offset)
