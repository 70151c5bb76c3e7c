"""Texts as the experts read them."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Query
from shorttext_jax.data.repeats import exact_keys
from shorttext_jax.encoders.encoder import Encoder
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import Vectors, WordVectors
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.digest import digest
from shorttext_jax.util.storage import UNSAVED, Parts
from shorttext_jax.util.vectors import unit_length

_TEXTS_PER_STAGE = 16_384


@dataclasses.dataclass
class Features:
    """The ways of reading a text. No label enters them, unless the encoder is fine-tuned."""

    ngrams: Ngrams
    word_vectors: WordVectors
    encoder: Encoder | None
    # The encoder's vectors of a run's texts, which all its folds share.
    embedded: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, metadata=UNSAVED)
    tuned_on: str = dataclasses.field(default="", metadata=UNSAVED)  # the fit, if it has its own

    def remember(self, texts: list[str], workspace: Workspace, stage: str = "") -> Vectors:
        """`embed`, once for all folds. A `stage` must have the same texts in each."""
        encoder = self.encoder
        assert encoder is not None
        if new := [text for text in dict.fromkeys(texts) if text not in self.embedded]:
            new = list(dict.fromkeys(texts)) if stage else new
            identity = functools.cache(lambda: digest(*encoder.parts().values()))

            def embed(rows: np.ndarray) -> Parts:
                own = [new[row] for row in rows]
                kept = workspace.earlier_vectors
                vectors = _embedded(encoder, own, kept.get(identity(), {}) if kept else {})
                named = {"keys": exact_keys(own), "encoder": [identity()]} if stage else {}
                return {"vectors": vectors} | named

            stages = (workspace if stage else Workspace()).stages(
                self.tuned_on + (stage or "vectors"),
                np.arange(len(new)),
                _TEXTS_PER_STAGE,
                embed,
                [*encoder.parts().values(), new] if workspace.shared and stage else (),
            )
            vectors = np.concatenate([own["vectors"] for own in stages])
            self.embedded |= dict(zip(new, vectors, strict=True)) | self.embedded
        return self.embed(texts)

    def embed(self, texts: list[str]) -> Vectors:
        assert self.encoder is not None
        if texts and all(text in self.embedded for text in texts):
            return np.stack([self.embedded[text] for text in texts])
        return unit_length(self.encoder.embed(texts))


def kept_vectors(encoder: Encoder, texts: list[str], workspace: Workspace) -> Vectors:
    """At length 1. The workspace keeps them, so that a teacher and its student read a text once."""
    known = workspace.earlier_vectors.setdefault(digest(*encoder.parts().values()), {})
    vectors = _embedded(encoder, texts, known)
    known.update(zip(exact_keys(texts).tolist(), vectors, strict=True))
    return vectors


def _embedded(encoder: Encoder, texts: list[str], known: Mapping[int, np.ndarray]) -> Vectors:
    vectors = [known.get(key) for key in exact_keys(texts).tolist()]
    missing = [text for text, kept in zip(texts, vectors, strict=True) if kept is None]
    fresh = iter(unit_length(encoder.embed(missing)) if missing else ())
    return np.stack([next(fresh) if own is None else own for own in vectors])


@dataclasses.dataclass
class Rows:
    """Each reading is computed when an expert first asks for it."""

    query: Query
    features: Features
    experts: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the stack's, by name

    @property
    def texts(self) -> list[str]:
        return self.query.texts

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
        """The encoder's, at length 1."""
        return self.features.embed(self.texts)
