"""Compares a run's model with the one that it started from, on rows that neither had learnt."""

import collections
import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool
from scipy import stats

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.labels import moved_columns
from shorttext_jax.data.near_copies import copies_among
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import read_beside
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.run_files import HELD_OUT
from shorttext_jax.runs.training_rows import learnt_texts
from shorttext_jax.training.workspace import Workspace

_FALSE_DISCOVERY_RATE = 0.05
_FEWEST_DISAGREEMENTS = 5  # With fewer, not even losing all of them is beyond chance.


def comparison(origin: Origin, data: Dataset, new: Outcome, workspace: Workspace) -> dict[str, Any]:
    """Returns what `metrics.json` says of the two. `new` has the held-out rows' answers."""
    was_right = _recorded_answers(origin, new)
    is_new = ~origin.model.may_have_trained_on(new.query)
    if is_new.any():
        is_new &= ~copies_among(new.query.texts, learnt_texts(origin.model, origin.folder))
    if len(fresh := np.flatnonzero(is_new)):
        answers = _fresh_answers(origin, data, new.take(fresh), workspace)
        was_right |= zip(fresh.tolist(), answers.tolist(), strict=True)
    if not was_right:
        return {"rows": 0}
    new, before = new.take(np.array(list(was_right))), np.array(list(was_right.values()))
    known = set(origin.classes)
    is_added = np.array([label not in known for label in new.label_names])
    return _figures(len(new), before.sum(), new.right.sum()) | {
        "rows_of_new_classes": int(np.count_nonzero(new.truth @ is_added)),
        "worse_classes": [
            found | ({"name": data.names[found["label"]]} if found["label"] in data.names else {})
            for found in worse_classes(new, before)
        ],
    }


def worse_classes(new: Outcome, was_right: Bool[np.ndarray, " rows"]) -> list[dict[str, Any]]:
    """Returns the classes whose rows are right less often than chance explains, the surest first.

    Each class has a one-sided sign test on the rows that only one model gets right. The
    Benjamini-Hochberg procedure allows for the number of classes.
    """
    by_class = new.truth.T.astype(int)
    rows, before = by_class.sum(axis=1), by_class @ was_right
    lost, gained = by_class @ (was_right & ~new.right), by_class @ (new.right & ~was_right)
    if not len(tested := np.flatnonzero(lost + gained >= _FEWEST_DISAGREEMENTS)):
        return []
    chances = stats.false_discovery_control(
        stats.binom.cdf(gained[tested], (lost + gained)[tested], 0.5)
    )
    order = np.argsort(chances, kind="stable")
    return [
        {"label": new.label_names[c]}
        | _figures(rows[c], before[c], before[c] + gained[c] - lost[c])
        for c in tested[order[chances[order] <= _FALSE_DISCOVERY_RATE]]
    ]


def _figures(rows: int, before: int, after: int) -> dict[str, Any]:
    shares = {"earlier_accuracy": float(before / rows), "accuracy": float(after / rows)}
    return {"rows": int(rows)} | shares


def _fresh_answers(
    origin: Origin, data: Dataset, new: Outcome, workspace: Workspace
) -> Bool[np.ndarray, " rows"]:
    """Returns whether the earlier model gets each row right, once its answer has been mapped."""
    model, query = origin.model, new.query
    model = dataclasses.replace(model, scorer=model.scorer.cached_in(workspace))
    if model.graph:  # The other new rows are there as neighbours, as they are for the new model.
        everything = query.followed_by(data.query(np.arange(len(data.texts))))
        placed = model.scorer.placed(
            dataclasses.replace(everything, links=origin.links), quiet=True
        )
        query = placed.take(np.arange(len(new)))
    given = model.rank(query).indicator(model.threshold, len(model.classes))
    places = origin.places(model.classes, new.label_names)
    return (moved_columns(given, places, len(new.label_names)) != new.truth).sum(axis=1) == 0


def _recorded_answers(origin: Origin, new: Outcome) -> dict[int, bool]:
    """Returns, by row, whether the earlier run got it right before it had learnt it.

    That run recorded only right or wrong. So a row counts only if its labels are still the same,
    and if the class map cannot have turned a wrong answer into a right one.
    """
    old, record = origin.rows, read_beside(origin.folder, HELD_OUT) or {}
    uses = collections.Counter(map(origin.class_map, origin.model.classes))
    if not old or "checked" not in record or (origin.model.multi_label and uses[None]):
        return {}
    right = dict(zip(record["checked"].tolist(), record["checked_right"].tolist(), strict=True))
    labelled = old.rows(Split.TRAIN, Split.VALIDATION, Split.TEST)
    old_names, old_keys = old.classes + old.unseen_classes, text_keys(old.query(labelled).texts)
    labels_then = dict(zip(old_keys.tolist(), old.labels[labelled].tolil().rows, strict=True))
    found = {}
    rows = zip(text_keys(new.query.texts).tolist(), new.truth.tolil().rows, strict=True)
    for row, (key, columns) in enumerate(rows):
        if key in right and key in labels_then:
            labels = {new.label_names[column] for column in columns}
            is_same = labels == {old_names[column] for column in labels_then[key]}
            if is_same and all(uses[label] <= 1 for label in labels):
                found[row] = right[key]
    return found
