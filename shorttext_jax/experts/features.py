"""The ways of reading a text that need no label: n-grams, word vectors and an encoder's vectors."""

import dataclasses
import threading
import weakref
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from shorttext_jax.data.repeats import exact_keys
from shorttext_jax.encoders.encoder import Encoder
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import Vectors, WordVectors
from shorttext_jax.util.digest import digest
from shorttext_jax.util.storage import UNSAVED, Parts
from shorttext_jax.util.vectors import unit_length

if TYPE_CHECKING:
    from shorttext_jax.training.workspace import Workspace

_TEXTS_PER_STAGE = 16_384
_DIGESTS = weakref.WeakKeyDictionary[Encoder, str]()  # Hashing an encoder takes a while.


class VectorCache:
    """Embeds each text once. The workspace holds the vectors in memory and in the run's stages."""

    def __init__(self, encoder: Encoder, workspace: "Workspace") -> None:
        if encoder not in _DIGESTS:
            _DIGESTS[encoder] = digest(*encoder.parts().values())
        self._encoder, self._digest, self._workspace = encoder, _DIGESTS[encoder], workspace
        self._vectors = workspace.vectors.setdefault(self._digest, {})
        self._in_stages: set[str] = set()

    def embed(self, texts: list[str]) -> Vectors:
        """Returns the texts' vectors at length 1. It writes no file."""
        keys = exact_keys(texts).tolist()
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._vectors}
        if new:
            vectors = unit_length(self._encoder.embed(list(new.values())))
            self._vectors.update(zip(new, vectors, strict=True))
        found = np.array([self._vectors[key] for key in keys], np.float32)
        return found.reshape(len(keys), self._encoder.width)

    def keep(self, texts: list[str]) -> Vectors:
        """Returns the texts' vectors, and stores them for a resume, a review or a later run."""
        new = [text for text in dict.fromkeys(texts) if text not in self._in_stages]
        for start in self._workspace.progress("encoder", range(0, len(new), _TEXTS_PER_STAGE)):
            self._keep_in_stage(new[start : start + _TEXTS_PER_STAGE])
        return self.embed(texts)

    def _keep_in_stage(self, texts: list[str]) -> None:
        def embed() -> Parts:
            vectors = self.embed(texts)
            return {"encoder": [self._digest], "keys": exact_keys(texts), "vectors": vectors}

        name = f"vectors_{digest(self._digest, texts)[:12]}"
        stage = self._workspace.stage(name, embed, [self._digest, texts])
        self._vectors.update(zip(stage["keys"].tolist(), stage["vectors"], strict=True))
        self._in_stages.update(texts)


class NgramCache:
    """Cuts each text into n-grams once, however many folds read it."""

    def __init__(self, ngrams: Ngrams) -> None:
        self._ngrams, self._matrix = ngrams, ngrams.transform([])
        self._row_of_text: dict[str, int] = {}
        self._lock = threading.Lock()  # Experts are fitted on two threads.

    def transform(self, texts: list[str]) -> sparse.csr_array:
        with self._lock:
            return self._transform(texts)

    def _transform(self, texts: list[str]) -> sparse.csr_array:
        if new := [text for text in dict.fromkeys(texts) if text not in self._row_of_text]:
            self._row_of_text |= {text: row for row, text in enumerate(new, self._matrix.shape[0])}
            self._matrix = sparse.vstack([self._matrix, self._ngrams.transform(new)], format="csr")
        return self._matrix[np.array([self._row_of_text[text] for text in texts], int)]


@dataclasses.dataclass
class Features:
    """A model's readers of text. Only a fine-tuned encoder among them has seen any label."""

    ngrams: Ngrams
    word_vectors: WordVectors
    encoder: Encoder | None
    # A model has no cache when it predicts, since one would grow with every new text.
    cache: VectorCache | None = dataclasses.field(default=None, metadata=UNSAVED)
    # Fine-tuning on a long list also learns a vector for each class, which an expert then saves.
    class_vectors: Vectors | None = dataclasses.field(default=None, metadata=UNSAVED)

    def embed(self, texts: list[str]) -> Vectors:
        """Returns the encoder's vectors at length 1."""
        assert self.encoder is not None
        return self.cache.embed(texts) if self.cache else unit_length(self.encoder.embed(texts))

    def keep(self, texts: list[str]) -> Vectors:
        """Returns the same vectors as `embed`, and stores them in the run's folder."""
        return self.cache.keep(texts) if self.cache else self.embed(texts)

    def use_encoder(self, encoder: Encoder, workspace: "Workspace") -> None:
        self.encoder, self.cache = encoder, VectorCache(encoder, workspace)

    def cached_in(self, workspace: "Workspace") -> "Features":
        """Returns a copy whose encoder reads only the texts that are new to `workspace`."""
        cache = VectorCache(self.encoder, workspace) if self.encoder else None
        return dataclasses.replace(self, cache=cache)
