"""`--teacher`: the model that a student learns from, and whose split it keeps."""

import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool

from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys, among, text_keys
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.origin import Origin
from shorttext_jax.student.knowledge import teachers_transformer
from shorttext_jax.student.scorer import unseen_rows
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.util.errors import InputError

_ENOUGH_CHECKS, _SPARE_SHARE = 1000, 0.15


@dataclasses.dataclass(frozen=True)
class Teacher(Origin):
    flag: ClassVar[str] = "teacher"
    labels_rows: ClassVar[bool] = True

    @functools.cached_property
    def _judged(self) -> Classifier:
        """The teacher as it was before it learnt its validation and test rows, if it did."""
        model, held_out = self.model, self.model.held_out
        if not (held_out and held_out.judged_parts):
            return model
        scorer = held_out.judged_scorer(model.scorer)
        return dataclasses.replace(model, scorer=scorer, trained=held_out.judged_trained)

    @property
    def knows_held_out(self) -> bool:
        return self._judged is not self.model

    @property
    def inherited(self) -> Keys | None:
        return self.model.trained

    @property
    def unscorable(self) -> Keys | None:
        return self._judged.trained

    def has_encoder_for(self, config: ModelConfig) -> bool:
        return config.has_encoder_of(self.model.config)

    def earlier(self, data: Dataset) -> Earlier:
        judged = self._judged.scorer if self.knows_held_out else None
        columns = data.columns_of(self.model.classes)
        return Earlier(self.model.scorer, columns, judged=judged, checks=self._checks(data))

    def vetoed(self, data: Dataset) -> Bool[np.ndarray, " rows"]:
        """Returns the training rows that the teacher got wrong before it had learnt them.

        A student may have picked up their labels from the teacher, so it gets no credit for them.
        """
        held_out = self.model.held_out
        if not held_out or held_out.checked is None or held_out.checked_right is None:
            return super().vetoed(data)
        missed = held_out.checked[~held_out.checked_right]
        return among(text_keys(data.texts), missed) & (data.split == Split.TRAIN)

    def unseen(self, data: Dataset) -> np.ndarray:
        return unseen_rows(data)

    def _checks(self, data: Dataset) -> np.ndarray:
        """Returns training rows that judged the teacher, as many as a first student can spare."""
        held_out, rows = self.model.held_out, data.rows(Split.TRAIN)
        wanted = _ENOUGH_CHECKS - len(data.rows(Split.VALIDATION))
        if not held_out or held_out.checked is None or data.multi_label or wanted <= 0:
            return rows[:0]
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[among(text_keys(data.query(rows).texts), held_out.checked)]
        return np.sort(rows[: min(wanted, int(_SPARE_SHARE * len(data.texts)))])

    def extend(
        self, config: ModelConfig, data: Dataset, links: LinkTables | None, options: DataOptions
    ) -> Dataset:
        if data.multi_label and not self.model.multi_label:
            raise InputError(
                f"--teacher: {self.folder} gives one label a row, and these rows have several."
            )
        if config.encoder == "teacher":
            teachers_transformer(self.model.scorer)  # refused before the folder is touched
        held_out, trained = self.model.held_out, self._judged.trained_on(Query(data.texts))
        if (split := held_out.split_of(data, trained) if held_out else None) is not None:
            data = dataclasses.replace(data, split=split)
        validation = data.query(data.rows(Split.VALIDATION))
        # A teacher that is itself a student may have learnt its held-out rows for good.
        if split is None or (validation.texts and self._judged.trained_on(validation).all()):
            data = self._without_trained(data, options)
        test = data.query(data.rows(Split.TEST))
        if self._learnt_last(test):
            data = dataclasses.replace(data, named_parts=())
        elif self.knows_held_out and not self.model.trained_on(test).all():
            data = dataclasses.replace(data, named_parts=(*data.named_parts, Split.TEST))
        taught = data.labels_of(Split.TRAIN)
        if not taught and data.labels.nnz:
            raise InputError("The teacher held out every labelled row. Give its training rows too.")
        # The taxonomy's column comes with the teacher's options, so it deserves no warning.
        data = dataclasses.replace(
            data, paths=None, descriptions={}, multi_label=self.model.multi_label
        )
        return with_classes(data, self.model.classes + taught)

    def comparison(
        self, data: Dataset, student: Classifier, outcomes: list[Outcome]
    ) -> dict[str, Any]:
        """Returns the teacher's figures on the student's held-out rows, and their agreement."""
        found = {}
        for outcome in filter(len, outcomes):
            teacher = self._judged if self._learnt_last(outcome.query) else self.model
            ranking = _ranking(teacher, outcome.model, outcome.query)
            scored = dataclasses.replace(outcome.model, threshold=teacher.threshold)
            agreement = _agreement(outcome.model, outcome.ranking, scored, ranking)
            found[outcome.name] = scored.measure(ranking, outcome.truth) | {"agreement": agreement}
        if (query := data.query(unseen_rows(data))).texts:
            ranking = _ranking(self.model, student, query)
            agreement = _agreement(student, student.rank(query), self.model, ranking)
            found["unlabelled"] = {"rows": len(query.texts), "agreement": agreement}
        return {"teacher": found}

    def _learnt_last(self, query: Query) -> bool:
        """Returns whether the teacher learnt any of these rows after they had scored it."""
        return bool((self.model.trained_on(query) > self._judged.trained_on(query)).any())


def _ranking(teacher: Classifier, student: Classifier, query: Query) -> Ranking:
    """Returns the teacher's ranking, with the student's numbers for the classes."""
    ranking, number = teacher.rank(query), {name: n for n, name in enumerate(student.classes)}
    columns = np.array([number[name] for name in teacher.classes])
    return Ranking(columns[ranking.classes], ranking.probabilities)


def _agreement(
    student: Classifier, of_student: Ranking, teacher: Classifier, of_teacher: Ranking
) -> float:
    """Returns the share of rows to which both give the same labels."""
    columns = len(student.classes)
    given = of_student.indicator(student.threshold, columns)
    return float(np.mean((given != of_teacher.indicator(teacher.threshold, columns)).sum(1) == 0))
