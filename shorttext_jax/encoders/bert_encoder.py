"""A pretrained model of the BERT family: one vector for each text, or for each token.

JAX is imported only by the methods that need it, so a saved encoder embeds on a CPU without it.
"""

import dataclasses
import functools
import logging
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.devices import has_accelerator
from shorttext_jax.util.forks import require_working_jax
from shorttext_jax.util.vectors import in_8_bits, unit_length

_log = logging.getLogger(__name__)

_TEXTS_WORTH_COMPILING = 1024  # fewer take the CPU less time than a compilation would
_MANY_WORDS = 100_000
_SAMPLE_TEXTS, _LEAST_COSINE = 256, 0.99


class BertEncoder(StoredBert):
    """A `StoredBert` that can also be fetched, rounded to 8 bits, and run in Flax."""

    @classmethod
    def fetch(cls, source: str, prompt: str = "") -> Self:
        """Reads a Hugging Face model by name or from a folder, or raises `InputError`."""
        from shorttext_jax.encoders.pretrained import read_pretrained

        return cls(*read_pretrained(source, prompt))

    def compact(self) -> Self:
        """Returns a copy in which a large word table is rounded to 8 bits.

        That table is most of a multilingual model. An encoder with a small one is returned as it
        is.
        """
        if self.config.bert.vocabulary <= _MANY_WORDS:
            return self
        table, scales = in_8_bits(np.asarray(self.weights["words/embedding"]), axis=1)
        weights = {"words/embedding": table, "word_scales/embedding": scales}
        bert = dataclasses.replace(self.config.bert, scaled_words=True)
        return self.with_weights(weights, bert=bert)

    def with_8_bit_products(self, texts: list[str]) -> Self:
        """Returns a copy that multiplies in 8 bits, if that is accurate enough for these texts.

        It compares the two encoders' vectors on a sample. On an accelerator nothing changes.
        """
        sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
        if self.config.int8 or has_accelerator() or len(sample) < 2:
            return self
        rounded = self.with_weights({}, int8=True)
        exact, near = self.embed(sample), rounded.embed(sample)
        # The vectors are centred first, since some encoders' all point much the same way.
        exact, near = (unit_length(vectors - exact.mean(axis=0)) for vectors in (exact, near))
        cosine = float(np.mean(np.sum(exact * near, axis=1)))
        bits = 8 if cosine >= _LEAST_COSINE else 32
        _log.info("The encoder multiplies in %d bits. In 8, the cosine to 32 is %.3f", bits, cosine)
        return rounded if bits == 8 else self

    def embed_tokens(self, sequences: Ragged) -> Float[np.ndarray, "texts width"]:
        """Returns each text's vector, from Flax on an accelerator and else from ONNX Runtime."""
        if len(sequences.lengths) < _TEXTS_WORTH_COMPILING or not has_accelerator():
            return super().embed_tokens(sequences)
        from shorttext_jax.encoders import flax_bert

        return flax_bert.embed_tokens(self.config, self._on_device, sequences)

    def states(self, texts: list[str]) -> Iterator[tuple[int, Float[np.ndarray, "tokens width"]]]:
        """Yields each text's number and the last layer at its tokens, in no particular order."""
        from shorttext_jax.encoders import flax_bert

        return flax_bert.token_states(self.config, self._on_device, self.tokenize(texts))

    @functools.cached_property
    def _on_device(self) -> dict[str, Any]:
        import jax

        require_working_jax()
        return jax.device_put(self.weights)
