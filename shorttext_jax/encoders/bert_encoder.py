"""A pretrained model of the BERT family, in Flax: one vector for each text, or for each token."""

import copy
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int

from shorttext_jax.encoders.pretrained import EncoderConfig, read_pretrained
from shorttext_jax.encoders.subwords import build_tokenizer, subword_tokens
from shorttext_jax.layers.bert import Bert, BertConfig, BertLayer, distance_bias
from shorttext_jax.layers.pooling import DENSE_ACTIVATIONS, pool
from shorttext_jax.text.coverage import by_pieces
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.util.devices import by_backend
from shorttext_jax.util.storage import Tree

Tokens = Int[Array | np.ndarray, "rows tokens"]

# Each padded length is compiled once, so there are few; they are closest where short texts lie.
_PADDED_LENGTHS = (12, 16, 24, 32, 64, 128, 256)
# So many texts are mostly a part of more, over which less padding repays more compiling.
_MANY_TEXTS, _MORE_LENGTHS = 4096, (10, 14, 18, 20, 28, 48)
_FEW_TEXTS, _FEWER_LENGTHS = 1024, (16, 64, 256)
_ACCELERATOR_LENGTHS = (32, 128)  # there, compiling costs far more than padding
_WEIGHTS = "weights/"
_MANY_WORDS = 100_000


class BertEncoder:
    """Never changes once built, so threads may share it."""

    def __init__(
        self, config: EncoderConfig, tokenizer_json: str, weights: Mapping[str, np.ndarray | Array]
    ) -> None:
        self.config = config
        self._tokenizer_json = tokenizer_json
        self._tokenizer = build_tokenizer(tokenizer_json, config.max_tokens)
        self.weights = {name: jnp.asarray(array) for name, array in weights.items()}

    @classmethod
    def fetch(cls, source: str, prompt: str = "") -> "BertEncoder":
        """Reads a Hugging Face model by name or from a folder, or raises `InputError`."""
        return cls(*read_pretrained(source, prompt))

    @classmethod
    def from_parts(cls, parts: Mapping[str, np.ndarray | list[str]]) -> "BertEncoder":
        """The inverse of `parts`. It needs neither the network nor transformers."""
        settings = json.loads(parts["config"][0])
        bert, dense = BertConfig(**settings.pop("bert")), tuple(settings.pop("dense", ()))
        config = EncoderConfig(bert=bert, dense=dense, **settings)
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
            **{_WEIGHTS + name: np.asarray(array) for name, array in self.weights.items()},
        }

    @property
    def width(self) -> int:
        if dense := self.config.dense:
            return len(self.weights[f"dense_{len(dense) - 1}/bias"])
        return self.config.bert.width * len(self.config.pooling.split("+"))

    def compact(self) -> "BertEncoder":
        """With a large word table, which is most of a multilingual model, rounded to 8 bits."""
        if self.config.bert.vocabulary <= _MANY_WORDS:
            return self
        table = np.asarray(self.weights["words/embedding"])
        scales = np.maximum(abs(table).max(axis=1, keepdims=True), 1e-12) / 127
        compact = self.with_weights(
            {
                "words/embedding": np.rint(table / scales).astype(np.int8),
                "word_scales/embedding": scales,
            }
        )
        bert = dataclasses.replace(self.config.bert, scaled_words=True)
        compact.config = dataclasses.replace(self.config, bert=bert)
        return compact

    def with_weights(self, weights: Mapping[str, np.ndarray | Array]) -> "BertEncoder":
        """A copy in which these weights take the place of those with the same names."""
        other = copy.copy(self)
        other.weights = self.weights | {name: jnp.asarray(own) for name, own in weights.items()}
        return other

    def embed(self, texts: list[str]) -> np.ndarray:
        """A float32 matrix, texts × width. Tokens past the model's limit are dropped."""
        vectors = np.empty((len(texts), self.width), np.float32)
        for rows, tokens in self._batches(texts):
            vectors[rows] = np.asarray(pooled(self.config, self.weights, tokens))[: len(rows)]
        return vectors

    def states(self, texts: list[str]) -> Iterator[tuple[int, Float[np.ndarray, "tokens width"]]]:
        """Each text's number and the last layer at its tokens, in no particular order."""
        for rows, tokens in self._batches(texts):
            hidden = np.asarray(_last_layer(self.config.bert, self.weights, tokens))
            for slot, row in enumerate(rows):
                yield row, hidden[slot, tokens[slot] != PADDING]

    def knows(self, word: str) -> bool:
        return by_pieces(self._tokenizer)(word)

    def tokenize(self, texts: list[str], contexts: list[str] | None = None) -> Ragged:
        texts = [self.config.prompt + text for text in texts]
        if self.config.lower_case:
            texts, contexts = ([text.lower() for text in part or ()] for part in (texts, contexts))
        return subword_tokens(self._tokenizer, texts, contexts)

    def _batches(
        self, texts: list[str]
    ) -> Iterator[tuple[Int[np.ndarray, " rows"], Int[np.ndarray, "slots tokens"]]]:
        sequences = self.tokenize(texts)
        tokens_per_batch = by_backend(cpu=1024, accelerator=16_384)
        # Longest first, so that shorter texts fill up the last batch of each length.
        waiting = np.argsort(-sequences.lengths, kind="stable")
        usual = _PADDED_LENGTHS + _MORE_LENGTHS * (len(texts) >= _MANY_TEXTS)
        lengths = by_backend(
            cpu=_FEWER_LENGTHS if len(texts) < _FEW_TEXTS else usual,
            accelerator=_ACCELERATOR_LENGTHS,
        )
        while waiting.size:
            longest = sequences.lengths[waiting[0]]
            length = min(
                [*(bound for bound in lengths if bound >= longest), self.config.max_tokens]
            )
            # A lone text is the interactive case, which should not pay for a whole batch.
            size = 1 if len(texts) == 1 else max(1, tokens_per_batch // length)
            rows, waiting = waiting[:size], waiting[size:]
            yield rows, sequences.padded(np.resize(rows, size), length)


def _last_layer(
    config: BertConfig, weights: dict[str, Array], tokens: Tokens
) -> Float[Array, "rows tokens width"]:
    """`Bert`, a layer at a time. So one layer is compiled, and not all of them."""
    tree = traverse_util.unflatten_dict(weights, sep="/")
    layers = [tree.pop(f"layer_{index}") for index in range(config.layers)]
    hidden, bias = _embedded(config, tree, tokens)
    for params in layers:
        hidden = _layer(config, params, hidden, tokens, bias)
    return hidden


@functools.partial(jax.jit, static_argnums=0)
def _embedded(config: BertConfig, params: Tree, tokens: Tokens) -> tuple[Any, Array | None]:
    network = Bert(dataclasses.replace(config, layers=0))
    hidden = network.apply({"params": params}, jnp.maximum(tokens, 0), tokens != PADDING)
    table = params["distances"]["embedding"] if config.distance_buckets else None
    return hidden, None if table is None else distance_bias(table, tokens.shape[1])


@functools.partial(jax.jit, static_argnums=0)
def _layer(config: BertConfig, params: Tree, hidden: Array, tokens: Tokens, bias: Any) -> Any:
    return BertLayer(config).apply({"params": params}, hidden, tokens != PADDING, bias)


def pooled(
    config: EncoderConfig, weights: dict[str, Array], tokens: Tokens
) -> Float[Array, "rows width"]:
    """One vector for each text, as the encoder's publisher makes it."""
    dense = {name: own for name, own in weights.items() if name.startswith("dense_")}
    return _pooled(config, dense, _last_layer(config.bert, weights, tokens), tokens != PADDING)


@functools.partial(jax.jit, static_argnums=0)
def _pooled(config: EncoderConfig, weights: dict[str, Array], states: Array, mask: Array) -> Array:
    vectors = jnp.hstack([pool(mode, states, mask) for mode in config.pooling.split("+")])
    for index, activation in enumerate(config.dense):
        kernel, bias = weights[f"dense_{index}/kernel"], weights[f"dense_{index}/bias"]
        vectors = DENSE_ACTIVATIONS[activation](vectors @ kernel + bias[None])
    if config.unit_length:
        vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors
