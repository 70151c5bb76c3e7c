"""Picks the unlabelled rows whose labels would teach the model the most."""

import dataclasses
import heapq
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.inner_nodes import allowed_classes
from shorttext_jax.experts.neighbours import Spectrum, nearest, neighbour_graph
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.stack import Stack
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.vectors import unit_length

MOST_ROWS = 6000  # The most unlabelled rows that are compared.
_MOST_LABELLED = 3000
_PLACES_PER_CLASS, _FEWEST_PLACES, _MOST_PLACES = 3, 30, 300
_FEWEST_FOR_A_GRAPH, _PLACING_NEIGHBOURS = 10, 5
_RULED_OUT = 100.0  # This is subtracted from the logit of a class that a row cannot have.
_NEAR_DUPLICATE = 0.95  # Above this cosine, a row is too like a picked one.
_SHOWN_POWER = 3
_SMALL_CLASS_POWER = 0.5  # A class with four times the rows counts half as much.


@dataclasses.dataclass(frozen=True)
class RowPicker:
    """Rows that were unlabelled when it was made, and how much each stands for each other.

    It uses no label, so one pool serves many rounds.
    """

    rows: Int[np.ndarray, " pool"]
    vectors: Float[np.ndarray, "pool width"]
    places: Float[np.ndarray, "pool places"]  # In a diffusion map, which follows dense regions.
    likeness: Float[np.ndarray, "pool pool"]
    reader: Stack  # The model whose features gave the vectors.

    @classmethod
    def of(cls, model: Classifier, data: Dataset, among: np.ndarray | None = None) -> Self:
        """Draws from the unlabelled rows of `data`, or from those `among` them."""
        stack, rows = model.scorer, data.distinct_unlabelled(10 * MOST_ROWS, model.config.seed)
        assert isinstance(stack, Stack)
        rows = rows if among is None else np.intersect1d(rows, among)
        # The teacher's rows come first, since their vectors are known.
        is_known = np.isin(rows, data.distinct_unlabelled(MOST_ROWS, model.config.seed))
        rows = np.sort(rows[np.argsort(~is_known, kind="stable")[:MOST_ROWS]])
        vectors = _vectors(stack, data.query(rows).texts)
        centred = places = unit_length(vectors - _centre(vectors))
        if len(rows) >= _FEWEST_FOR_A_GRAPH:
            width = int(
                np.clip(_PLACES_PER_CLASS * len(data.classes), _FEWEST_PLACES, _MOST_PLACES)
            )
            places = Spectrum.of(neighbour_graph(centred), width).places(width)
        return cls(rows, vectors, places, _likeness(centred, places, centred, places), stack)

    def informative(
        self,
        model: Classifier,
        data: Dataset,
        query: Query,
        count: int,
        taken: Sequence[int] = (),
        passed: Collection[int] = (),
        shown: int = 0,
    ) -> list[Suggestion]:
        """Returns up to `count` rows that stand for many doubtful rows with no label near them.

        The `taken` rows are to be labelled anyway, and the `passed` ones are not to be picked.
        If a person is `shown` several suggestions, rows whose class is likely to be among them
        count for more. `query` holds the same rows as `data`.
        """
        keys, labelled = text_keys(data.query(self.rows).texts), data.rows(*data.labelled_parts)
        settled = text_keys(data.query(np.array([*labelled, *taken], int)).texts)
        (places,) = np.nonzero(~np.isin(keys, settled))
        if not (len(places) and count):
            return []
        if data.partial_labels:
            logits = _below_partial_labels(model, data, self.rows[places], query)
            ranking = Ranking.of(logits, model.multi_label, max(shown, 2))
        else:
            ranking = model.rank(query.take(self.rows[places]), max(shown, 2))
        worth = np.zeros(len(keys), np.float32)
        sizes = data.labels.sum(axis=0)[data.columns_of(model.classes)]
        smallness = (1 + sizes[ranking.classes[:, 0]]) ** -_SMALL_CLASS_POWER
        worth[places] = _doubt(ranking, model.multi_label) * smallness
        if shown and not model.multi_label:
            worth[places] *= ranking.probabilities.sum(axis=1) ** _SHOWN_POWER

        labelled = np.random.default_rng(0).permutation(labelled)[:_MOST_LABELLED]
        covered = self._covered_by(data.query(np.array([*labelled, *taken], int)).texts)
        is_open = ~np.isin(keys, settled) & ~np.isin(self.rows, list(passed))
        # The estimate takes the rows that are set aside for a random sample, so they come last.
        is_aside, picked = np.isin(self.rows, data.set_aside()), list[int]()
        for allowed in (is_open & ~is_aside, is_open & is_aside):
            picked += covering(self, worth, covered, np.flatnonzero(allowed), count - len(picked))
        given, place_of = (
            model.chosen(ranking),
            dict(zip(places.tolist(), range(len(places)), strict=True)),
        )
        return [
            Suggestion(
                int(self.rows[pick]),
                [model.classes[label] for label in ranking.classes[at, given[at]]],
                float(ranking.probabilities[at, 0]),
            )
            for pick, at in zip(picked, map(place_of.__getitem__, picked), strict=True)
        ]

    def _covered_by(self, texts: list[str]) -> Float[np.ndarray, " pool"]:
        """Returns each row's likeness to the nearest of these texts."""
        if not texts:
            return np.zeros(len(self.rows), np.float32)
        centre = _centre(self.vectors)
        pool, others = (
            unit_length(v - centre) for v in (self.vectors, _vectors(self.reader, texts))
        )
        near = nearest(others, _PLACING_NEIGHBOURS, among=pool)
        weights = near.cosines.clip(0) ** 4
        places = unit_length(np.einsum("tn,tnp->tp", weights, self.places[near.rows]))
        return _likeness(pool, self.places, others, places).max(axis=1)


def covering(
    picker: RowPicker,
    worth: Float[np.ndarray, " pool"],
    covered: Float[np.ndarray, " pool"],
    allowed: Int[np.ndarray, " _allowed"],
    count: int,
) -> list[int]:
    """Picks up to `count` of the `allowed` rows, by greedy facility location.

    A row's coverage is its likeness to the nearest labelled or picked row. Each pick raises the sum
    of the coverages, weighted by `worth`, as far as it can.
    """
    likeness, vectors, picked = picker.likeness, picker.vectors, list[int]()
    # Gains only fall, so only the one at the top has to be brought up to date.
    gains = sorted(zip((-(likeness @ worth))[allowed].tolist(), allowed.tolist(), strict=True))
    while gains and len(picked) < count:
        _, row = heapq.heappop(gains)
        gain = -float((likeness[row] - covered).clip(0) @ worth)
        if gains and gain > gains[0][0]:
            heapq.heappush(gains, (gain, row))
        elif not (vectors[picked] @ vectors[row] >= _NEAR_DUPLICATE).any():
            picked.append(row)
            covered = np.maximum(covered, likeness[row])
    return picked


def audit_order(data: Dataset, by_machine: np.ndarray, seed: int) -> Int[np.ndarray, " _order"]:
    """Shuffles the rows that no person has labelled, with each text once.

    Every round goes down this one list. A row that was skipped therefore comes back, since leaving
    out the hard rows would flatter the model.
    """
    is_open = (data.split == Split.UNLABELLED) | by_machine
    rows = np.random.default_rng([seed, 1]).permutation(len(data.texts))
    rows, keys = rows[is_open[rows]], text_keys(data.texts)
    rows = rows[np.sort(np.unique(keys[rows], return_index=True)[1])]
    return rows[~np.isin(keys[rows], keys[~is_open]) & (keys[rows] != 0)]


def _vectors(stack: Stack, texts: list[str]) -> Vectors:
    read = Rows(Query(texts), stack.features)
    return read.vectors if stack.features.encoder else read.word_means


def _centre(vectors: Vectors) -> Float[np.ndarray, " width"]:
    return vectors.sum(axis=0) / max(len(vectors), 1)


def _likeness(
    vectors: np.ndarray, places: np.ndarray, others: np.ndarray, their_places: np.ndarray
) -> Float[np.ndarray, "rows others"]:
    """Two rows are alike if they are near each other, and in the same dense region."""
    likeness = places @ their_places.T
    np.square(likeness.clip(0, out=likeness), out=likeness)
    likeness *= (vectors @ others.T).clip(0)
    return likeness


def _doubt(ranking: Ranking, multi_label: bool) -> Float[np.ndarray, " rows"]:
    chances = ranking.probabilities
    if multi_label:
        return 1 - np.abs(2 * chances - 1).min(axis=1)
    return 1 - (chances[:, 0] - chances[:, 1])


def _below_partial_labels(
    model: Classifier, data: Dataset, rows: np.ndarray, query: Query
) -> ScoreBlocks:
    """Yields the logits of these `rows`, ruling out classes outside a row's partial label."""
    columns = data.columns_of(model.classes)
    for logits in model.logits(query.take(rows)):
        block, rows = rows[: len(logits)], rows[len(logits) :]
        allowed = allowed_classes(data, block)[:, columns]
        yield logits - _RULED_OUT * ~allowed
