"""A frozen pretrained encoder: one vector for each text."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers
from flax import traverse_util
from jaxtyping import Array, Bool, Float, Int

from shorttext_jax.layers.bert import Bert, BertConfig
from shorttext_jax.text.pretrained import EncoderConfig, read_pretrained

# Each padded length is compiled once, so there are few; they are closest where short texts lie.
_PADDED_LENGTHS = (12, 16, 24, 32, 64, 128, 256)
_TOKENS_PER_BATCH = 1024
# Bounds the memory that tokenised texts take.
_TEXTS_PER_CHUNK = 16_384
_WEIGHTS = "weights/"


class Encoder:
    """Never changes once built, so threads may share it."""

    def __init__(
        self, config: EncoderConfig, tokenizer_json: str, weights: Mapping[str, np.ndarray]
    ) -> None:
        self.config = config
        self._tokenizer_json = tokenizer_json
        self._tokenizer = _build_tokenizer(tokenizer_json, config.max_tokens)
        self._weights = {name: jnp.asarray(array) for name, array in weights.items()}

    @classmethod
    def fetch(cls, name_or_folder: str) -> "Encoder":
        """Reads a Hugging Face model by name or from a folder, or raises `InputError`."""
        return cls(*read_pretrained(name_or_folder))

    @classmethod
    def from_parts(cls, parts: Mapping[str, np.ndarray | list[str]]) -> "Encoder":
        """The inverse of `parts`. It needs neither the network nor transformers."""
        settings = json.loads(parts["config"][0])
        config = EncoderConfig(bert=BertConfig(**settings.pop("bert")), **settings)
        weights = {
            name.removeprefix(_WEIGHTS): np.asarray(array)
            for name, array in parts.items()
            if name.startswith(_WEIGHTS)
        }
        return cls(config, str(parts["tokenizer"][0]), weights)

    def parts(self) -> dict[str, np.ndarray | list[str]]:
        """Everything that `embed` depends on, as named arrays and JSON."""
        return {
            "config": [json.dumps(dataclasses.asdict(self.config))],
            "tokenizer": [self._tokenizer_json],
            **{_WEIGHTS + name: np.asarray(array) for name, array in self._weights.items()},
        }

    @property
    def width(self) -> int:
        return self.config.bert.width

    def embed(self, texts: list[str]) -> np.ndarray:
        """A float32 matrix, texts × width. Tokens past the model's limit are dropped."""
        vectors = np.empty((len(texts), self.width), np.float32)
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = slice(start, start + _TEXTS_PER_CHUNK)
            vectors[chunk] = self._embed_tokens(self._tokenize(texts[chunk]))
        return vectors

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        # The tokenizer rejects a string with a lone surrogate.
        texts = [text.encode(errors="replace").decode() for text in texts]
        if self.config.lower_case:
            texts = [text.lower() for text in texts]
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]

    def _embed_tokens(self, sequences: list[list[int]]) -> np.ndarray:
        vectors = np.empty((len(sequences), self.width), np.float32)
        # Longest first, so that shorter texts fill up the last batch of each length.
        waiting = np.argsort([-len(sequence) for sequence in sequences], kind="stable")
        while waiting.size:
            length = _padded_length(len(sequences[waiting[0]]), self.config.max_tokens)
            # A lone text is the interactive case, which should not pay for a whole batch.
            size = 1 if len(sequences) == 1 else max(1, _TOKENS_PER_BATCH // length)
            rows, waiting = waiting[:size], waiting[size:]
            tokens, mask = np.zeros((size, length), np.int32), np.zeros((size, length), bool)
            for slot, row in enumerate(rows):
                tokens[slot, : len(sequences[row])] = sequences[row]
                mask[slot, : len(sequences[row])] = True
            batch = _embed_batch(self.config, self._weights, tokens, mask)
            vectors[rows] = np.asarray(batch)[: len(rows)]
        return vectors


def _build_tokenizer(tokenizer_json: str, max_tokens: int) -> tokenizers.Tokenizer:
    # Set in the JSON because the methods that set them differ between versions of tokenizers.
    settings: dict[str, Any] = json.loads(tokenizer_json)
    settings["padding"] = None
    settings["truncation"] = {
        "direction": "Right",
        "max_length": max_tokens,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    return tokenizers.Tokenizer.from_str(json.dumps(settings))


def _padded_length(tokens: int, max_tokens: int) -> int:
    return min([length for length in _PADDED_LENGTHS if length >= tokens] + [max_tokens])


@functools.partial(jax.jit, static_argnames="config")
def _embed_batch(
    config: EncoderConfig,
    weights: dict[str, Array],
    tokens: Int[Array, "rows tokens"],
    mask: Bool[Array, "rows tokens"],
) -> Float[Array, "rows width"]:
    params = traverse_util.unflatten_dict(weights, sep="/")
    hidden = jnp.asarray(Bert(config.bert).apply({"params": params}, tokens, mask))
    if config.pooling == "cls":
        mask = mask & (jnp.arange(mask.shape[1]) == 0)[None]
    pooled = jnp.sum(hidden, axis=1, where=mask[..., None])
    pooled /= jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
    if config.unit_length:
        pooled /= jnp.maximum(jnp.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
    return pooled
