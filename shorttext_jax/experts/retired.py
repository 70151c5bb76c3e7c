"""Experts that are no longer fitted, but that models saved in formats 1 to 3 hold."""

import dataclasses
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from shorttext_jax.experts.expert import Evidence
from shorttext_jax.experts.rows import Rows
from shorttext_jax.util.vectors import unit_length


@dataclasses.dataclass(frozen=True)
class WordRidge:
    """Ridge regression and the nearest class mean, on the mean of a text's word vectors."""

    name: ClassVar[str] = "word_ridge"
    reading: ClassVar[str] = "word_means"

    centre: Float[np.ndarray, " width"]
    ridge: Float[np.ndarray, "width classes"]
    means: Float[np.ndarray, "classes width"]

    def score(self, rows: Rows) -> Evidence:
        centred = getattr(rows, self.reading) - self.centre
        return {"ridge": centred @ self.ridge, "cosine": unit_length(centred) @ self.means.T}


@dataclasses.dataclass(frozen=True)
class EncoderRidge(WordRidge):
    name: ClassVar[str] = "encoder_ridge"
    reading: ClassVar[str] = "vectors"
