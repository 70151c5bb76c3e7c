"""Calibrates a run's model, and gathers the rows that may judge it and back its promises."""

import dataclasses
import logging
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.label_sources import FirstLabels
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.repeats import text_groups, text_keys
from shorttext_jax.data.source_column import Source
from shorttext_jax.evaluation.listed import Logits, joined
from shorttext_jax.evaluation.metrics import RANKS
from shorttext_jax.evaluation.ranking import Ranking, best_threshold
from shorttext_jax.experts.class_gaps import awaiting_rows
from shorttext_jax.experts.plan import empty_class_rows
from shorttext_jax.inference.calibration import Calibration
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.doubts import Suggestion, blocks_of, doubted
from shorttext_jax.inference.nodes import NodeRecord
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.origin import Origin
from shorttext_jax.training.scorer import Fitted

_log = logging.getLogger(__name__)

_MOST_TEST_ROWS, _MOST_TEST_SCORES = 3000, 6_000_000  # of those that join the other evidence
_NOTABLE_SHARE = 0.02  # From this share of new rows on, classes with no rows forbid a promise.
_NO_PROMISE = (
    "--target_precision cannot be assured, because some of this model's classes have no labelled"
    " row and nothing shows how it does on them. Label a few rows of each, or let `evaluate"
    " --target_precision` find a --threshold on a random sample of labelled rows."
)


class Scored(NamedTuple):
    """Rows, each with uncalibrated logits from a model that had not seen it."""

    rows: Int[np.ndarray, " rows"]
    logits: Logits

    @classmethod
    def by(cls, model: Classifier, data: Dataset, rows: np.ndarray) -> Self:
        scorer, nothing = model.scorer, np.zeros((0, len(model.classes)), np.float32)
        blocks = scorer.listed_scores(scorer.placed(data.query(rows))) if len(rows) else ()
        return cls(rows, joined([nothing, *blocks]))

    def take(self, kept: np.ndarray | slice) -> Self:
        return type(self)(self.rows[kept], self.logits[kept])

    def joined(self, other: "Scored") -> Self:
        rows = np.concatenate([self.rows, other.rows])
        return type(self)(rows, joined([self.logits, other.logits]))

    def through(self, model: Classifier, data: Dataset) -> Logits:
        """Returns the logits as `model` would give them, with its calibration."""
        blocks = model.listed_logits(data.query(self.rows), scores=[self.logits])
        return joined([self.logits[:0], *blocks])


@dataclasses.dataclass(frozen=True)
class Judgement:
    """A calibrated model, with its answers for the rows that may judge it."""

    model: Classifier
    labels: FirstLabels
    scored: Scored  # Every such row, with each text once.
    groups: Int[np.ndarray, " rows"]  # The groups of near-copies, for all the labelled rows.
    # The mix that new rows are taken to have: some of `scored`, and stand-ins for empty classes.
    mix: Scored
    stands_in: Bool[np.ndarray, " _mix"]
    uncovered_share: float  # Of new rows, in classes that have neither rows nor stand-ins.
    vetoed: Bool[np.ndarray, " rows"]  # The rows that count as errors, whatever the answer.

    @classmethod
    def of(
        cls,
        model: Classifier,
        labels: FirstLabels,
        seen: Dataset,
        fitted: Fitted,
        origin: Origin | None,
    ) -> Self:
        """`model` is the judged one, and its `trained` rows are those that it has inherited."""
        data, seed = labels.data, model.config.seed
        labelled = np.flatnonzero((data.split != Split.UNLABELLED) | labels.revised)
        groups = np.full(len(data.texts), -1)
        groups[labelled] = copy_groups(data.query(labelled).texts)
        if fitted.rows is None or fitted.logits is None:
            tuning = Scored.by(model, data, seen.validation_sample(seed))
        else:
            tuning = Scored(fitted.rows, fitted.logits)
        # Test rows tune nothing, but drawn ones are evidence like any other. So are the rows
        # whose labels a review has removed.
        drawn = np.random.default_rng(seed).permutation(
            data.rows(*{Split.TEST} - {*data.named_parts})
        )
        width = getattr(model.scorer, "shortlist", None) or len(model.classes)
        drawn = drawn[: min(_MOST_TEST_ROWS, _MOST_TEST_SCORES // width)]
        cleared = np.flatnonzero(labels.revised & (data.split == Split.UNLABELLED))
        others = Scored.by(model, data, np.setdiff1d(np.union1d(drawn, cleared), tuning.rows))
        tuning = _fresh(tuning, model, data, groups, by_folds=fitted.by_folds)
        scored = tuning.joined(_fresh(others, model, data, groups, by_folds=False))
        scored = scored.take(labels.judges[scored.rows])

        stand_ins = Scored(*fitted.stand_ins) if fitted.stand_ins else scored.take(slice(0))
        mix, stands_in, uncovered = _mixed(scored, stand_ins, labels, seen, origin)
        if origin and not (origin.labels_rows or stands_in.any()):
            uncovered = max(uncovered, _share_of_added_classes(model, seen, origin))
        vetoed = origin.vetoed(data) if origin else np.zeros(len(data.texts), bool)
        model = _calibrated(model, tuning.joined(mix.take(stands_in)), data, fitted, origin)
        judgement = cls(model, labels, scored, groups, mix, stands_in, uncovered, vetoed)
        return dataclasses.replace(judgement, model=judgement._with_record())

    def truth(self, rows: np.ndarray) -> sparse.csr_array:
        kept = sparse.diags_array(~self.vetoed[rows], dtype=bool)
        return sparse.csr_array(kept @ self.labels.data.labels[rows])

    def outcome(self, scored: Scored) -> Outcome:
        data, model = self.labels.data, self.model
        ranking = Ranking.of([scored.through(model, data)], model.multi_label, RANKS)
        names, query = data.classes + data.unseen_classes, data.query(scored.rows)
        return Outcome("held-out", model, query, ranking, self.truth(scored.rows), names)

    def doubts(self) -> list[Suggestion]:
        """Returns the likely wrong labels that nobody has checked, by their places in `scored`."""
        data, model = self.labels.data, self.model
        (places,) = np.nonzero(~self.labels.answered[self.scored.rows])
        scored = self.scored.take(places)
        labels = data.labels[:, : len(model.classes)]
        rows = places, scored.through(model, data), labels[scored.rows]
        blocks = blocks_of(*rows, model.classes, labels.sum(axis=0), model.multi_label)
        return doubted(blocks, model.multi_label)

    def _with_record(self) -> Classifier:
        """Returns the model with the answers on which `--target_precision` is tested."""
        # The test takes its rows to be independent, so one row speaks for its near-copies.
        trials = np.where(
            self.stands_in, -1 - self.groups[self.mix.rows], self.groups[self.mix.rows]
        )
        mix, model = self.mix.take(np.unique(trials, return_index=True)[1]), self.model
        logits, truth = mix.through(model, self.labels.data), self.truth(mix.rows)
        ranking = Ranking.of([logits], model.multi_label)
        calibration = model.calibration.recording(ranking, truth, model.multi_label)
        nodes = None
        if model.levels and len(mix.rows) and not model.multi_label:
            nodes = NodeRecord.of(model.levels, logits, truth[:, : len(model.classes)])
        # Stand-ins show how such classes do on average, but one name may be far worse than that.
        empty_share = self.uncovered_share + self.stands_in.sum() / max(len(self.stands_in), 1)
        refusal = [_NO_PROMISE] if empty_share >= _NOTABLE_SHARE else None
        return dataclasses.replace(
            model, calibration=calibration, node_record=nodes, refusal=refusal
        )


def _fresh(
    scored: Scored, model: Classifier, data: Dataset, groups: np.ndarray, *, by_folds: bool
) -> Scored:
    """Keeps each text once, and no row that is a near-copy of one that its scorer had learnt."""
    first = np.unique(text_groups(text_keys(data.query(scored.rows).texts)), return_index=True)[1]
    rows = scored.rows[first]
    is_known = model.trained_on(data.query(rows))
    if not by_folds:  # Folds keep near-copies together by themselves, but a named split may not.
        is_known |= np.isin(groups[rows], groups[data.rows(Split.TRAIN)])
    return scored.take(first[~is_known | (data.split[rows] == Split.TRAIN)])


def _mixed(
    scored: Scored, stand_ins: Scored, labels: FirstLabels, seen: Dataset, origin: Origin | None
) -> tuple[Scored, np.ndarray, float]:
    """Adds stand-ins for the classes with no rows, in the share that such classes may have.

    Returns the rows, which of them stand in, and the share for which there are no stand-ins.
    """
    # An earlier model knows its classes, and random rows already have each class in its share.
    known_before = origin and not origin.labels_rows and origin.inherited is not None
    from_file = labels.sources[scored.rows] == Source.FILE
    sizes = labels.data.labels[:, : len(seen.classes)].sum(axis=0)
    expected = awaiting_rows(labels.data).sum() * empty_class_rows(seen)
    odds = 0 if known_before else expected / max(sizes.sum(), 1)
    wanted = odds * from_file.sum()
    stand_ins = stand_ins.take(labels.judges[stand_ins.rows])
    if not len(stand_ins.rows):
        return scored, np.zeros(len(scored.rows), bool), wanted / max(wanted + len(from_file), 1)
    rng = np.random.default_rng(0)
    stand_ins = stand_ins.take(rng.permutation(len(stand_ins.rows))[: round(wanted)])
    keeping = len(stand_ins.rows) / max(round(wanted), 1) if wanted >= 1 else 1
    mix = scored.take(~from_file | (rng.random(len(from_file)) < keeping)).joined(stand_ins)
    return mix, np.arange(len(mix.rows)) >= len(mix.rows) - len(stand_ins.rows), 0.0


def _share_of_added_classes(model: Classifier, seen: Dataset, origin: Origin) -> float:
    """Returns how many of the new unlabelled rows go to added classes that have no labelled row.

    The earlier run's random rows were drawn before there were such rows, so they cannot show this.
    If that run had the same doubt, it holds for every class that still has no row.
    """
    # Without the earlier rows, a class may have been learnt although it has no row here.
    was_doubted = bool(origin.model.refusal) and not origin.earlier(seen)
    is_added = (was_doubted | ~np.isin(seen.classes, origin.classes)) & awaiting_rows(seen)
    rows = seen.distinct_unlabelled(_MOST_TEST_ROWS, seed=0) if is_added.any() else np.zeros(0, int)
    old = text_keys(origin.rows.texts if origin.rows and len(rows) else [])
    new = rows[~np.isin(text_keys(seen.query(rows).texts), old)]
    if not len(rows := rows if was_doubted and not len(new) else new):
        return 0.0
    return float(is_added[model.rank(seen.query(rows)).classes[:, 0]].mean())


def _calibrated(
    model: Classifier, tuning: Scored, data: Dataset, fitted: Fitted, origin: Origin | None
) -> Classifier:
    """Fits the calibration and, for several labels a row, the probability that gives a label."""
    logits, truth = tuning.through(model, data), data.labels[tuning.rows][:, : len(model.classes)]
    # A student has few labelled rows that it has not learnt, so it also follows its teacher.
    follows = origin and origin.model.calibration.is_fitted and not data.multi_label
    if origin and follows and len(rows := origin.unseen(data)):
        chances, teacher = np.zeros((len(rows), len(model.classes))), origin.model
        chances[:, data.columns_of(teacher.classes)] = teacher.probabilities(data.query(rows))
        final = dataclasses.replace(model, scorer=fitted.final)
        logits = joined([logits, Scored.by(final, data, rows).through(final, data)])
        truth = sparse.vstack([truth, sparse.csr_array(chances)], format="csr")
    if not len(logits):
        return model
    calibration, threshold = Calibration.fit(logits, truth, data.multi_label), None
    if data.multi_label:
        threshold = best_threshold(Ranking.of([calibration.apply(logits)], True), truth)
        _log.info("Labels are given from a probability of %.2f", threshold)
    return dataclasses.replace(model, calibration=calibration, threshold=threshold)
