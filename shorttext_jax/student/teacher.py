"""`--teacher`: the model that a student learns from, and whose split it keeps."""

import dataclasses
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.config import ModelConfig
from shorttext_jax.data.carry_over import labelled_or_not, with_classes
from shorttext_jax.data.dataset import Dataset, LinkTables, Split
from shorttext_jax.errors import InputError, warn
from shorttext_jax.origin import Origin

_HELD_OUT = Split.VALIDATION, Split.TEST


@dataclasses.dataclass(frozen=True)
class Teacher(Origin):
    flag: ClassVar[str] = "teacher"

    def extend(self, config: ModelConfig, data: Dataset, links: LinkTables | None) -> Dataset:
        if data.multi_label and not self.model.multi_label:
            raise InputError(
                f"--teacher: {self.folder} gives one label a row, and these rows have several."
            )
        split = self._split(data)
        names = data.classes + data.unseen_classes
        taught = [names[label] for label in np.unique(data.labels[split == Split.TRAIN].indices)]
        if not taught:
            raise InputError("The teacher held out every labelled row. Give its training rows too.")
        # The taxonomy's column comes with the teacher's options, so it deserves no warning.
        data = dataclasses.replace(
            data, split=split, paths=None, multi_label=self.model.multi_label
        )
        return with_classes(data, self.model.classes + taught)

    def _split(self, data: Dataset) -> np.ndarray:
        """Finds the teacher's held-out rows again, though the file has grown or been sorted."""
        if (held_out := self._held_out()) is None:
            warn(
                f"{self.folder} has no record of the rows that it held out. Unless a split column "
                "names them, the student's scores may be flattered."
            )
            return data.split
        by_id = "id" in held_out.column_names and data.ids is not None
        ids = held_out["id"].to_pylist() if by_id else [""] * len(held_out)
        theirs = list(zip(ids, held_out["text"].to_pylist(), strict=True))
        parts = [Split[name.upper()] for name in held_out["split"].to_pylist()]
        own_ids = data.ids if by_id and data.ids else [""] * len(data.texts)
        own = list(zip(own_ids, data.texts, strict=True))
        if [own[row] for part in _HELD_OUT for row in data.rows(part)] == theirs:
            return data.split  # which also tells apart rows with the same text
        part_of = {name or text: part for (name, text), part in zip(theirs, parts, strict=True)}
        found = np.array([part_of.get(name or text, Split.TRAIN) for name, text in own], np.int8)
        labelled = labelled_or_not(data.labels) == Split.TRAIN
        if not found[labelled].any():
            warn("The data has none of the teacher's held-out rows, so it is split afresh.")
            return data.split
        return np.where(labelled, found, Split.UNLABELLED).astype(np.int8)

    def _held_out(self) -> pa.Table | None:
        run = self.folder if (self.folder / "model").is_dir() else self.folder.resolve().parent
        try:
            return pq.read_table(run / "predictions.parquet")
        except (OSError, pa.ArrowInvalid):
            return None
