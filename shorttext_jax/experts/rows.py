"""Texts as the experts read them."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.data.dataset import Query
from shorttext_jax.experts.features import Features
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.text.vocabulary import Ragged


@dataclasses.dataclass
class Rows:
    """A block of rows. Each reading of them is computed when an expert first asks for it."""

    query: Query
    features: Features
    experts: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The stack's, by name.
    # With a long list of classes, the stack sets these before it asks for scores.
    candidates: Int[np.ndarray, "rows candidates"] | None = None
    first_logits: Any = 0.0  # What the experts so far say of them, by their starting weights.

    @property
    def texts(self) -> list[str]:
        return self.query.texts

    @property
    def shortlist(self) -> Int[np.ndarray, "rows candidates"]:
        assert self.candidates is not None
        return self.candidates

    @functools.cached_property
    def ngrams(self) -> sparse.csr_array:
        return self.features.ngrams.transform(self.texts)

    @functools.cached_property
    def tokens(self) -> Ragged:
        return self.features.word_vectors.vocabulary.encode(self.texts)

    @functools.cached_property
    def word_means(self) -> Vectors:
        return self.features.word_vectors.mean(self.tokens)

    @functools.cached_property
    def vectors(self) -> Vectors:
        """The encoder's vector for each text, at length 1."""
        return self.features.embed(self.texts)
