"""Training one of PACS+'s networks, on labels and on contexts."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.plus.networks import Network, Output
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.scorer import Earlier, ScoreBlocks, blocks
from shorttext_jax.text.embedder import Vectors, WordVectors
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.training.batching import (
    Buckets,
    in_fixed_batches,
    repeated,
    score_tokens,
    shuffled_batches,
)
from shorttext_jax.training.labels import Targets, class_loss, validator
from shorttext_jax.training.task import Batch, Params, Plan, Task, Term
from shorttext_jax.training.warm_start import with_new_classes

_LEAST_STEPS = 40
_WEIGHT_DECAY, _DECAY_PER_EPOCH = 0.05, 0.75
_CONTEXT_SCALE = 5.0  # brings one minus a cosine to the size of a cross-entropy


@functools.partial(jax.jit, static_argnums=0)
def forward(network: Network, params: Params, word_vectors: Array, inputs: Array) -> Output:
    return network.apply({"params": params}, inputs, word_vectors)  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class Reader:
    """A network with the word vectors on the device, ready to score."""

    network: Network
    table: Float[Array, "words width"]
    max_length: int

    @classmethod
    def of(cls, config: PACSPlusConfig, words: WordVectors, classes: int) -> "Reader":
        network = Network(classes, config.hidden_size, config.dropout)
        return cls(network, jnp.asarray(words.vectors), config.max_length)

    def from_tokens(
        self, params: Params, tokens: Ragged, rows: np.ndarray, output: str = "logits"
    ) -> ScoreBlocks:
        return score_tokens(self._forward(params, output), tokens, rows, self.max_length)

    def from_vectors(self, params: Params, vectors: Vectors) -> ScoreBlocks:
        run = self._forward(params, "logits")
        return (in_fixed_batches(run, block) for block in blocks(vectors))

    def _forward(self, params: Params, output: str) -> Callable[[np.ndarray], np.ndarray]:
        params = jax.device_put(params)
        return lambda inputs: getattr(forward(self.network, params, self.table, inputs), output)


class Lessons:
    """The tasks of one run."""

    def __init__(
        self, config: PACSPlusConfig, data: Dataset, words: WordVectors, earlier: Earlier | None
    ) -> None:
        self._earlier = earlier
        self.config, self.data, self._words = config, data, words
        self.reader = Reader.of(config, words, len(data.classes))
        self._targets = Targets(data, config.class_weight)
        self._rows = data.rows(Split.TRAIN)
        self._contexts = self._context_vectors = None
        if data.contexts and data.has_training_context():
            self._contexts = words.vocabulary.encode(data.contexts)
            self._context_vectors = words.embed_tokens(self._contexts)

    def on_words(self) -> Task:
        config = self.config
        tokens = self._words.vocabulary.encode(self.data.texts)
        buckets = Buckets(tokens, self._rows, config.max_length, config.batch_size)

        def inputs(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            batch = {"inputs": buckets.tokens(rows)}
            if self._contexts and config.context_rows:
                batch["excerpt"] = _excerpts(self._contexts, rows, batch["inputs"].shape[1], rng)
            return batch

        def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
            return self.reader.from_tokens(params, tokens, rows)

        return self.task("words", buckets.tokens(self._rows[:1]), buckets.plan, inputs, score)

    def on_encoder(self, training: Vectors, embed: Callable[[list[str]], Vectors]) -> Task:
        data = self.data
        validation = embed(data.query(data.rows(Split.VALIDATION)).texts)
        return self.task(
            "encoder",
            training[:1],
            shuffled_batches(self._rows, self.config.batch_size),
            lambda rows, _: {"inputs": training[np.searchsorted(self._rows, rows)]},
            lambda params, _: self.reader.from_vectors(params, validation),
        )

    def task(
        self,
        name: str,
        example: np.ndarray,
        plan: Plan,
        inputs: Callable[[np.ndarray, np.random.Generator], Batch],
        score: Callable[[Params, np.ndarray], ScoreBlocks],
    ) -> Task:
        """Trains a network that reads inputs like `example`."""
        config, reader, rng = self.config, self.reader, np.random.default_rng(0)
        plan = repeated(plan, _LEAST_STEPS)

        def gather(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            batch = self._targets.gather(rows) | inputs(rows, rng)
            if self._context_vectors is not None and config.context_weight:
                batch["context"] = self._context_vectors[rows]
            return batch

        if earlier := self._earlier:
            params = earlier.scorer.networks[name]
            output = with_new_classes(params["output"], earlier.columns, reader.network.classes)
            params = params | {"output": output}
        else:
            key = jax.random.key(config.seed)
            params = jax.jit(reader.network.init)(key, example, reader.table)["params"]
        schedule = optax.exponential_decay(config.learning_rate, len(plan(rng)), _DECAY_PER_EPOCH)
        return Task(
            name=f"network_on_{name}",
            params=params,
            constants=reader.table,
            loss=functools.partial(_loss, reader.network, self.data.multi_label),
            weights={
                "class": 1.0,
                "excerpt": config.context_rows,
                "context": _CONTEXT_SCALE * config.context_weight,
            },
            optimizer=optax.adamw(schedule, weight_decay=_WEIGHT_DECAY),
            batch_size=config.batch_size,
            plan=plan,
            gather=gather,
            validate=validator(self.data, score),
            epochs=config.epochs,
            patience=config.patience,
            seed=config.seed,
        )


def _loss(
    network: Network, multi_label: bool, params: Params, table: Array, batch: Batch, key: Array
) -> dict[str, Term]:
    def classify(inputs: Array, mask: Array, key: Array) -> tuple[Output, Term]:
        output: Output = network.apply(  # type: ignore[assignment]
            {"params": params}, inputs, table, row_keys(key, batch["row"])
        )
        losses = batch["weight"] * class_loss(output.logits, batch["labels"], multi_label)
        return output, Term.over(losses, mask)

    text_key, excerpt_key = jax.random.split(key)
    output, term = classify(batch["inputs"], batch["mask"], text_key)
    terms = {"class": term}
    if "excerpt" in batch:
        present = batch["mask"] & (batch["excerpt"][:, 0] != PADDING)
        terms["excerpt"] = classify(batch["excerpt"], present, excerpt_key)[1]
    if "context" in batch:
        distances = optax.cosine_distance(output.context, batch["context"], epsilon=1e-6)
        terms["context"] = Term.over(distances, batch["mask"] & batch["context"].any(axis=1))
    return terms


def _excerpts(
    contexts: Ragged, rows: Int[np.ndarray, " rows"], width: int, rng: np.random.Generator
) -> Int[np.ndarray, "rows width"]:
    """A run of each row's context from a random place, as long as the batch's texts may be."""
    starts = rng.integers(np.maximum(contexts.lengths[rows] - width, 0) + 1)
    return contexts.padded(rows, width, starts)
