"""BERT-ST and BERT-STAC: all of a BERT, fine-tuned under a dense classifier on [CLS]."""

import dataclasses
import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int

from pacs_jax.baselines.config import BertSTConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer, training_words
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.layers.bert import Bert
from shorttext_jax.layers.bert_config import BertConfig
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Batch, Params, Task
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts, group

WARM_UP_EPOCHS, DECAY_PER_EPOCH, WEIGHT_DECAY, LONGEST_GRADIENT = 0.3, 0.75, 0.01, 1.0
HEAD_SPEED = 10  # the new layers learn this much faster than the pretrained ones


class BertClassifier(nn.Module):
    config: BertSTConfig
    bert: BertConfig
    classes: int

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows steps"], keys: RowKeys | None) -> Output:
        tokens = tokens[:, : self.bert.positions]
        states = Bert(self.bert, name="encoder")(jnp.maximum(tokens, 0), tokens != PADDING)
        head = Head(self.classes, self.config.dropout, (self.config.dense_size,), name="head")
        return head(states[:, 0], keys)


def schedule(rate: float, steps_per_epoch: int) -> optax.Schedule:
    """Returns a warm-up and then a decay with no end, so that more --epochs can continue a run."""
    rise = max(int(WARM_UP_EPOCHS * steps_per_epoch), 1)
    return optax.warmup_exponential_decay_schedule(0, rate, rise, steps_per_epoch, DECAY_PER_EPOCH)


class BertScorer(NetworkScorer):
    @staticmethod
    def fetch(config: BertSTConfig) -> BertEncoder:
        return BertEncoder.fetch(config.encoder)

    @classmethod
    def prepare(
        cls, config: BertSTConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        encoder = cls.fetch(config)
        reading = {name: encoder.parts()[name] for name in ("config", "tokenizer")}
        return reading | {"words": training_words(data)}, group("encoder", encoder.weights)

    @functools.cached_property
    def _reader(self) -> BertEncoder:
        """Returns an encoder that only tokenises. Its weights are among the network's."""
        return BertEncoder.from_parts(self.features)

    def network(self) -> BertClassifier:
        return BertClassifier(self.config, self._reader.config.bert, self.class_count)

    def reads(self, word: str) -> bool:
        return self._reader.knows(word)

    def read(self, texts: list[str]) -> Inputs:
        return Inputs(self._reader.tokenize(texts))

    def adjusted(self, task: Task, data: Dataset) -> Task:
        rate, steps = self.config.learning_rate, len(task.plan(np.random.default_rng(0)))
        optimizers = {
            part: optax.adamw(schedule(rate * speed, steps), weight_decay=WEIGHT_DECAY)
            for part, speed in (("encoder", 1), ("head", HEAD_SPEED))
        }
        parts = {name: name.partition("/")[0] for name in task.params}
        clip = optax.clip_by_global_norm(LONGEST_GRADIENT)
        task = dataclasses.replace(
            task, optimizer=optax.chain(clip, optax.partition(optimizers, parts))
        )
        return self._with_contexts(task, data) if "context" in self.config.uses else task

    def _with_contexts(self, task: Task, data: Dataset) -> Task:
        pairs = self._reader.tokenize(data.texts, data.contexts)
        width = min(int(pairs.lengths.max()), self.config.max_length)

        def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            batch = task.gather(rows, rng)
            if rng.random() < self.config.context_share:
                batch["inputs"]["tokens"] = pairs.padded(rows, width)
            return batch

        return dataclasses.replace(task, gather=gather)
