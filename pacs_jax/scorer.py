"""Fitting PACS in stages, and scoring texts with the result."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float
from scipy import special

from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.embedding import Embedding
from pacs_jax.model import PACS
from pacs_jax.objective import forward, frozen_modules, joint_loss
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.errors import warn
from shorttext_jax.scorer import Earlier, ScoreBlocks, Scorer, blocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.vocabulary import PADDING, Vocabulary
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, Inputs, score_tokens
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.task import Batch, Params, Task
from shorttext_jax.training.warm_start import with_new_classes
from shorttext_jax.training.workspace import Workspace

_GENERATOR = {"embedding", "encoder", "decoder", "context_projection"}


@dataclasses.dataclass(frozen=True)
class PACSScorer(Scorer):
    config: PACSConfig
    embedding: Embedding
    context_vocabulary: Vocabulary
    params: Params  # flat, named by path

    @classmethod
    def fit(
        cls, config: PACSConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None = None
    ) -> Self:
        contexts = Contexts(data, config, earlier.scorer.context_vocabulary if earlier else None)
        if config.has_decoder and not data.has_training_context():
            warn("No training row has a context, so PACS learns from the labels alone.")
        embedding, inputs, table = Embedding.fit(config, data, workspace, earlier)
        network = _network(config, embedding.vocabulary, contexts.vocabulary, len(data.classes))
        example = inputs.batch(np.zeros((1, 1), np.int32))
        params = (
            _grown(earlier, data) if earlier else _initial_params(network, config.seed, example)
        )
        params = params | table

        buckets = Buckets(
            inputs.tokens, data.rows(Split.TRAIN), config.max_length, config.batch_size
        )
        targets = Targets(data, config.class_weight)

        def run(name: str, params: Params, *, generate: bool, classify: bool) -> Params:
            held = frozen_modules(config)
            held |= (set() if generate else _GENERATOR) | (set() if classify else {"head"})
            frozen = jax.device_put({k: v for k, v in params.items() if held & set(k.split("/"))})

            def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
                return {
                    **inputs.batch(buckets.tokens(rows)),
                    **(targets.gather(rows) if classify else {}),
                    **(contexts.gather(rows, rng) if generate else {}),
                }

            def score(trained: Params, rows: np.ndarray) -> ScoreBlocks:
                return _run(
                    network, "logits", jax.device_put(trained | frozen), inputs, rows, config
                )

            task = Task(
                name=name,
                params={path: value for path, value in params.items() if path not in frozen},
                constants=frozen,
                loss=joint_loss(network, config, data.multi_label),
                weights={
                    "class": 1.0,
                    "context": config.context_weight,
                    "contrastive": config.contrastive_weight,
                },
                optimizer=optax.adam(config.learning_rate),
                batch_size=config.batch_size,
                plan=buckets.plan,
                gather=gather,
                # Validation contexts are out of bounds, so the generator alone cannot stop early.
                validate=validator(data, score) if classify else None,
                epochs=config.epochs if classify else config.generator_epochs,
                patience=config.patience,
                seed=config.seed,
            )
            return params | loop.train(task, workspace)

        if config.pipeline:
            params = run("generator", params, generate=True, classify=False)
        params = run("network", params, generate=not config.pipeline, classify=True)
        return cls(config, embedding, contexts.vocabulary, jax.device_put(params))

    @classmethod
    def from_parts(cls, config: PACSConfig, parts: Parts) -> Self:
        params = jax.device_put(ungroup("network", parts))
        return cls(config, Embedding.from_parts(parts), Vocabulary(parts["context_words"]), params)

    def parts(self) -> Parts:
        words = self.embedding.parts() | {"context_words": self.context_vocabulary.words}
        return words | group("network", self.params)

    def known_words(self) -> Vocabulary:
        return self.embedding.vocabulary

    def scores(self, query: Query) -> ScoreBlocks:
        return self._run("logits", query.texts)

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        """e, and d beside it."""
        return np.concatenate(list(self._run("pooled", query.texts)))

    def generated_context(self, text: str, count: int) -> list[str]:
        """The words that the text makes likelier than an empty text does: not just "the"."""
        if not self.context_vocabulary.words:
            return []
        own, usual = special.log_softmax(next(self._run("context", [text, ""])), axis=1)
        gain = np.exp(own / 4) * (own - usual)
        return [self.context_vocabulary.words[word] for word in np.argsort(-gain)[:count]]

    def attention(
        self, texts: list[str]
    ) -> Iterator[tuple[list[str], Float[np.ndarray, "stacks steps steps"]]]:
        """Each text's known words, and the encoder's and the decoder's weights between them."""
        vocabulary = self.known_words()
        read = vocabulary.encode(texts)
        tokens = read.padded(
            np.arange(len(texts)), min(read.lengths.max() + 1, self.config.max_length)
        )
        output = forward(self._network, self.params, {"tokens": tokens})
        weights = np.stack([part.attention for part in (output.text, output.context) if part], 1)
        for row, found in zip(tokens, weights, strict=True):
            words = [vocabulary.words[token] for token in row[row != PADDING]]
            yield words, found[:, : len(words), : len(words)]

    @property
    def _network(self) -> PACS:
        classes = len(self.params["head/output/bias"])
        return _network(self.config, self.known_words(), self.context_vocabulary, classes)

    def _run(self, output: str, texts: list[str]) -> ScoreBlocks:
        network = self._network
        for rows in blocks(np.arange(len(texts))):
            inputs = self.embedding.read([texts[row] for row in rows], self.config.max_length)
            yield from _run(network, output, self.params, inputs, rows - rows[0], self.config)


def _grown(earlier: Earlier, data: Dataset) -> Params:
    params = earlier.scorer.params
    output = with_new_classes(ungroup("head/output", params), earlier.columns, len(data.classes))
    return params | group("head/output", output)


def _network(config: PACSConfig, words: Vocabulary, generated: Vocabulary, classes: int) -> PACS:
    return PACS(
        vocabulary_size=len(words.words),
        classes=classes,
        context_words=len(generated.words),
        embedding_size=config.embedding_size,
        hidden_size=config.hidden_size,
        dense_size=config.dense_size,
        dropout=config.dropout,
        activation=getattr(nn, config.activation),
        decoder=config.has_decoder,
        short_text=config.ablation != "no_short_text",
    )


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: PACS, seed: int, example: Batch) -> Params:
    variables = network.init(jax.random.key(seed), **example)
    return traverse_util.flatten_dict(variables["params"], sep="/")


@functools.partial(jax.jit, static_argnums=(0, 1))
def _output(network: PACS, name: str, params: Params, batch: Batch) -> Float[Array, "rows width"]:
    output = forward(network, params, batch)
    pooled = jnp.hstack([part.pooled for part in (output.text, output.context) if part])
    outputs: Params = {"logits": output.logits, "pooled": pooled, "context": output.context_logits}
    return outputs[name]


def _run(
    network: PACS, name: str, params: Params, inputs: Inputs, rows: np.ndarray, config: PACSConfig
) -> ScoreBlocks:
    def output(tokens: np.ndarray) -> np.ndarray:
        return _output(network, name, params, inputs.batch(tokens))

    return score_tokens(output, inputs.tokens, rows, config.max_length)
