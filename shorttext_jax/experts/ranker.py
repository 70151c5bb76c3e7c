"""The network that corrects the weighted sum. All classes share it, so rare ones gain from it too.

`ranker_training.py` trains it in Flax, and this file runs it in NumPy.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from shorttext_jax.experts.network import dense, gelu
from shorttext_jax.experts.shortlist import Shortlist
from shorttext_jax.util.storage import Tree


@dataclasses.dataclass(frozen=True)
class Ranker:
    kinds: list[str]  # The signals, in the order of the network's inputs.
    mean: Float[np.ndarray, " inputs"]
    scale: Float[np.ndarray, " inputs"]
    params: Tree

    def rank(self, shortlist: Shortlist) -> Float[np.ndarray, "rows ranked"]:
        """Returns `RankerNetwork`'s logits for each candidate, and then for all other classes."""
        layers, signals = self.params, self.standardized(shortlist.evidence)
        hidden = gelu(dense(layers["second"], gelu(dense(layers["first"], signals))))
        features = np.concatenate([hidden, signals], axis=-1)
        listed = dense(layers["listed"], features)[..., 0]
        return shortlist.priors + np.hstack([listed, dense(layers["rest"], features.mean(axis=1))])

    def standardized(self, signals: np.ndarray) -> np.ndarray:
        return (signals - self.mean) * self.scale
