"""The network that corrects the weighted sum. All classes share it, so rare ones gain from it too.

`ranker_training.py` trains it in Flax, and this file runs it in NumPy.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from gcn_jax.plus.shortlist import Shortlist
from gcn_jax.plus.taught import GraphTaught
from gcn_jax.plus.votes import Votes
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.expert import Evidence, Scores
from shorttext_jax.experts.network import dense, gelu
from shorttext_jax.util.storage import Tree

EDGE_SIGNALS = f"{Votes.name}/", f"{GraphTaught.name}/votes"
SHARPNESS = 5.0
"""About what turns an SVM's margins, or shares of a vote, into logits."""


@dataclasses.dataclass(frozen=True)
class Ranker:
    kinds: list[str]  # The signals, in the order of the network's inputs.
    mean: Float[np.ndarray, " kinds"]
    scale: Float[np.ndarray, " kinds"]
    params: Tree

    def logits(self, blend: Blend, evidence: Evidence, candidates: int) -> Scores:
        """Returns the blend's logits, with those of each row's likeliest classes corrected."""
        shortlist = make_shortlist(blend, evidence, self.kinds, candidates)
        return shortlist.spread(self.rank(shortlist), blend.logits(evidence))

    def rank(self, shortlist: Shortlist) -> Float[np.ndarray, "rows ranked"]:
        """Returns `RankerNetwork`'s logits for each candidate, and then for all other classes."""
        layers, signals = self.params, self.standardized(shortlist.evidence)
        hidden = gelu(dense(layers["second"], gelu(dense(layers["first"], signals))))
        features = np.concatenate([hidden, signals], axis=-1)
        listed = dense(layers["listed"], features)[..., 0]
        return shortlist.priors + np.hstack([listed, dense(layers["rest"], features.mean(axis=1))])

    def standardized(self, signals: np.ndarray) -> np.ndarray:
        return (signals - self.mean) * self.scale


def make_shortlist(blend: Blend, evidence: Evidence, signals: list[str], size: int) -> Shortlist:
    """Returns the classes that each row's text or its neighbours' votes make likeliest."""
    nothing = np.zeros_like(priors := blend.logits(evidence))
    share, two_hops = (evidence.get(f"{Votes.name}/{s}", nothing) for s in ("share", "two_hops"))
    support = 0.5 * share + 0.1 * (share > 0) + 0.3 * two_hops
    rough = blend.logits(evidence, without=EDGE_SIGNALS) + SHARPNESS * support
    # However misleading the text, the class that the neighbours favour is a candidate.
    rows, favourites = np.arange(len(rough)), support.argmax(axis=1)
    rough[rows, favourites] += np.where(support[rows, favourites] > 0, np.inf, 0)
    return Shortlist.of(priors, rough, [evidence[signal] for signal in signals], size)
