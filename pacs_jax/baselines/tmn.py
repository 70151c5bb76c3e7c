"""The Topic Memory Network (Zeng et al., 2018), wired as its authors' code has it."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pacs_jax.baselines.config import TMNConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.convolution import PhraseMaxima
from shorttext_jax.layers.dropout import RowKeys, dropout
from shorttext_jax.layers.embedding import Embedding
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.task import Batch, Params, Task
from shorttext_jax.training.word_stages import word2vec_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts

_TOPIC_WORDS = 2000  # The topic model reads only this many of the commonest words.


class Topics(NamedTuple):
    mixture: Float[Array, "rows topics"]
    words: Float[Array, "topics words"]  # logits
    loss: Float[Array, " rows"]  # the negative ELBO, divided by the number of words


class NeuralTopicModel(nn.Module):
    """A variational auto-encoder from a text's bag of words to that of `target`."""

    words: int
    topics: int
    hidden_size: int

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "rows steps"],
        target: Int[Array, "rows longer"],
        keys: RowKeys | None,
    ) -> Topics:
        tokens, target = (jnp.where(part < self.words, part, PADDING) for part in (tokens, target))
        bag = Embedding(self.words, self.hidden_size, name="bag")(tokens)[0].sum(axis=1)
        hidden = nn.relu(nn.Dense(self.hidden_size, name="hidden")(nn.relu(bag))) + bag
        mean, log_variance = jnp.split(nn.Dense(2 * self.topics, name="posterior")(hidden), 2, -1)
        drawn = mean
        if keys is not None:
            noise = jax.vmap(lambda key: jax.random.normal(key, (self.topics,)))(keys)
            drawn += jnp.exp(log_variance / 2) * noise

        generator = nn.Dense(self.topics, name="generator")
        words = self.param("words", nn.initializers.glorot_uniform(), (self.topics, self.words))
        bias = self.param("bias", nn.initializers.zeros, (self.words,))
        log_chances = nn.log_softmax((drawn + jnp.tanh(generator(drawn))) @ words + bias)
        present = target != PADDING
        likelihood = jnp.take_along_axis(log_chances, target, axis=1).sum(axis=1, where=present)
        divergence = jnp.sum(mean**2 + jnp.exp(log_variance) - log_variance - 1, axis=1) / 2
        loss = (divergence - likelihood) / jnp.maximum(present.sum(axis=1), 1)
        return Topics(mean + jnp.tanh(generator(mean)), words, loss)


class TMN(nn.Module):
    config: TMNConfig
    words: int
    classes: int

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "rows steps"],
        keys: RowKeys | None,
        context: Int[Array, "rows longer"] | None = None,
    ) -> Output:
        config, width = self.config, self.config.hidden_size
        target = tokens if context is None else jnp.hstack([tokens, context])
        model = NeuralTopicModel(min(self.words, _TOPIC_WORDS), config.topics, width, name="topics")
        topics = model(tokens, target, keys)

        vectors, mask = Embedding(self.words, config.embedding_size, name="words")(tokens)
        vectors = dropout(vectors, config.dropout / 2, keys, site=0)
        steps = nn.relu(nn.Dense(width, name="steps")(vectors))
        memory = nn.relu(nn.Dense(width, name="memory")(topics.words))
        match = steps @ memory.T + topics.mixture[:, None]
        recalled = nn.relu(nn.Dense(width, name="recall")(match))
        steps = nn.relu(nn.Dense(width, name="join")(steps + recalled))
        features = PhraseMaxima((1, 2, 3), config.dense_size, name="phrases")(steps, mask)
        output = Head(self.classes, config.dropout, name="head")(features, keys)
        return output._replace(losses={"topic": topics.loss})


class TMNScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: TMNConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        fitted = word2vec_stage(config, corpus(data, with_context=True), workspace)
        return {"words": fitted["words"]}, {"words/table": fitted["vectors"]}

    def network(self) -> TMN:
        return TMN(self.config, len(self.vocabulary.words), self.class_count)

    def adjusted(self, task: Task, data: Dataset) -> Task:
        contexts = self.vocabulary.encode(data.contexts or [""] * len(data.texts))

        def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            batch = task.gather(rows, rng)
            batch["inputs"]["context"] = contexts.padded(rows, self.config.max_length)
            return batch

        return dataclasses.replace(task, gather=gather, weights={"class": 1.0, "topic": 1.0})
