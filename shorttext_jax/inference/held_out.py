"""A run's split, and the model that its held-out rows scored, which a student is judged by."""

import dataclasses
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Int

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.repeats import Keys, id_keys, text_keys
from shorttext_jax.util.digest import digest
from shorttext_jax.util.storage import Parts, from_parts, to_parts

# These parts are large, and mostly the same in the judged and in the final model.
_SHARED = "features/encoder/", "graph/"


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Says which rows were for validation and for testing, by hashes of their texts and ids."""

    keys: Keys
    parts_of_keys: Int[np.ndarray, " _keys"]  # A `Split` for each key.
    rows_digest: list[str]  # Of those rows in order. It is empty if their order is not known.
    # The scorer before it learnt those rows, and the rows that it had learnt, if it differs.
    judged_parts: Parts = dataclasses.field(default_factory=dict)
    judged_trained: Keys | None = None
    # The rows that judged the model, and whether it got each right without having seen it.
    checked: Keys | None = None
    checked_right: Bool[np.ndarray, " _checked"] | None = None

    @classmethod
    def of(cls, rows: Query, parts: Int[np.ndarray, " rows"]) -> Self:
        """Records these held-out rows, of which the validation rows come first."""
        keys = [text_keys(rows.texts), *([id_keys(rows.ids)] if rows.ids else [])]
        return cls(np.concatenate(keys), np.tile(parts, len(keys)), [digest(rows.texts)])

    @classmethod
    def of_data(cls, data: Dataset) -> Self:
        rows = _held_out_rows(data)
        return cls.of(data.query(rows), data.split[rows])

    def with_judged(self, judged: Any, final: Any, trained: Keys | None) -> Self:
        """Adds the judged scorer, without what `judged_scorer` can take from the final one."""
        shared = _SHARED if judged.pretrained() is final.pretrained() else _SHARED[1:]
        parts = {
            name: part for name, part in to_parts(judged).items() if not name.startswith(shared)
        }
        return dataclasses.replace(self, judged_parts=parts, judged_trained=trained)

    def judged_scorer(self, final: Any) -> Any:
        shared = {name: part for name, part in to_parts(final).items() if name.startswith(_SHARED)}
        return from_parts(type(final), shared | self.judged_parts, config=final.config)

    def split_of(self, data: Dataset, trained: np.ndarray) -> np.ndarray | None:
        """Returns the split of `data` that holds out the same rows, or None if it has none of them.

        The file may have grown or been sorted. `trained` marks the texts that training had.
        """
        if self.rows_digest == [digest(data.query(_held_out_rows(data)).texts)]:
            return data.split  # Only this can tell apart rows that have the same text.
        part_of_key = dict(zip(self.keys.tolist(), self.parts_of_keys.tolist(), strict=True))
        part_of_key[0] = Split.TRAIN  # That is the key of an empty text or id.
        by_id, by_text = (
            np.array([part_of_key.get(key, Split.TRAIN) for key in keys.tolist()])
            for keys in (id_keys(data.ids or [""] * len(data.texts)), text_keys(data.texts))
        )
        found = np.where(by_id != Split.TRAIN, by_id, np.where(trained, Split.TRAIN, by_text))
        labelled = (np.diff(data.labels.indptr) > 0) | (data.split != Split.UNLABELLED)
        if not found[labelled].any():
            return None
        return np.where(labelled, found, Split.UNLABELLED).astype(np.int8)


def _held_out_rows(data: Dataset) -> Int[np.ndarray, " rows"]:
    return np.concatenate([data.rows(Split.VALIDATION), data.rows(Split.TEST)])
