"""Keeping large classes from swallowing small ones."""

import numpy as np
from jaxtyping import Float

_STEPS = 10
_STRENGTH = 0.9  # Below 1, the classes' shares may differ from the wanted ones.


def balanced(
    beliefs: Float[np.ndarray, "rows classes"], shares: Float[np.ndarray, " classes"]
) -> Float[np.ndarray, "rows classes"]:
    """Scales each class's probabilities towards its share, as Sinkhorn's algorithm does."""
    beliefs, factors = beliefs.astype(np.float64), np.ones(len(shares))
    for _ in range(_STEPS):
        found = factors * ((1 / (beliefs @ factors)) @ beliefs) / len(beliefs)
        factors = (factors * shares / np.maximum(found, 1e-12)) ** _STRENGTH
    scaled = beliefs * factors
    return (scaled / scaled.sum(axis=1, keepdims=True)).astype(np.float32)


def without_noise(counts: Float[np.ndarray, " classes"]) -> Float[np.ndarray, " classes"]:
    """Pulls the counts towards their mean, by as much of their variance as chance explains.

    Counts drawn at random have a variance equal to their mean, so classes that are about equally
    common are evened out, and very unequal ones are left as they are.
    """
    mean = counts.mean()
    return mean + (counts - mean) * (1 - mean / max(counts.var(), mean))
