"""A pretrained model of the BERT family, in Flax: one vector for each text, or for each token."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int

from shorttext_jax.encoders.onnx_bert import in_8_bits
from shorttext_jax.encoders.pretrained import read_pretrained
from shorttext_jax.encoders.settings import EncoderConfig
from shorttext_jax.encoders.stored_bert import StoredBert
from shorttext_jax.layers.bert import Bert, BertLayer, Packing, distance_bias
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.layers.pooling import DENSE_ACTIVATIONS, pool
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.util.devices import by_backend
from shorttext_jax.util.storage import Tree
from shorttext_jax.util.vectors import unit_length

_log = logging.getLogger(__name__)

Tokens = Int[Array | np.ndarray, "rows tokens"]

# Each padded length is compiled once, so there are few; they are closest where short texts lie.
_PADDED_LENGTHS = (12, 16, 24, 32, 64, 128, 256)
_FEW_TEXTS, _FEWER_LENGTHS = 1024, (16, 64, 256)
_ACCELERATOR_LENGTHS = (32, 128)  # there, compiling costs far more than padding
_MANY_WORDS = 100_000
_SAMPLE_TEXTS, _LEAST_COSINE = 256, 0.99


class BertEncoder(StoredBert):
    """Flax trains it, gives its tokens' states, and embeds many texts on an accelerator."""

    def __init__(
        self, config: EncoderConfig, tokenizer_json: str, weights: Mapping[str, np.ndarray | Array]
    ) -> None:
        on_device = {name: jnp.asarray(array) for name, array in weights.items()}
        super().__init__(config, tokenizer_json, on_device)

    @classmethod
    def fetch(cls, source: str, prompt: str = "") -> Self:
        """Reads a Hugging Face model by name or from a folder, or raises `InputError`."""
        return cls(*read_pretrained(source, prompt))

    def compact(self) -> Self:
        """With a large word table, which is most of a multilingual model, rounded to 8 bits."""
        if self.config.bert.vocabulary <= _MANY_WORDS:
            return self
        table, scales = in_8_bits(np.asarray(self.weights["words/embedding"]), axis=1)
        weights = {"words/embedding": table, "word_scales/embedding": scales}
        bert = dataclasses.replace(self.config.bert, scaled_words=True)
        return self.with_weights(weights, bert=bert)

    def with_8_bit_products(self, texts: list[str]) -> Self:
        """Multiplying in 8 bits, on a CPU, unless that turns a sample of these texts' vectors."""
        sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
        if jax.default_backend() != "cpu" or len(sample) < 2:
            return self
        rounded = self.with_weights({}, int8=True)
        exact, near = self.embed(sample), rounded.embed(sample)
        # Around their mean, since some encoders' vectors all point much the same way.
        exact, near = (unit_length(own - exact.mean(axis=0)) for own in (exact, near))
        cosine = float(np.mean(np.sum(exact * near, axis=1)))
        bits = 8 if cosine >= _LEAST_COSINE else 32
        _log.info("The encoder multiplies in %d bits. In 8, the cosine to 32 is %.3f", bits, cosine)
        return rounded if bits == 8 else self

    def embed_tokens(self, sequences: Ragged) -> Float[np.ndarray, "texts width"]:
        # A few texts take the CPU less time than a compilation would.
        if len(sequences.lengths) < by_backend(cpu=1 << 62, accelerator=_FEW_TEXTS):
            return super().embed_tokens(sequences)
        vectors = np.empty((len(sequences.lengths), self.width), np.float32)
        for rows, tokens in self._batches(sequences):
            vectors[rows] = np.asarray(pooled(self.config, self.weights, tokens))[: len(rows)]
        return vectors

    def states(self, texts: list[str]) -> Iterator[tuple[int, Float[np.ndarray, "tokens width"]]]:
        """Each text's number and the last layer at its tokens, in no particular order."""
        for rows, tokens in self._batches(self.tokenize(texts)):
            hidden = np.asarray(_last_layer(self.config.bert, self.weights, tokens))
            for slot, row in enumerate(rows):
                yield row, hidden[slot, tokens[slot] != PADDING]

    def _batches(
        self, sequences: Ragged
    ) -> Iterator[tuple[Int[np.ndarray, " rows"], Int[np.ndarray, "slots tokens"]]]:
        tokens_per_batch, count = by_backend(cpu=1024, accelerator=16_384), len(sequences.lengths)
        # Longest first, so that shorter texts fill up the last batch of each length.
        waiting = np.argsort(-sequences.lengths, kind="stable")
        lengths = by_backend(
            cpu=_FEWER_LENGTHS if count < _FEW_TEXTS else _PADDED_LENGTHS,
            accelerator=_ACCELERATOR_LENGTHS,
        )
        while waiting.size:
            longest = sequences.lengths[waiting[0]]
            length = min(
                [*(bound for bound in lengths if bound >= longest), self.config.max_tokens]
            )
            # A lone text is the interactive case, which should not pay for a whole batch.
            size = 1 if count == 1 else max(1, tokens_per_batch // length)
            rows, waiting = waiting[:size], waiting[size:]
            yield rows, sequences.padded(np.resize(rows, size), length)


def _last_layer(
    config: BertConfig, weights: dict[str, Array], tokens: Tokens, capacity: int = 0
) -> Float[Array, "rows tokens width"]:
    """`Bert`, a layer at a time. So one layer is compiled, and not all of them."""
    tree = traverse_util.unflatten_dict(weights, sep="/")
    layers = [tree.pop(f"layer_{index}") for index in range(config.layers)]
    hidden, bias = _embedded(config, tree, tokens)
    packing = Packing.of(jnp.asarray(tokens) != PADDING, capacity) if capacity else None
    hidden = packing.packed(hidden) if packing else hidden
    for params in layers:
        hidden = _layer(config, params, hidden, tokens, bias, packing)
    return packing.padded(hidden) if packing else hidden


@functools.partial(jax.jit, static_argnums=0)
def _embedded(config: BertConfig, params: Tree, tokens: Tokens) -> tuple[Any, Array | None]:
    network = Bert(dataclasses.replace(config, layers=0))
    hidden = network.apply({"params": params}, jnp.maximum(tokens, 0), tokens != PADDING)
    table = params["distances"]["embedding"] if config.distance_buckets else None
    return hidden, None if table is None else distance_bias(table, tokens.shape[1])


@functools.partial(jax.jit, static_argnums=0)
def _layer(config: BertConfig, params: Tree, hidden: Array, tokens: Tokens, *others: Any) -> Any:
    return BertLayer(config).apply({"params": params}, hidden, tokens != PADDING, *others)


def pooled(
    config: EncoderConfig, weights: dict[str, Array], tokens: Tokens, capacity: int = 0
) -> Float[Array, "rows width"]:
    """One vector for each text, as the encoder's publisher makes it.

    A `capacity` of at least the number of real tokens packs them, for the same result.
    """
    dense = {name: own for name, own in weights.items() if name.startswith("dense_")}
    return _pooled(
        config, dense, _last_layer(config.bert, weights, tokens, capacity), tokens != PADDING
    )


@functools.partial(jax.jit, static_argnums=0)
def _pooled(config: EncoderConfig, weights: dict[str, Array], states: Array, mask: Array) -> Array:
    vectors = jnp.hstack([pool(mode, states, mask) for mode in config.pooling.split("+")])
    for index, activation in enumerate(config.dense):
        kernel, bias = weights[f"dense_{index}/kernel"], weights[f"dense_{index}/bias"]
        vectors = DENSE_ACTIVATIONS[activation](vectors @ kernel + bias[None])
    if config.unit_length:
        vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors
