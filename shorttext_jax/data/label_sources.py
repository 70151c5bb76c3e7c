"""Says where each label came from, and so whether it may judge the model.

Every label teaches. Only one that owes nothing to the model can show how good the model is.
"""

import collections
import dataclasses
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
from shorttext_jax.data.source_column import JUDGES, Source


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
    count, is_labelled = len(data.texts), data.split != Split.UNLABELLED
    sources = np.where(is_labelled, Source.FILE if data.sources is None else data.sources, 0)
    revised, answered = np.zeros((2, count), bool)
    if not corrections:
        return FirstLabels(data, sources, revised, answered)
    columns, labels, stated = _Columns(data), data.labels.tolil(), sources.copy()

    for row, found in _answers_by_row(data, [c for c in corrections if c.machine]).items():
        # A language model's answer for a row that had a label was only a check.
        if any(c.data_labels is None and columns(c.labels) == labels.rows[row] for c in found):
            sources[row] = Source.MACHINE if is_labelled[row] else Source.FILE
    for row, found in _answers_by_row(data, [c for c in corrections if not c.machine]).items():
        sources[row], first = _first_answer(found, Source(stated[row]))
        # Otherwise the label has since been changed in the data, and the data prevails.
        answered[row] = any(columns(answer.labels) == labels.rows[row] for answer in found)
        differs = first is not None and columns(first) != labels.rows[row]
        if answered[row] and differs and JUDGES[sources[row]] and -1 not in columns(first):
            revised[row] = True
            labels.rows[row], labels.data[row] = columns(first), [True] * len(first or ())
    traced = dataclasses.replace(data, labels=sparse.csr_array(labels))
    return FirstLabels(traced, sources, revised, answered)


def agreements(labels: FirstLabels, corrections: Sequence[Correction]) -> list[tuple[int, bool]]:
    """Returns each judging row that a language model also labelled, and whether the two agree."""
    data, judges, columns = labels.data, labels.judges, _Columns(labels.data)
    return [
        (row, columns(found[-1].labels) == sorted(data.labels[[row]].indices))
        for row, found in _answers_by_row(data, [c for c in corrections if c.machine]).items()
        if judges[row]
    ]


class _Columns:
    """Finds a row's labels among the columns of a data set. An unknown one is at -1."""

    def __init__(self, data: Dataset) -> None:
        names = data.classes + data.unseen_classes
        self._column = {label_key(name): number for number, name in enumerate(names)}

    def __call__(self, labels: RowLabels) -> list[int]:
        return sorted(self._column.get(label_key(name), -1) for name in labels or ())


def _first_answer(answers: list[Correction], stated: Source) -> tuple[Source, RowLabels]:
    """Returns a row's source, and its latest label that no suggestion has swayed.

    `stated` is the source that the data gives for its own label.
    """
    earliest = answers[0]
    unswayed = [answer.labels for answer in answers if not answer.suggestion_shown]
    if any(answer.reason == AUDIT and not answer.suggestion_shown for answer in answers):
        return Source.AUDIT, unswayed[-1]
    had_a_label = earliest.data_labels is not None and JUDGES[stated]
    if earliest.reason == INFORMATIVE or not (unswayed or had_a_label):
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
