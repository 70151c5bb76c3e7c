"""Testing whether new rows include kinds that the training rows lacked."""

import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import stats

from shorttext_jax.experts.neighbours import Nearest, Spectrum, nearest, neighbour_graph
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.vectors import unit_length

_NEIGHBOURS, _OLD_NEIGHBOURS, _NEW_NEIGHBOURS = 48, 2, 10
_CLUMPING = 0.25  # How much being near other new rows adds to being far from the old ones.
_ODDEST_SHARE = 0.06
_SHUFFLES = 199
_MOST_PLACES, _ROWS_PER_PLACE = 200, 6  # These set the width of the diffusion map.
# A low quantile notices many slightly odd rows, and a high one a few very odd rows.
_USUAL_QUANTILE, _ODD_QUANTILES = 0.7, (0.9, 0.98)
_PRIOR_ROWS = 5  # A class with this many old rows has half of its own level taken off.
# Each test has a level and a least share, since any difference is significant in a large file.
_CLUMPS_LEVEL, _CLUMPS_SHARE = 0.04, 0.01
_SCORES_LEVEL, _SCORES_SHARE = 0.005, 0.05
_FAR_SHARE = 0.15  # Less than this can come from a shift towards classes that had few rows.


class Novelty(NamedTuple):
    """Says what share of the new rows is unfamiliar, and whether that is more than chance."""

    share: float  # Beyond the share of training rows that are as odd among the other training rows.
    is_drift: bool

    @classmethod
    def by_neighbours(
        cls,
        vectors: Vectors,
        is_old: Bool[np.ndarray, " rows"],
        classes: Int[np.ndarray, " rows"],
        families: Int[np.ndarray, " rows"],
    ) -> Self:
        """Runs a permutation test for new rows that are near each other and far from old ones.

        Old and new rows change places only within a class, so a change in the classes' shares is
        no drift. No row is compared with its near-copies, which have its number in `families`.
        """
        near = nearest(_with_places(vectors), _NEIGHBOURS, families=families)
        rng = np.random.default_rng(0)
        in_class_order, shuffled = is_old[np.argsort(classes, kind="stable")], is_old.copy()
        found, by_chance = _oddness(near, is_old), []
        for _ in range(_SHUFFLES):
            shuffled[np.lexsort((rng.random(len(classes)), classes))] = in_class_order
            by_chance.append(_oddness(near, shuffled))
        as_odd = sum(_of_the_oddest(other) >= _of_the_oddest(found) for other in by_chance)
        share = max(_excess(found, np.concatenate(by_chance), q) for q in _ODD_QUANTILES)
        clumps = (1 + as_odd) / (1 + _SHUFFLES) <= _CLUMPS_LEVEL and share >= _CLUMPS_SHARE

        # Where most rows are of new kinds, a shuffle leaves them as odd as they were.
        cosines = np.where(families[:, None] == families[is_old], -1, vectors @ vectors[is_old].T)
        to_old = cosines.max(axis=1)
        sums = np.bincount(classes, (to_old - to_old[is_old].mean()) * is_old)
        to_old -= (sums / (np.bincount(classes, is_old) + _PRIOR_ROWS))[classes]
        far = cls.by_scores(to_old[~is_old], to_old[is_old])
        if far.is_drift and far.share >= _FAR_SHARE:
            return cls(max(share, far.share), True)
        return cls(share, clumps)

    @classmethod
    def by_scores(cls, new: Float[np.ndarray, " new"], old: Float[np.ndarray, " old"]) -> Self:
        """Tests whether new rows score lower than old ones, on a score of how familiar they are."""
        p_value, share = (
            stats.mannwhitneyu(new, old, alternative="less").pvalue,
            _excess(-new, -old, _USUAL_QUANTILE),
        )
        return cls(share, bool(p_value <= _SCORES_LEVEL and share >= _SCORES_SHARE))


def _with_places(vectors: Vectors) -> Float[np.ndarray, "rows wider"]:
    """Appends each row's place in the diffusion map, where a new kind of row is a region apart.

    The map is blind to which rows are old, so shuffling them remains a fair test.
    """
    width = min(len(vectors) // _ROWS_PER_PLACE, _MOST_PLACES)
    places = Spectrum.of(neighbour_graph(vectors), width).places(width)
    return unit_length(np.hstack([vectors, places * vectors.any(axis=1, keepdims=True)]))


def _oddness(near: Nearest, is_old: Bool[np.ndarray, " rows"]) -> Float[np.ndarray, " new"]:
    """Scores each new row, and averages the scores over its nearest new rows."""
    rows, cosines = near.rows[~is_old], near.cosines[~is_old].clip(min=0)
    of_old, of_new = is_old[rows], ~is_old[rows]
    of_old &= of_old.cumsum(axis=1) <= _OLD_NEIGHBOURS
    of_new &= of_new.cumsum(axis=1) <= _NEW_NEIGHBOURS
    # Where the list holds too few old rows, they are at best as near as its last row.
    missing, counts = _OLD_NEIGHBOURS - of_old.sum(axis=1), of_new.sum(axis=1)
    to_old = ((cosines * of_old).sum(axis=1) + missing * cosines[:, -1]) / _OLD_NEIGHBOURS
    scores = np.zeros(len(is_old))
    scores[~is_old] = _CLUMPING * (cosines * of_new).sum(axis=1) / counts.clip(1) - to_old
    return (scores[~is_old] + (scores[rows] * of_new).sum(axis=1)) / (1 + counts)


def _of_the_oddest(scores: Float[np.ndarray, " new"]) -> float:
    count = math.ceil(_ODDEST_SHARE * len(scores))
    return float(np.partition(scores, -count)[-count:].mean())


def _excess(
    scores: Float[np.ndarray, " new"], usual: Float[np.ndarray, " old"], quantile: float
) -> float:
    """Returns the share of `scores` that cannot come from `usual`, by Storey's estimator."""
    limit = np.quantile(usual, quantile)
    return max(0.0, float(1 - np.mean(scores <= limit) / np.mean(usual <= limit)))
