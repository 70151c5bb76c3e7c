"""A convolutional network on word vectors, which learns from excerpts of the contexts too."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import Evidence, Expert, Fold, Scores
from shorttext_jax.experts.network import dense, top_layers
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.vocabulary import PADDING, Ragged
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.storage import UNSAVED, Tree

_ROWS_PER_BATCH = 256


@dataclasses.dataclass(frozen=True)
class WordNetwork(Expert):
    """Flax trains it as a `ContextNetwork`, and NumPy runs it."""

    name: ClassVar[str] = "word_network"
    weights: ClassVar[dict[str, float]] = {"logit": 0.3}
    is_network: ClassVar[bool] = True

    config: PlusConfig = dataclasses.field(metadata=UNSAVED)
    params: Tree

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        from shorttext_jax.experts.network_training import network_task
        from shorttext_jax.training import batching, loop

        config, words = fold.config, fold.features.word_vectors
        tokens = words.vocabulary.encode(fold.data.texts)
        buckets = batching.Buckets(tokens, fold.training, config.max_length, config.batch_size)

        def inputs(rows: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
            batch = {"inputs": buckets.tokens(rows)}
            if fold.data.contexts and config.context_rows:
                width = batch["inputs"].shape[1]
                batch["excerpt"] = _excerpts(fold.context_tokens, rows, width, rng)
            return batch

        def score(params: Tree, rows: np.ndarray) -> ScoreBlocks:
            network = cls(config, params)
            return (network.logits(words.vectors, tokens, block) for block in blocks(rows))

        task = network_task(fold, cls.name, buckets.plan, inputs, score)
        return cls(config, loop.train(task, fold.workspace))

    def score(self, rows: Rows) -> Evidence:
        table = rows.features.word_vectors.vectors
        return {"logit": self.logits(table, rows.tokens, np.arange(len(rows.texts)))}

    def logits(
        self,
        table: Float[np.ndarray, "words width"],
        tokens: Ragged,
        rows: Int[np.ndarray, " rows"],
    ) -> Scores:
        """Returns the logits of these rows of `tokens`, reading texts of like length together."""
        order, features = np.argsort(tokens.lengths[rows], kind="stable"), []
        for batch in blocks(rows[order], _ROWS_PER_BATCH):
            length = int(np.clip(tokens.lengths[batch].max(), 1, self.config.max_length))
            numbers = tokens.padded(batch, length)
            mask = (numbers != PADDING)[..., None].astype(np.float32)
            words = table[numbers] * mask
            padded = np.pad(words, ((0, 0), (1, 1), (0, 0)))
            windows = np.concatenate([padded[:, :-2], words, padded[:, 2:]], axis=-1)
            phrases = dense(self.params["phrases"], windows).clip(min=0) * mask
            means = words.sum(axis=1) / mask.sum(axis=1).clip(min=1)
            features.append(np.hstack([phrases.max(axis=1), 2 * means]))
        return top_layers(self.params, np.concatenate(features)[np.argsort(order)])


def _excerpts(
    contexts: Ragged, rows: Int[np.ndarray, " rows"], width: int, rng: np.random.Generator
) -> Int[np.ndarray, "rows width"]:
    """Returns `width` words of each row's context, from a random place in it."""
    starts = rng.integers(np.maximum(contexts.lengths[rows] - width, 0) + 1)
    return contexts.padded(rows, width, starts)
