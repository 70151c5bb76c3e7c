"""Choosing the classes that a graph's ranker compares, from evidence for every class."""

import numpy as np

from gcn_jax.plus.taught import GraphTaught
from gcn_jax.plus.votes import Votes
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.expert import Evidence, Scores
from shorttext_jax.experts.ranker import Ranker
from shorttext_jax.experts.shortlist import Shortlist

EDGE_SIGNALS = f"{Votes.name}/", f"{GraphTaught.name}/votes"
SHARPNESS = 5.0
"""About what turns an SVM's margins, or shares of a vote, into logits."""


def ranked_logits(ranker: Ranker, blend: Blend, evidence: Evidence, candidates: int) -> Scores:
    """Returns the blend's logits, with those of each row's likeliest classes corrected."""
    shortlist = make_shortlist(blend, evidence, ranker.kinds, candidates)
    return shortlist.spread(ranker.rank(shortlist), blend.logits(evidence))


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
