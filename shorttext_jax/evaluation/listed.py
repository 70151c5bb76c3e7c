"""Logits for each row's shortlist of classes, which stand for logits for every class."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.sparse_rows import at_columns

_SCORES_PER_BLOCK = 1 << 21


@dataclasses.dataclass(frozen=True)
class Listed:
    """The last logit is that of the *rest*: that the row's class is none of those listed.

    Nothing tells which class that would be, so all classes get an even share of it.
    """

    classes: Int[np.ndarray, "rows candidates"]
    logits: Float[np.ndarray, "rows ranked"]
    class_count: int

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Listed":
        return Listed(self.classes[rows], self.logits[rows], self.class_count)

    def with_logits(self, logits: Float[np.ndarray, "rows ranked"]) -> "Listed":
        return Listed(self.classes, logits, self.class_count)

    def shared(self) -> tuple[Float[np.ndarray, "rows candidates"], Float[np.ndarray, "rows 1"]]:
        """Returns the listed classes' logits with their share of the rest, and any other's."""
        share = self.logits[:, -1:] - np.float32(np.log(self.class_count))
        return np.logaddexp(self.logits[:, :-1], share), share

    def dense(self) -> Float[np.ndarray, "rows classes"]:
        listed, share = self.shared()
        every = np.repeat(share, self.class_count, axis=1)
        np.put_along_axis(every, self.classes, listed, axis=1)
        return every


Logits = Float[np.ndarray, "rows classes"] | Listed
SomeLogits = TypeVar("SomeLogits", bound=Logits)


def dense_blocks(logits: Logits) -> ScoreBlocks:
    """Yields a logit for every class, for as few rows at a time as memory needs."""
    if not isinstance(logits, Listed):
        yield logits
        return
    for rows in blocks(np.arange(len(logits)), _SCORES_PER_BLOCK // logits.class_count + 1):
        yield logits[rows].dense()


def joined(parts: Sequence[Logits]) -> Logits:
    """Returns the parts' rows, in order. Parts that have rows must be of one kind."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if not (listed := [part for part in parts if isinstance(part, Listed)]):
        return np.concatenate(parts)  # type: ignore[arg-type]
    classes = np.concatenate([part.classes for part in listed])
    return Listed(classes, np.concatenate([part.logits for part in listed]), listed[0].class_count)


def changed(logits: SomeLogits, change: Callable[[Any], Any]) -> SomeLogits:
    """Applies `change` to the matrix of logits, whichever kind they are."""
    if isinstance(logits, Listed):
        return logits.with_logits(change(logits.logits))  # type: ignore[return-value]
    return change(logits)


def listed_truth(
    classes: Int[np.ndarray, "rows candidates"], labels: sparse.csr_array
) -> Bool[np.ndarray, "rows ranked"]:
    """Marks each row's true classes among those listed, and then whether it has another."""
    listed = at_columns(labels, classes)
    return np.column_stack([listed, listed.sum(axis=1) < labels.sum(axis=1)])
