"""`--teacher`: the model that a student learns from, and whose split it keeps."""

import dataclasses
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shorttext_jax.config import ModelConfig
from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.dataset import Dataset, LinkTables, Query, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.errors import InputError
from shorttext_jax.origin import Origin
from shorttext_jax.run_files import run_of

_HELD_OUT = Split.VALIDATION, Split.TEST


@dataclasses.dataclass(frozen=True)
class Teacher(Origin):
    flag: ClassVar[str] = "teacher"

    def extend(
        self, config: ModelConfig, data: Dataset, links: LinkTables | None, options: DataOptions
    ) -> Dataset:
        if data.multi_label and not self.model.multi_label:
            raise InputError(
                f"--teacher: {self.folder} gives one label a row, and these rows have several."
            )
        if (split := self._split(data)) is None:
            data = self._without_trained(data, options)
            split = data.split
        names = data.classes + data.unseen_classes
        taught = [names[label] for label in np.unique(data.labels[split == Split.TRAIN].indices)]
        if not taught:
            raise InputError("The teacher held out every labelled row. Give its training rows too.")
        # The taxonomy's column comes with the teacher's options, so it deserves no warning.
        data = dataclasses.replace(
            data, split=split, paths=None, multi_label=self.model.multi_label
        )
        return with_classes(data, self.model.classes + taught)

    def _split(self, data: Dataset) -> np.ndarray | None:
        """Finds the teacher's held-out rows again, though the file has grown or been sorted."""
        if (held_out := self._held_out()) is None:
            return None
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
        trained = self.model.trained_on(Query(data.texts))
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
            return None
        return np.where(labelled, found, Split.UNLABELLED).astype(np.int8)

    def _held_out(self) -> pa.Table | None:
        try:
            with (run_of(self.folder) / "predictions.parquet").open("rb") as file:
                table = pq.read_table(file)
        except (OSError, pa.ArrowInvalid):
            return None
        return table if {"text", "true_label", "split"} <= set(table.column_names) else None
