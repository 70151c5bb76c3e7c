"""Trains, saves and scores a baseline whose network reads each text alone."""

import dataclasses
import functools
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float

from shorttext_jax.baselines.networks import Output
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.text.corpus import storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, Inputs, repeated, score_tokens
from shorttext_jax.training.labels import Targets, class_loss, validator
from shorttext_jax.training.scorer import Earlier, Noise, Scorer
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.errors import no_words
from shorttext_jax.util.storage import UNSAVED, Parts

_LEAST_STEPS = 20  # An epoch has at least this many updates.


@dataclasses.dataclass(frozen=True)
class NetworkScorer(Scorer):
    """A subclass defines `network`, and may override `prepare`, `read` and `adjusted`.

    The network is called with a batch from `read` and with `keys` for dropout, as keyword
    arguments. It returns an `Output`.
    """

    config: Any = dataclasses.field(metadata=UNSAVED)
    class_count: int
    features: Parts  # what `prepare` fitted, which includes `words`
    params: Params  # flat, named by path
    noise: Noise = dataclasses.field(default=np.asarray, metadata=UNSAVED)

    def network(self) -> nn.Module:
        raise NotImplementedError

    @classmethod
    def prepare(cls, config: Any, data: Dataset, workspace: Workspace) -> tuple[Parts, Params]:
        """Returns the fitted features, and the network's weights that do not start at random."""
        return {"words": training_words(data)}, {}

    def read(self, texts: list[str]) -> Inputs:
        return Inputs(self.vocabulary.encode(texts))

    def adjusted(self, task: Task, data: Dataset) -> Task:
        """Returns the task with any changes that this baseline needs.

        The network also receives the task's constants and each batch's `inputs`, by name.
        """
        return task

    @classmethod
    def fit(
        cls, config: Any, data: Dataset, workspace: Workspace, earlier: Earlier | None = None
    ) -> Self:
        start = cls(config, len(data.classes), *cls.prepare(config, data, workspace))
        network, inputs, rows = start.network(), start.read(data.texts), data.rows(Split.TRAIN)
        buckets = Buckets(inputs.tokens, rows, config.max_length, config.batch_size)
        targets = Targets(data, config.class_weight)
        example = inputs.batch(buckets.tokens(rows[:1]))

        def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
            return start._run("logits", jax.device_put(params), inputs, rows)

        task = Task.of(
            config,
            name="network",
            params=_initial_params(network, config.seed, example) | start.params,
            loss=functools.partial(_loss, network, data.multi_label),
            plan=repeated(buckets.plan, _LEAST_STEPS),
            gather=lambda rows, _: (
                targets.gather(rows) | {"inputs": inputs.batch(buckets.tokens(rows))}
            ),
            validate=validator(data, score),
        )
        params = loop.train(start.adjusted(task, data), workspace)
        words = hide_rare(start.features["words"], storable_words(data))
        return dataclasses.replace(start, features=start.features | {"words": words}, params=params)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.features["words"])

    def known_words(self) -> Vocabulary:
        return self.vocabulary

    def scores(self, query: Query) -> ScoreBlocks:
        return self._of_texts("logits", query.texts)

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return np.concatenate(list(self._of_texts("features", query.texts)))

    def _of_texts(self, output: str, texts: list[str]) -> ScoreBlocks:
        params = jax.device_put(self.params)
        for rows in blocks(np.arange(len(texts))):
            inputs = self.read([texts[row] for row in rows])
            yield from self._run(output, params, inputs, rows - rows[0])

    def _run(self, output: str, params: Params, inputs: Inputs, rows: np.ndarray) -> ScoreBlocks:
        network = self.network()

        def forward(tokens: np.ndarray) -> np.ndarray:
            return getattr(_forward(network, params, inputs.batch(tokens)), output)

        return score_tokens(forward, inputs.tokens, rows, self.config.max_length)


def training_words(data: Dataset) -> list[str]:
    """Returns the words of the training texts, commonest first."""
    if not (words := Vocabulary.fit(data.query(data.rows(Split.TRAIN)).texts).words):
        raise no_words()
    return words


def _apply(network: nn.Module, params: Params, arguments: Batch, keys: Array | None = None) -> Any:
    nested = {"params": traverse_util.unflatten_dict(params, sep="/")}
    return network.apply(nested, **arguments, keys=keys)


_forward = jax.jit(_apply, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: nn.Module, seed: int, example: Batch) -> Params:
    variables = network.init(jax.random.key(seed), **example, keys=None)
    return traverse_util.flatten_dict(variables["params"], sep="/")


def _loss(
    network: nn.Module, multi_label: bool, params: Params, constants: Any, batch: Batch, key: Array
) -> dict[str, Term]:
    keys = row_keys(key, batch["row"])
    output: Output = _apply(network, params, batch["inputs"] | constants, keys)
    losses = {"class": batch["weight"] * class_loss(output.logits, batch["labels"], multi_label)}
    return {name: Term.over(rows, batch["mask"]) for name, rows in (losses | output.losses).items()}
