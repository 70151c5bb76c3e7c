"""Dividing rows into groups. A sample is clustered, and the other rows follow their neighbours."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse, special
from sklearn.cluster import AgglomerativeClustering

from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.experts.neighbours import Spectrum, nearest, neighbour_graph
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.balancing import balanced
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.vectors import unit_length

NO_GROUP = -1
FEWEST_ROWS, MOST_GROUPS = 10, 500

_MOST_SAMPLED = 6000
_MOST_CHOSEN_GROUPS = 300
_TIGHT = 0.77  # Each eigenvalue above this counts as one group.
_SEPARATE, _CLEAR_GAP, _MOST_PARTS = 0.85, 0.04, 4
_SHARPNESS, _ROUNDS, _FARTHEST_MOVE = 8.0, 10, 0.6
_VOTERS = 10
_OUTLIER_SHARE = 0.3  # Of the usual cosine between a row and the centre of its group.
# A row is new if its cosine with every class's centre, in the diffusion map, is below this.
_FAMILIAR = 0.38
_PLACES_PER_CLASS, _MOST_PLACES = 3.5, 400
_APART = 0.6  # New rows are one group while their mean cosine distance is below this.
_FEWEST_IN_A_NEW_GROUP, _LEAST_NEW_SHARE = 5, 0.0035


class Clusters(NamedTuple):
    """Holds each row's group, numbered from the largest, and the sample that was clustered."""

    groups: Int[np.ndarray, " rows"]
    sample: Int[np.ndarray, " _sample"]
    places: Vectors  # Of the sample, in the diffusion map.


def distinct_sample(texts: list[str], vectors: Vectors) -> Int[np.ndarray, " _sample"]:
    """Draws rows that are not near-copies of each other, since copies would form a group alone."""
    keys = text_keys(texts)
    # The hashes give a random order that does not depend on the order of the file.
    rows = np.unique(keys, return_index=True)[1]
    rows = rows[np.isin(rows, np.flatnonzero(vectors.any(axis=1)))][: 3 * _MOST_SAMPLED]
    first = np.unique(copy_groups([texts[row] for row in rows]), return_index=True)[1]
    return rows[first if len(first) >= FEWEST_ROWS else slice(None)][:_MOST_SAMPLED]


def cluster(texts: list[str], vectors: Vectors, count: int = 0) -> Clusters:
    """Divides the rows into `count` groups or, given 0, into as many as they seem to have."""
    sample = distinct_sample(texts, vectors)
    if len(sample) < (needed := max(FEWEST_ROWS, 2 * count)):
        raise InputError(
            f"There are {len(sample):,} different texts to group, and it takes at least {needed}."
            + " Ask for fewer --groups." * (needed > FEWEST_ROWS)
        )
    most = max(min(_MOST_CHOSEN_GROUPS, len(sample) // 4), 4)
    spectrum = Spectrum.of(neighbour_graph(vectors[sample]), 2 * count or most)
    count = count or _group_count(spectrum.values)
    places = spectrum.places(2 * count)
    found = _evened(places, AgglomerativeClustering(count).fit_predict(places))
    groups = _without_outliers(vectors, _extended(texts, vectors, sample, found))
    return Clusters(_by_size(groups), sample, places)


def new_clusters(
    texts: list[str], vectors: Vectors, known: Vectors, labels: sparse.csr_array, count: int = 0
) -> Clusters:
    """Groups only the rows that are like each other and unlike every class.

    `known` are examples of the classes, and `labels` says of which. They are put in one graph with
    the rows, where a new kind of row is a region that no class's examples reach.
    """
    sample = distinct_sample(texts, vectors)
    found, size = np.full(len(sample), NO_GROUP), len(sample)
    if size < FEWEST_ROWS:
        return Clusters(np.full(len(texts), NO_GROUP), sample, vectors[sample])
    graph = neighbour_graph(np.concatenate([vectors[sample], known]))
    # With few classes the map is coarse, so that a mere variety of one class does not stand out.
    width = min(int(_PLACES_PER_CLASS * labels.shape[1]), _MOST_PLACES, graph.shape[0] // 3)
    places = Spectrum.of(graph, width).places(width)
    centres, places = unit_length(labels.T @ places[size:]), places[:size]
    among = graph[:size, :size] + 1e-6 * sparse.eye_array(size)
    familiarity = among @ (places @ centres.T).max(axis=1) / among.sum(axis=1)
    fewest = max(_FEWEST_IN_A_NEW_GROUP, _LEAST_NEW_SHARE * size)
    if len(rows := np.flatnonzero(familiarity < _FAMILIAR)) >= max(fewest, count):
        by_distance = {"metric": "cosine", "linkage": "average", "distance_threshold": _APART}
        merging = AgglomerativeClustering(count or None, **({} if count else by_distance))
        parts = merging.fit_predict(places[rows])
        is_kept = (np.bincount(parts)[parts] >= fewest) | bool(count)
        found[rows] = np.where(is_kept, parts, NO_GROUP)
    groups = _without_outliers(vectors, _extended(texts, vectors, sample, found))
    return Clusters(_by_size(groups), sample, places)


def members(groups: Int[np.ndarray, " rows"]) -> sparse.csr_array:
    """Returns groups × rows, with a 1 where the row is in the group."""
    (rows,) = np.nonzero(groups != NO_GROUP)
    entries = np.ones(len(rows), np.float32), (groups[rows], rows)
    return sparse.csr_array(entries, (groups.max(initial=NO_GROUP) + 1, len(groups)))


def centrality(vectors: Vectors, groups: Int[np.ndarray, " rows"]) -> np.ndarray:
    """Returns each row's cosine with the centre of its group, or 0 if it has no group."""
    cosines, of_groups = np.zeros(len(groups), np.float32), members(groups)
    for group, centre in enumerate(unit_length(of_groups @ vectors)):
        rows = of_groups[[group]].indices
        cosines[rows] = vectors[rows] @ centre
    return cosines


def _group_count(eigenvalues: np.ndarray) -> int:
    """Counts the tight groups, unless a few groups stand clearly apart from each other."""
    tight = max(int(np.sum(eigenvalues > _TIGHT)), 2)
    counts = np.arange(1, len(eigenvalues))
    # A few odd corners of a varied file stand apart too, and are not all its groups.
    is_plausible = (eigenvalues[:-1] > _SEPARATE) & (counts >= max(tight / _MOST_PARTS, 2))
    gaps = -np.diff(eigenvalues) * is_plausible
    return int(counts[gaps.argmax()]) if gaps.max() > _CLEAR_GAP else tight


def _evened(places: Vectors, groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Runs soft k-means from these groups, with a pull towards equal sizes."""
    beliefs = members(groups).T.toarray()
    shares = np.full(beliefs.shape[1], 1 / beliefs.shape[1])
    for _ in range(_ROUNDS):
        cosines = places @ unit_length(beliefs.T @ places).T
        # A large group must not be cut up to fill a small one that is nothing like it.
        is_near = cosines >= cosines.max(axis=1, keepdims=True) - _FARTHEST_MOVE
        beliefs = balanced(is_near * special.softmax(_SHARPNESS * cosines, axis=1), shares) ** 2
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    evened = beliefs.argmax(axis=1)
    # If one group has been emptied, the user would get fewer than were asked for.
    return evened if len(set(evened.tolist())) == len(shares) else groups


def _extended(
    texts: list[str], vectors: Vectors, sample: np.ndarray, found: np.ndarray
) -> Int[np.ndarray, " rows"]:
    """Gives each row the group of its text in the sample, or that of its nearest sampled rows."""
    keys, unset = text_keys(texts).tolist(), NO_GROUP - 1
    of_key = {keys[row]: group for row, group in zip(sample, found, strict=True)}
    groups = np.array([of_key.get(key, unset) for key in keys])
    if len(others := np.flatnonzero(groups == unset)):
        votes = found[nearest(vectors, _VOTERS, among=vectors[sample]).rows[others]]
        weights = 1 / (np.arange(votes.shape[1]) + 2)
        support = np.stack([(votes == vote[:, None]) @ weights for vote in votes.T], axis=1)
        groups[others] = votes[np.arange(len(others)), support.argmax(axis=1)]
    return np.where(vectors.any(axis=1), groups, NO_GROUP)


def _without_outliers(vectors: Vectors, groups: np.ndarray) -> Int[np.ndarray, " rows"]:
    if (groups == NO_GROUP).all():
        return groups
    cosines = centrality(vectors, groups)
    usual = np.median(cosines[groups != NO_GROUP])
    return np.where(cosines >= _OUTLIER_SHARE * usual, groups, NO_GROUP)


def _by_size(groups: np.ndarray) -> Int[np.ndarray, " rows"]:
    numbers, sizes = np.unique(groups[groups != NO_GROUP], return_counts=True)
    renumbered = np.full(groups.max(initial=0) + 2, NO_GROUP)  # The last place is for NO_GROUP.
    renumbered[numbers[np.argsort(-sizes, kind="stable")]] = np.arange(len(numbers))
    return renumbered[groups]
