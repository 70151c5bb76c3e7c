"""Says where each label came from, and so whether it may judge the model.

Every label teaches. Only one that owes nothing to the model can show how good the model is.
"""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.kept_corrections import Action, Correction, RowLabels
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.data.review_format import AUDIT, INFORMATIVE


class Source(enum.IntEnum):
    FILE = 0  # The user's data, or a table of labels that is no review.
    AUDIT = 1  # A random row, labelled with no suggestion in sight.
    CHOSEN = 2  # The model chose the row, or suggested its label.


JUDGES = {Source.FILE: True, Source.AUDIT: True, Source.CHOSEN: False}
"""Whether a source's labels judge the model and back a promise. No other code decides this."""


class FirstLabels(NamedTuple):
    """Each row's source, and its label from before a review suggested another.

    A review doubts the rows that the model gets wrong. Scoring them by their new labels, or leaving
    them out, would remove just those errors. So they are scored by their first labels.
    """

    data: Dataset  # It has the first labels.
    sources: Int[np.ndarray, " rows"]
    revised: Bool[np.ndarray, " rows"]  # A review has changed or removed the first label.
    answered: Bool[np.ndarray, " rows"]  # A person has given or confirmed the present label.

    @property
    def judges(self) -> Bool[np.ndarray, " rows"]:
        labelled = (self.data.split != Split.UNLABELLED) | self.revised
        return labelled & np.array([JUDGES[source] for source in Source])[self.sources]


def first_labels(data: Dataset, corrections: Sequence[Correction]) -> FirstLabels:
    """Traces the rows of `data`, which has had the `corrections` applied."""
    count, names = len(data.texts), data.classes + data.unseen_classes
    sources, (revised, answered) = np.full(count, Source.FILE), np.zeros((2, count), bool)
    if not (answers := _answers_by_row(data, corrections)):
        return FirstLabels(data, sources, revised, answered)
    column, labels = {label_key(name): n for n, name in enumerate(names)}, data.labels.tolil()

    def columns(given: RowLabels) -> list[int]:
        return sorted(column.get(label_key(name), -1) for name in given or ())

    for row, found in answers.items():
        sources[row], first = _first_answer(found)
        # Otherwise the label has since been changed in the data, and the data prevails.
        answered[row] = any(columns(answer.labels) == labels.rows[row] for answer in found)
        differs = first is not None and columns(first) != labels.rows[row]
        if answered[row] and differs and JUDGES[sources[row]] and -1 not in columns(first):
            revised[row] = True
            labels.rows[row], labels.data[row] = columns(first), [True] * len(first or ())
    traced = dataclasses.replace(data, labels=sparse.csr_array(labels))
    return FirstLabels(traced, sources, revised, answered)


def _first_answer(answers: list[Correction]) -> tuple[Source, RowLabels]:
    """Returns a row's source, and its latest label that no suggestion has swayed."""
    earliest = answers[0]
    unswayed = [answer.labels for answer in answers if not answer.suggestion_shown]
    if earliest.reason == AUDIT and not earliest.suggestion_shown:
        return Source.AUDIT, unswayed[-1]
    if earliest.reason == INFORMATIVE or not (unswayed or earliest.data_labels is not None):
        return Source.CHOSEN, None
    return Source.FILE, unswayed[-1] if unswayed else earliest.data_labels


def _answers_by_row(
    data: Dataset, corrections: Sequence[Correction]
) -> dict[int, list[Correction]]:
    """Returns each row's answers, the earliest first. Texts match, since ids may have changed."""
    answers = [c for c in corrections if c.action in (Action.CHANGED, Action.CONFIRMED)]
    answers.sort(key=lambda answer: answer.round)
    by_text = collections.defaultdict(list)
    for key, answer in zip(text_keys([a.text for a in answers]).tolist(), answers, strict=True):
        by_text[key].append(answer)
    found = {}
    for row, key in enumerate(text_keys(data.texts).tolist() if answers else ()):
        if of_text := by_text.get(key):
            row_id = data.ids[row] if data.ids else ""
            found[row] = [answer for answer in of_text if answer.id == row_id] or of_text
    return found
