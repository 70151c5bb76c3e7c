"""A model of the BERT family as plain arrays, which ONNX Runtime runs on the CPU without JAX."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.encoders.settings import EncoderConfig
from shorttext_jax.encoders.subwords import Subwords, build_tokenizer, subword_texts, subword_tokens
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.text.coverage import by_pieces
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.cores import usable_cores
from shorttext_jax.util.storage import Parts, group, ungroup

# With batches of this many tokens, the activations stay in the processor's cache.
_TOKENS_PER_CORE, _TOKENS_IN_8_BITS = 512, 256


class StoredBert:
    """Turns texts into vectors. It never changes once it is built, so threads may share it."""

    def __init__(
        self, config: EncoderConfig, tokenizer_json: str, weights: Mapping[str, Any]
    ) -> None:
        self.config, self.tokenizer_json, self.weights = config, tokenizer_json, dict(weights)
        self.library = build_tokenizer(tokenizer_json, config.max_tokens)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        """Rebuilds an encoder from its `parts`, with no download and without transformers."""
        settings = json.loads(parts["config"][0])
        bert, dense = BertConfig(**settings.pop("bert")), tuple(settings.pop("dense", ()))
        config = EncoderConfig(bert=bert, dense=dense, **settings)
        return cls(config, str(parts["tokenizer"][0]), ungroup("weights", parts))

    def parts(self) -> Parts:
        """Returns everything that `embed` depends on, as named arrays and JSON."""
        settings = {"config": [json.dumps(dataclasses.asdict(self.config))]}
        return settings | {"tokenizer": [self.tokenizer_json]} | group("weights", self.arrays())

    def with_weights(self, weights: Mapping[str, Any], **settings: Any) -> Self:
        """Returns a copy in which the given weights and settings replace the present ones."""
        config = dataclasses.replace(self.config, **settings)
        return type(self)(config, self.tokenizer_json, self.weights | dict(weights))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(array) for name, array in self.weights.items()}

    @property
    def width(self) -> int:
        if dense := self.config.dense:
            return len(self.weights[f"dense_{len(dense) - 1}/bias"])
        return self.config.bert.width * len(self.config.pooling.split("+"))

    def knows(self, word: str) -> bool:
        return by_pieces(self.library)(word)

    def subwords(self) -> Subwords:
        arrays, pieces = self.arrays(), subword_texts(self.library)
        vectors = arrays["words/embedding"] * arrays.get("word_scales/embedding", np.float32(1))
        return Subwords(self.library, pieces, vectors[: len(pieces)])

    def tokenize(self, texts: list[str], contexts: list[str] | None = None) -> Ragged:
        texts = [self.config.prompt + text for text in texts]
        if self.config.lower_case:
            texts, contexts = ([text.lower() for text in part or ()] for part in (texts, contexts))
        return subword_tokens(self.library, texts, contexts)

    def embed(self, texts: list[str]) -> Float[np.ndarray, "texts width"]:
        """Returns one vector for each text. Tokens past the model's limit are dropped."""
        return self.embed_tokens(self.tokenize(texts))

    def embed_tokens(self, sequences: Ragged) -> Float[np.ndarray, "texts width"]:
        """Returns each tokenised text's vector. Up to rounding, no text affects another's."""
        lengths, session = sequences.lengths, self._session
        vectors = np.zeros((len(lengths), self.width), np.float32)

        def run(rows: Int[np.ndarray, " rows"]) -> None:
            tokens = sequences.padded(rows, lengths[rows[0]]).astype(np.int64)
            mask = np.arange(tokens.shape[1]) < lengths[rows, None]
            inputs = {"input_ids": tokens, "attention_mask": mask.astype(np.int64)}
            (vectors[rows],) = session.run(None, inputs)

        # Padding changes the order of sums, and rounding to 8 bits would enlarge the difference.
        padded = not self.config.int8
        most = _TOKENS_PER_CORE * session.threads if padded else _TOKENS_IN_8_BITS
        batches = list(_batches(lengths, most, padded=padded))
        if len(batches) <= 1 or (workers := usable_cores() // session.threads) <= 1:
            list(map(run, batches))
            return vectors
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run, batches))
        return vectors

    @functools.cached_property
    def _session(self) -> Any:
        """Starts ONNX Runtime. In 8 bits it gets one thread, and batches run side by side."""
        # Imported late, since a student with no transformer starts faster without them.
        from shorttext_jax.encoders.onnx_bert import pooled_graph
        from shorttext_jax.util.onnx_graph import Graph

        graph, threads = Graph(), 1 if self.config.int8 else min(usable_cores(), 4)
        inputs = graph.tokens("input_ids"), graph.tokens("attention_mask")
        vectors = pooled_graph(self.config, self.arrays(), *inputs)
        return graph.session(vectors, self.width, threads)


def _batches(
    lengths: Int[np.ndarray, " texts"], tokens: int, *, padded: bool
) -> Iterator[np.ndarray]:
    """Yields the texts' numbers, longest first, in batches of about `tokens` tokens.

    Unless the batches may be `padded`, each holds texts of one length.
    """
    left = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(left):
        rows = left[: max(tokens // lengths[left[0]], 1)]
        rows = rows if padded else rows[lengths[rows] == lengths[rows[0]]]
        yield rows
        left = left[len(rows) :]
