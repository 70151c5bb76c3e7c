"""`--teacher`: the model that a student learns from, and whose split it keeps."""

import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys, text_keys
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import as_before_held_out
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.run_files import run_of
from shorttext_jax.student.knowledge import teachers_transformer
from shorttext_jax.student.scorer import unseen_rows
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.util.errors import InputError

_HELD_OUT = Split.VALIDATION, Split.TEST


@dataclasses.dataclass(frozen=True)
class Teacher(Origin):
    flag: ClassVar[str] = "teacher"

    @functools.cached_property
    def _before(self) -> Classifier:
        return as_before_held_out(self.model)

    @property
    def knows_held_out(self) -> bool:
        return bool(self.model.earlier_state)

    @property
    def unscorable(self) -> Keys | None:
        return self._before.trained

    def earlier(self, data: Dataset) -> Earlier:
        before = self._before.scorer if self.knows_held_out else None
        return super().earlier(data)._replace(before_held_out=before)

    def extend(
        self, config: ModelConfig, data: Dataset, links: LinkTables | None, options: DataOptions
    ) -> Dataset:
        if data.multi_label and not self.model.multi_label:
            raise InputError(
                f"--teacher: {self.folder} gives one label a row, and these rows have several."
            )
        if config.encoder == "teacher":
            teachers_transformer(self.model.scorer)  # refused before the folder is touched
        split = self._split(data)
        validation = data.query(np.flatnonzero(split == Split.VALIDATION))
        # A teacher that is a student itself may have learnt its held-out rows, for good.
        if split is None or (validation.texts and self._before.trained_on(validation).all()):
            data = dataclasses.replace(data, split=data.split if split is None else split)
            data = self._without_trained(data, options)
            split = data.split
        test = data.query(np.flatnonzero(split == Split.TEST))
        if (self.model.trained_on(test) > self._before.trained_on(test)).any():
            data = dataclasses.replace(data, named_parts=())  # the teacher has learnt them
        elif self.knows_held_out and not self.model.trained_on(test).all():
            data = dataclasses.replace(data, named_parts=(*data.named_parts, Split.TEST))
        names = data.classes + data.unseen_classes
        taught = [names[label] for label in np.unique(data.labels[split == Split.TRAIN].indices)]
        if not taught and data.labels.nnz:
            raise InputError("The teacher held out every labelled row. Give its training rows too.")
        # The taxonomy's column comes with the teacher's options, so it deserves no warning.
        data = dataclasses.replace(
            data, split=split, paths=None, descriptions={}, multi_label=self.model.multi_label
        )
        return with_classes(data, self.model.classes + taught)

    def comparison(
        self, data: Dataset, student: Classifier, outcomes: list[Outcome]
    ) -> dict[str, Any]:
        """Its own figures on the student's held-out rows, and how often the two agree."""
        found = {}
        for own in filter(len, outcomes):
            learnt = (self.model.trained_on(own.query) > self._before.trained_on(own.query)).any()
            teacher = self._before if learnt else self.model
            ranking = self._ranking(teacher, own.model, own.query)
            scored = dataclasses.replace(own.model, threshold=teacher.threshold)
            agreement = _agreement(own.model, own.ranking, scored, ranking)
            found[own.name] = scored.measure(ranking, own.truth) | {"agreement": agreement}
        if (query := data.query(unseen_rows(data))).texts:
            theirs = self._ranking(self.model, student, query)
            agreement = _agreement(student, student.rank(query), self.model, theirs)
            found["unlabelled"] = {"rows": len(query.texts), "agreement": agreement}
        return {"teacher": found}

    @staticmethod
    def _ranking(teacher: Classifier, student: Classifier, query: Query) -> Ranking:
        """By the student's numbers for the classes."""
        ranking, number = teacher.rank(query), {name: n for n, name in enumerate(student.classes)}
        columns = np.array([number[name] for name in teacher.classes])
        return Ranking(columns[ranking.classes], ranking.probabilities)

    def _split(self, data: Dataset) -> np.ndarray | None:
        """Finds the teacher's held-out rows again, though the file has grown or been sorted."""
        if (held_out := self._held_out()) is None:
            return self._split_by_keys(data)
        by_id = "id" in held_out.column_names and data.ids is not None
        ids = held_out["id"].to_pylist() if by_id else [""] * len(held_out)
        theirs = list(zip(ids, held_out["text"].to_pylist(), strict=True))
        parts = [Split[name.upper()] for name in held_out["split"].to_pylist()]
        own_ids = data.ids if by_id and data.ids else [""] * len(data.texts)
        own = list(zip(own_ids, data.texts, strict=True))
        if [own[row] for part in _HELD_OUT for row in data.rows(part)] == theirs:
            return data.split  # which also tells apart rows with the same text
        part_of_id = {name: part for name, part in zip(ids, parts, strict=True) if name}
        keys = text_keys(held_out["text"].to_pylist()).tolist()
        part_of_text = {key: part for key, part in zip(keys, parts, strict=True) if key}
        trained = self._before.trained_on(Query(data.texts))
        found = np.array(
            [
                part_of_id.get(name, Split.TRAIN if seen else part_of_text.get(key, Split.TRAIN))
                for name, key, seen in zip(
                    own_ids, text_keys(data.texts).tolist(), trained, strict=True
                )
            ]
        )
        labelled = (np.diff(data.labels.indptr) > 0) | (data.split != Split.UNLABELLED)
        if not found[labelled].any():
            return self._split_by_keys(data)
        return np.where(labelled, found, Split.UNLABELLED).astype(np.int8)

    def _split_by_keys(self, data: Dataset) -> np.ndarray | None:
        """Without its predictions, a teacher still knows the rows that it learnt last."""
        query = data.query(np.arange(len(data.texts)))
        late = (self.model.trained_on(query) > self._before.trained_on(query)) & (
            data.split != Split.UNLABELLED
        )
        if data.named_parts or not late.any():
            return None
        rest = np.where(data.split == Split.UNLABELLED, Split.UNLABELLED, Split.TRAIN)
        return np.where(late, Split.VALIDATION, rest).astype(np.int8)

    def _held_out(self) -> pa.Table | None:
        try:
            with (run_of(self.folder) / "predictions.parquet").open("rb") as file:
                table = pq.read_table(file)
        except (OSError, pa.ArrowInvalid):
            return None
        return table if {"text", "true_label", "split"} <= set(table.column_names) else None


def _agreement(student: Classifier, own: Ranking, teacher: Classifier, theirs: Ranking) -> float:
    """The share of rows to which both give the same labels."""
    columns = len(student.classes)
    differ = own.indicator(student.threshold, columns) != theirs.indicator(
        teacher.threshold, columns
    )
    return float(np.mean(differ.sum(axis=1) == 0))
