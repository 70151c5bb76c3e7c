"""Fitting PACS in stages, and scoring texts with the result."""

import dataclasses
import functools
from typing import Self

import flax.linen as nn
import jax
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float, Int

from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.model import PACS
from pacs_jax.objective import forward, frozen_modules, joint_loss
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.errors import warn
from shorttext_jax.scorer import ScoreBlocks
from shorttext_jax.storage import Parts, group, ungroup
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.text.word_vectors import train_word2vec
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, score_tokens
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.task import Batch, Params, Task
from shorttext_jax.training.workspace import Workspace

_GENERATOR = {"embedding", "encoder", "decoder", "context_projection"}


@dataclasses.dataclass(frozen=True)
class PACSScorer:
    config: PACSConfig
    vocabulary: Vocabulary
    context_vocabulary: Vocabulary
    params: Params  # flat, named by path

    @classmethod
    def fit(cls, config: PACSConfig, data: Dataset, workspace: Workspace) -> Self:
        contexts = Contexts(data, config)
        if config.has_decoder and not contexts.vocabulary.words:
            warn("No training row has a context, so PACS learns from the labels alone.")
        vectors = workspace.stage("word_vectors", lambda: _word_vectors(config, data))
        vocabulary = Vocabulary(vectors["words"])
        network = _network(config, vocabulary, contexts.vocabulary, len(data.classes))
        params = _initial_params(network, config.seed) | {"embedding/embedding": vectors["vectors"]}

        tokens = vocabulary.encode(data.texts)
        buckets = Buckets(tokens, data.rows(Split.TRAIN), config.max_length, config.batch_size)
        targets = Targets(data, config.class_weight)

        def run(name: str, params: Params, *, generate: bool, classify: bool) -> Params:
            held = frozen_modules(config)
            held |= (set() if generate else _GENERATOR) | (set() if classify else {"head"})
            frozen = jax.device_put({k: v for k, v in params.items() if held & set(k.split("/"))})

            def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
                return {
                    "tokens": buckets.tokens(rows),
                    **(targets.gather(rows) if classify else {}),
                    **(contexts.gather(rows, rng) if generate else {}),
                }

            def score(trained: Params, rows: np.ndarray) -> ScoreBlocks:
                return _score(network, jax.device_put(trained | frozen), tokens, rows, config)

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
        return cls(config, vocabulary, contexts.vocabulary, jax.device_put(params))

    @classmethod
    def from_parts(cls, config: PACSConfig, parts: Parts) -> Self:
        params = jax.device_put(ungroup("network", parts))
        return cls(config, Vocabulary(parts["words"]), Vocabulary(parts["context_words"]), params)

    def parts(self) -> Parts:
        words = {"words": self.vocabulary.words, "context_words": self.context_vocabulary.words}
        return words | group("network", self.params)

    def scores(self, query: Query) -> ScoreBlocks:
        classes = len(self.params["head/output/bias"])
        network = _network(self.config, self.vocabulary, self.context_vocabulary, classes)
        tokens = self.vocabulary.encode(query.texts)
        return _score(network, self.params, tokens, np.arange(len(query.texts)), self.config)


def _word_vectors(config: PACSConfig, data: Dataset) -> Parts:
    contexts = (config.has_context_vectors and data.contexts) or [""] * len(data.texts)
    # One sentence a row, so that a text's words have its context's words for neighbours.
    rows = data.rows(Split.TRAIN, Split.UNLABELLED)
    sentences = (f"{data.texts[row]} {contexts[row]}" for row in rows)
    return train_word2vec(sentences, config.embedding_size, config.seed)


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
def _initial_params(network: PACS, seed: int) -> Params:
    variables = network.init(jax.random.key(seed), np.zeros((1, 1), np.int32))
    return traverse_util.flatten_dict(variables["params"], sep="/")


@functools.partial(jax.jit, static_argnums=0)
def _logits(
    network: PACS, params: Params, tokens: Int[Array, "rows steps"]
) -> Float[Array, "rows classes"]:
    return forward(network, params, tokens).logits


def _score(
    network: PACS, params: Params, tokens: Ragged, rows: np.ndarray, config: PACSConfig
) -> ScoreBlocks:
    return score_tokens(
        functools.partial(_logits, network, params), tokens, rows, config.max_length
    )
