"""PACS's network as tasks for the training loop, and its outputs in batches."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float

from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.model import PACS
from pacs_jax.objective import TABLE, forward, frozen_modules, joint_loss
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.training.batching import Buckets, Inputs, score_tokens
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.task import Batch, Params, Table, Task
from shorttext_jax.util.blocks import ScoreBlocks

_GENERATOR = {"embedding", "encoder", "decoder", "context_projection"}
# With more unlabelled rows than this for each label, an epoch repeats the labelled rows, so that
# every batch has some.
_UNLABELLED_PER_LABEL = 7


class Stages:
    """Builds the tasks of a run: one for joint training, or two for the pipeline."""

    def __init__(
        self, config: PACSConfig, data: Dataset, network: PACS, inputs: Inputs, contexts: Contexts
    ) -> None:
        self._config, self._data, self._network = config, data, network
        self._inputs, self._contexts = inputs, contexts
        self._targets = Targets(data, config.class_weight)

    def initial_params(self) -> Params:
        example = self._inputs.batch(np.zeros((1, 1), np.int32))
        return _initial_params(self._network, self._config.seed, example)

    def task(self, params: Params, *, generate: bool, classify: bool) -> Task:
        config, network, inputs = self._config, self._network, self._inputs
        held = frozen_modules(config)
        held |= (set() if generate else _GENERATOR) | (set() if classify else {"head"})
        frozen = jax.device_put({k: v for k, v in params.items() if held & set(k.split("/"))})

        labelled, unlabelled = self._data.rows(Split.TRAIN), self._contexts.unlabelled
        unlabelled = unlabelled if generate else unlabelled[:0]
        passes = max(len(unlabelled) // (_UNLABELLED_PER_LABEL * len(labelled)), 1)
        epoch = np.concatenate([np.tile(labelled, passes), unlabelled])
        buckets = Buckets(inputs.tokens, epoch, config.max_length, config.batch_size)

        def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            return {
                **inputs.batch(buckets.tokens(rows)),
                **({"labelled": self._data.split[rows] == Split.TRAIN} if len(unlabelled) else {}),
                **(self._targets.gather(rows) if classify else {}),
                **(self._contexts.gather(rows, rng) if generate else {}),
            }

        def score(trained: Params, rows: np.ndarray) -> ScoreBlocks:
            whole = jax.device_put(trained | frozen)
            return outputs(network, "logits", whole, inputs, rows, config)

        return Task.of(
            config,
            name="network" if classify else "generator",
            params={path: value for path, value in params.items() if path not in frozen},
            constants=frozen,
            loss=joint_loss(network, config, self._data.multi_label),
            weights={
                "class": 1.0,
                "context": config.context_weight,
                "contrastive": config.contrastive_weight,
            },
            plan=buckets.plan,
            gather=gather,
            # Validation rows' contexts are hidden, so the generator alone cannot stop early.
            validate=validator(self._data, score) if classify else None,
            epochs=config.epochs if classify else config.generator_epochs,
            table=Table(TABLE, config.learning_rate) if TABLE in params.keys() - frozen else None,
        )


def outputs(
    network: PACS, name: str, params: Params, inputs: Inputs, rows: np.ndarray, config: PACSConfig
) -> ScoreBlocks:
    """Yields the output `name` in blocks of rows. It is "logits", "pooled" or "context"."""

    def output(tokens: np.ndarray) -> np.ndarray:
        return _output(network, name, params, inputs.batch(tokens))

    return score_tokens(output, inputs.tokens, rows, config.max_length)


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: PACS, seed: int, example: Batch) -> Params:
    variables = network.init(jax.random.key(seed), **example)
    return traverse_util.flatten_dict(variables["params"], sep="/")


@functools.partial(jax.jit, static_argnums=(0, 1))
def _output(network: PACS, name: str, params: Params, batch: Batch) -> Float[Array, "rows width"]:
    output = forward(network, params, batch)
    pooled = jnp.hstack([part.pooled for part in (output.text, output.context) if part])
    named: Params = {"logits": output.logits, "pooled": pooled, "context": output.context_logits}
    return named[name]
