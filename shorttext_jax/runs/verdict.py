"""Works out a model's `estimate` from the evidence at hand, and says what it rests on."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np

from shorttext_jax.data.columns import counted
from shorttext_jax.data.dataset import Query
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.source_column import Source
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.estimate import FEWEST_ROWS, Checks, Estimate, half_width
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.inference.precision import MORE_ROWS
from shorttext_jax.runs.judging import Judgement

_FEWEST_UNLABELLED = 100
_LEAK_PER_REVISION = 0.25
_MOST_GAIN_FROM_COPIES, _NOTABLE_COPIES = 0.03, 0.25


class Verdict(NamedTuple):
    estimate: Estimate | None
    basis: str  # Sentences on what the estimate rests on, or on what it would take to have one.

    def metrics(self) -> dict[str, Any]:
        figures = {"estimate": dataclasses.asdict(self.estimate)} if self.estimate else {}
        return figures | {"estimate_basis": self.basis}

    @classmethod
    def of_run(
        cls,
        judgement: Judgement,
        final: Classifier,
        unlabelled: Query,
        test: Outcome | None,
        learnt_share: float,
    ) -> Self:
        """`test` has the named test rows that are new to the model.

        The models that scored the other rows had `learnt_share` of the final model's labels.
        """
        outcome = judgement.outcome(judgement.mix)
        checks = _checks(outcome, judgement.groups[judgement.mix.rows])
        tested = _checks(test, copy_groups(test.query.texts)) if test else None
        estimate, sources = None, []
        if checks.size >= FEWEST_ROWS:
            doubt = _doubt_of_stand_ins(outcome, judgement)
            sources.append(_described(judgement))
            if _is_plenty(unlabelled, checks, final):
                claims = final.rank(unlabelled).probabilities[:, 0]
                estimate = Estimate.prediction_powered(checks, claims, doubt)
                sources.append(f"its probabilities for {len(claims):,} unlabelled rows")
            else:
                estimate = Estimate.counted(checks, -math.log2(learnt_share), doubt)
        if tested and (estimate or tested.size >= FEWEST_ROWS):
            estimate = estimate.updated(tested) if estimate else Estimate.counted(tested)
            sources.append(f"the {counted(len(tested.right), 'test row')} that you named")
        if not estimate:
            return cls(None, _what_it_takes(len(set(judgement.mix.rows)), judgement.labels.sources))
        estimate, cautions = _widened(estimate, judgement)
        return cls(estimate, " ".join([_resting_on(sources), *cautions]))

    @classmethod
    def of_new_rows(cls, outcome: Outcome) -> Self:
        """Takes labelled rows of which the model has learnt no near-copy."""
        checks = _checks(outcome, copy_groups(outcome.query.texts))
        if checks.size < FEWEST_ROWS:
            return cls(None, _what_it_takes(len(outcome), np.zeros(0)))
        source = f"{counted(len(outcome), 'labelled row')} that the model had not seen"
        return cls(Estimate.counted(checks), _resting_on([source]))


def _checks(outcome: Outcome, groups: np.ndarray) -> Checks:
    return Checks(outcome.right, outcome.ranking.probabilities[:, 0], groups)


def _is_plenty(unlabelled: Query, checks: Checks, model: Classifier) -> bool:
    """Returns whether the unlabelled rows add anything to the labelled ones."""
    enough = max(_FEWEST_UNLABELLED, len(checks.right))
    return len(unlabelled.texts) >= enough and not model.multi_label


def _doubt_of_stand_ins(outcome: Outcome, judgement: Judgement) -> float:
    """Returns the variance from not knowing how common the empty classes are, or how well named."""
    if not (stands_in := judgement.stands_in).any() or stands_in.all():
        return 0.0
    truth, right = outcome.truth[stands_in], outcome.right[stands_in]
    sizes, share = truth.sum(axis=0), stands_in.mean()
    recalls = (right.astype(float) @ truth)[sizes > 0] / sizes[sizes > 0]
    empty = np.sum(judgement.labels.data.labels.sum(axis=0) == 0)
    of_names = recalls.var() * (1 / empty + 1 / len(recalls))
    of_share = (outcome.right[~stands_in].mean() - right.mean()) ** 2 / 4
    return float(share**2 * (of_names + of_share))


def _widened(estimate: Estimate, judgement: Judgement) -> tuple[Estimate, list[str]]:
    """Stretches the interval over what the rows cannot show, and returns a sentence on each."""
    labels, rows, cautions = judgement.labels, judgement.scored.rows, []
    # New rows may well have near-copies among the training rows, and those are easier.
    groups = judgement.groups[judgement.groups >= 0]
    in_families = np.mean(np.bincount(groups)[groups] > 1) if len(groups) else 0
    high = estimate.high + min(in_families * (1 - estimate.accuracy), _MOST_GAIN_FROM_COPIES)
    if in_families > _NOTABLE_COPIES:
        cautions.append(
            f"{in_families:.0%} of the rows have a near-copy, and were held out with it."
        )
    if revised := int(labels.revised[rows].sum()):
        high += revised / len(rows)
        # A suggestion came from the other rows' labels, and so hands those to the other folds.
        estimate = estimate.reaching(estimate.low - _LEAK_PER_REVISION * revised / len(rows))
        cautions.append(
            f"{counted(revised, 'row')} that a review changed counted with the earlier label, so"
            " the figure is too low if that label was wrong."
        )
    if judgement.stands_in.any():
        cautions.append(
            "It allows for the classes with no rows, by how other classes did by name alone."
        )
    if share := judgement.uncovered_share:
        estimate = estimate.reaching(estimate.low * (1 - share))
        cautions.append(
            "Nothing shows how it does on the classes that have no rows, which may be"
            f" {max(share, 0.01):.0%} of the new rows. Label some rows of each."
        )
    return estimate.reaching(high), cautions


def _described(judgement: Judgement) -> str:
    sources = judgement.labels.sources[judgement.scored.rows]
    kinds = {Source.FILE: "labelled row", Source.AUDIT: "audit row"}
    counts = [
        counted(n, name) for kind, name in kinds.items() if (n := int(np.sum(sources == kind)))
    ]
    return f"{' and '.join(counts)}, each scored by a model that had not seen it"


def _resting_on(sources: list[str]) -> str:
    return f"It rests on {', and on '.join(sources)}."


def _what_it_takes(rows: int, sources: np.ndarray) -> str:
    chosen = int(np.sum(sources == Source.CHOSEN))
    reason = f"only {counted(rows, 'distinct row')}" if rows else "no row"
    return (
        f"There is no estimate of the accuracy, since {reason} can judge the model."
        + " Rows that the model chose for a review cannot." * bool(chosen)
        + " Labels that a model gave cannot." * bool(np.any(sources == Source.MACHINE))
        + f" Labelling 30 random rows would give one to within about {half_width(30)} points either"
        f" way, and 100 to within {half_width(100)}. {MORE_ROWS}"
    )
