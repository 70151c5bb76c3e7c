"""Each row's likeliest classes, with their evidence. All other classes count as one: the rest."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from shorttext_jax.experts.expert import Scores

IMPOSSIBLE = -1e4
"""A logit with no probability, that still adds and subtracts as infinity would not."""


class Shortlist(NamedTuple):
    classes: Int[np.ndarray, "rows candidates"]
    evidence: Float[np.ndarray, "rows candidates kinds"]
    priors: Float[np.ndarray, "rows ranked"]  # rough logits of the candidates, then of the rest

    @classmethod
    def of(cls, priors: Scores, rough: Scores, kinds: list[Scores], size: int) -> "Shortlist":
        size = min(size, priors.shape[1])
        classes = np.argpartition(-rough, size - 1, axis=1)[:, :size]
        evidence = [np.take_along_axis(kind, classes, axis=1) for kind in kinds]
        rest = priors.copy()
        np.put_along_axis(rest, classes, IMPOSSIBLE, axis=1)
        listed = np.take_along_axis(priors, classes, axis=1)
        return cls(
            classes.astype(np.int32),
            np.stack(evidence, axis=-1, dtype=np.float32),
            np.column_stack([listed, special.logsumexp(rest, axis=1)]).astype(np.float32),
        )

    def truth(self, labels: sparse.csr_array) -> Bool[np.ndarray, "rows ranked"]:
        listed = np.take_along_axis(labels.toarray(), self.classes, axis=1)
        return np.column_stack([listed, listed.sum(axis=1) < labels.sum(axis=1)])

    def spread(self, logits: Float[np.ndarray, "rows ranked"], priors: Scores) -> Scores:
        """Returns a logit for every class. Those off the list keep their order in `priors`."""
        everyone = priors + (logits[:, -1:] - self.priors[:, -1:])
        np.put_along_axis(everyone, self.classes, logits[:, :-1], axis=1)
        return everyone
