"""Running a pretrained BERT in Flax: to fine-tune it, on an accelerator, or for token states."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int

from shorttext_jax.encoders.settings import EncoderConfig
from shorttext_jax.layers.bert import Bert, BertLayer, Packing, distance_bias
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.layers.pooling import DENSE_ACTIVATIONS, pool
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.util.devices import by_backend
from shorttext_jax.util.storage import Tree

Tokens = Int[Array | np.ndarray, "rows tokens"]
Weights = dict[str, Any]  # NumPy's arrays or JAX's

# Each padded length is compiled once, so there are few; they are closest where short texts lie.
_PADDED_LENGTHS = (12, 16, 24, 32, 64, 128, 256)
_FEW_TEXTS, _FEWER_LENGTHS = 1024, (16, 64, 256)
_ACCELERATOR_LENGTHS = (32, 128)  # there, compiling costs far more than padding


def embed_tokens(
    config: EncoderConfig, weights: Weights, sequences: Ragged
) -> Float[np.ndarray, "texts width"]:
    """Returns one vector for each of the tokenised texts, in order."""
    order, vectors = [], []
    for rows, tokens in _batches(sequences, config.max_tokens):
        order.append(rows)
        vectors.append(np.asarray(pooled(config, weights, tokens))[: len(rows)])
    return np.concatenate(vectors)[np.argsort(np.concatenate(order))]


def token_states(
    config: EncoderConfig, weights: Weights, sequences: Ragged
) -> Iterator[tuple[int, Float[np.ndarray, "tokens width"]]]:
    """Yields each text's number and the last layer at its tokens, longest text first."""
    for rows, tokens in _batches(sequences, config.max_tokens):
        hidden = np.asarray(_last_layer(config.bert, weights, tokens))
        for slot, row in enumerate(rows):
            yield row, hidden[slot, tokens[slot] != PADDING]


def _batches(
    sequences: Ragged, max_tokens: int
) -> Iterator[tuple[Int[np.ndarray, " rows"], Int[np.ndarray, "slots tokens"]]]:
    """Yields the numbers of some texts, and their tokens padded to one of a few shapes."""
    tokens_per_batch, count = by_backend(cpu=1024, accelerator=16_384), len(sequences.lengths)
    # Longest first, so that shorter texts fill up the last batch of each length.
    waiting = np.argsort(-sequences.lengths, kind="stable")
    lengths = by_backend(
        cpu=_FEWER_LENGTHS if count < _FEW_TEXTS else _PADDED_LENGTHS,
        accelerator=_ACCELERATOR_LENGTHS,
    )
    while waiting.size:
        longest = sequences.lengths[waiting[0]]
        length = min([*(bound for bound in lengths if bound >= longest), max_tokens])
        # A lone text is the interactive case, which should not pay for a whole batch.
        size = 1 if count == 1 else max(1, tokens_per_batch // length)
        rows, waiting = waiting[:size], waiting[size:]
        yield rows, sequences.padded(np.resize(rows, size), length)


def _last_layer(
    config: BertConfig, weights: Weights, tokens: Tokens, capacity: int = 0
) -> Float[Array, "rows tokens width"]:
    """Applies `Bert` a layer at a time, so that only one layer has to be compiled."""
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
    config: EncoderConfig, weights: Weights, tokens: Tokens, capacity: int = 0
) -> Float[Array, "rows width"]:
    """Returns one vector for each text, pooled as the encoder's publisher pools it.

    With a `capacity` of at least the number of real tokens, the dense layers skip the padding. The
    result is the same.
    """
    dense = {name: array for name, array in weights.items() if name.startswith("dense_")}
    return _pooled(
        config, dense, _last_layer(config.bert, weights, tokens, capacity), tokens != PADDING
    )


@functools.partial(jax.jit, static_argnums=0)
def _pooled(config: EncoderConfig, weights: Weights, states: Array, mask: Array) -> Array:
    vectors = jnp.hstack([pool(mode, states, mask) for mode in config.pooling.split("+")])
    for index, activation in enumerate(config.dense):
        kernel, bias = weights[f"dense_{index}/kernel"], weights[f"dense_{index}/bias"]
        vectors = DENSE_ACTIVATIONS[activation](vectors @ kernel + bias[None])
    if config.unit_length:
        vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors
