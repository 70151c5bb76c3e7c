"""Compares unlabelled rows with those that a model was trained on."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.discovery.class_shares import shifted_shares
from shorttext_jax.discovery.drift import Novelty
from shorttext_jax.discovery.vectors import by_words, row_vectors
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.classes import ClassSizes
from shorttext_jax.experts.stack import Stack
from shorttext_jax.runs.known_rows import KnownRows
from shorttext_jax.util.errors import InputError

Shares = Float[np.ndarray, " classes"]

FEWEST_ROWS = 20
_MOST_COMPARED, _MOST_RANKED, _RANKS = 4000, 20_000, 20
_SURE = 0.9
_HIDDEN_PER_FOUND = 3  # There may be this many unfamiliar rows for each that is noticed.
_NOTABLE_DEVIATIONS, _NOTABLE_CHANGE, _MOST_NAMED = 3.5, 0.02, 3


class Move(NamedTuple):
    name: str
    then: float
    now: float
    is_notable: bool


@dataclasses.dataclass(frozen=True)
class Drift:
    """What new rows show without their labels."""

    rows: int
    novelty: Novelty
    moves: list[Move]  # One for each class, in the order of the model's classes.

    @classmethod
    def of(cls, known: KnownRows, query: Query, source: str) -> Self:
        model, count = known.model, len(query.texts)
        if count < FEWEST_ROWS:
            raise InputError(
                f"{source} has no labels, and its {count} rows are too few to show drift. Give at"
                f" least {FEWEST_ROWS}, or fill in labels."
            )
        query = model.scorer.placed(query).take(_drawn(count, _MOST_RANKED))
        ranking, assumed = model.rank(query, _RANKS), _assumed_shares(known)
        now = _shares(ranking, assumed, model.multi_label)
        then, old_count, novelty = assumed, len(model.calibration.correct), None
        if known.rows and len(known.rows.texts) >= FEWEST_ROWS:
            old = _OldRows.of(known, known.rows, assumed)
            then, old_count = old.shares, len(old.texts)
            # An encoder that has learnt the training rows puts them nearer to each other.
            if isinstance(model.scorer, Stack) and not model.scorer.config.fine_tune_layers:
                novelty = _by_neighbours(known, old, query.texts, ranking.classes[:, 0])
        moves = _moves(model.names or model.classes, then, now, old_count, len(query.texts))
        novelty = novelty or _by_probabilities(known, ranking)
        if novelty.is_drift:  # Rows of new kinds swell the classes that they are nearest to.
            moves = [
                m._replace(is_notable=False)
                if 0 < m.now - m.then < _HIDDEN_PER_FOUND * novelty.share
                else m
                for m in moves
            ]
        return cls(count, novelty, moves)

    def metrics(self, classes: list[str]) -> dict[str, Any]:
        return {
            "drift": self.novelty.is_drift,
            "unfamiliar_share": self.novelty.share,
            "class_shares": {c: move.now for c, move in zip(classes, self.moves, strict=True)},
            "training_class_shares": {
                c: move.then for c, move in zip(classes, self.moves, strict=True)
            },
            "verdict": self.verdict(),
        }

    def largest_moves(self) -> list[Move]:
        return sorted(self.moves, key=lambda move: -abs(move.now - move.then))

    def verdict(self) -> str:
        if self.novelty.is_drift:
            said = (
                f"These {self.rows:,} rows have drifted: {max(self.novelty.share, 0.01):.0%} or"
                " more are unlike the training rows, so the model's estimate does not hold for them"
            )
        else:
            said = f"These {self.rows:,} rows show no kind of row that the training rows lacked"
        notable = [move for move in self.largest_moves() if move.is_notable][:_MOST_NAMED]
        moves = ", ".join(f"{m.name} from {m.then:.0%} to {m.now:.0%}" for m in notable)
        return said + (f"; the shares that moved most are {moves}." if notable else ".")


class _OldRows(NamedTuple):
    """A sample of the training rows, labelled or not."""

    texts: list[str]
    classes: np.ndarray  # A row's label, or else the model's guess.
    shares: Shares

    @classmethod
    def of(cls, known: KnownRows, data: Dataset, assumed: Shares) -> Self:
        rows = _drawn(len(data.texts), _MOST_COMPARED)
        labels, unlabelled = known.labels[rows], data.split[rows] == Split.UNLABELLED
        classes, counts = labels.argmax(axis=1), labels.sum(axis=0).astype(float)
        if unlabelled.any():
            ranking = known.model.rank(data.query(rows[unlabelled]), _RANKS)
            classes[unlabelled] = ranking.classes[:, 0]
            counts += unlabelled.sum() * _shares(ranking, assumed, known.model.multi_label)
        return cls(data.query(rows).texts, classes, counts / len(rows))


def _drawn(count: int, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:most]


def _assumed_shares(known: KnownRows) -> Shares:
    """Returns the shares that the model's probabilities take for granted: those of its labels."""
    model, expert = known.model, getattr(known.model.scorer, "experts", {}).get(ClassSizes.name)
    sizes = expert.sizes if expert else known.labels.sum(axis=0)
    if model.multi_label and known.rows and known.rows.labelled_count:
        return (known.labels.sum(axis=0) + 0.5) / (known.rows.labelled_count + 1)
    return (sizes + 0.5) / np.sum(sizes + 0.5)


def _shares(ranking: Ranking, assumed: Shares, multi_label: bool) -> Shares:
    rows, ranks = ranking.classes.shape
    entries = ranking.probabilities.ravel(), ranking.classes.ravel(), np.arange(rows + 1) * ranks
    return shifted_shares(sparse.csr_array(entries, (rows, len(assumed))), assumed, multi_label)


def _by_neighbours(
    known: KnownRows, old: _OldRows, texts: list[str], guesses: np.ndarray
) -> Novelty | None:
    """Returns None if too few texts differ for the test."""
    texts = old.texts + texts[:_MOST_COMPARED]
    families, is_old = copy_groups(texts), np.arange(len(texts)) < len(old.texts)
    # One row speaks for its near-copies on each side, since the test takes rows to be independent.
    rows = np.sort(np.unique(2 * families + is_old, return_index=True)[1])
    if min(is_old[rows].sum(), (~is_old[rows]).sum()) < FEWEST_ROWS // 2:
        return None
    kept, classes = [texts[row] for row in rows], np.concatenate([old.classes, guesses])[rows]
    vectors = row_vectors(kept, known.embed or by_words(kept))
    found = Novelty.by_neighbours(vectors, is_old[rows], classes, families[rows])
    # A near-copy of a training row is familiar, however odd both are.
    most = float(np.mean(~np.isin(families[~is_old], families[is_old])))
    return Novelty(min(found.share, most), found.is_drift and most > _NOTABLE_CHANGE)


def _by_probabilities(known: KnownRows, ranking: Ranking) -> Novelty:
    calibration = known.model.calibration
    if len(held_out := calibration.confidences[calibration.ranks == 0]) < FEWEST_ROWS // 2:
        raise InputError(
            "There is nothing to compare unlabelled rows with: the model's run holds too few rows,"
            " or is not beside it. Name the run's folder as --workdir, or fill in labels."
        )
    # Among rows that are all sure, the order of their probabilities means nothing.
    return Novelty.by_scores(
        *(np.minimum(p, _SURE) for p in (ranking.probabilities[:, 0], held_out))
    )


def _moves(names: list[str], then: Shares, now: Shares, old_rows: int, new_rows: int) -> list[Move]:
    pooled = (then + now) / 2
    deviations = np.sqrt(pooled * (1 - pooled) * (1 / max(old_rows, 1) + 1 / new_rows))
    is_notable = np.abs(now - then) > np.maximum(_NOTABLE_DEVIATIONS * deviations, _NOTABLE_CHANGE)
    return list(map(Move, names, then.tolist(), now.tolist(), is_notable.tolist()))
