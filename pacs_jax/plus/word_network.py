"""A convolutional network on word vectors, which learns from excerpts of the contexts too."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Int

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.expert import FEW_ROWS, Evidence, Expert, Fold
from shorttext_jax.experts.network import logits_of, network_task
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.training import loop
from shorttext_jax.training.batching import Buckets, score_tokens
from shorttext_jax.training.task import Batch, Params
from shorttext_jax.util.blocks import ScoreBlocks
from shorttext_jax.util.storage import UNSAVED, Tree

_ROWS_BESIDE_AN_ENCODER = 50_000  # with fewer, it adds nothing for its time


@dataclasses.dataclass(frozen=True)
class WordNetwork(Expert):
    name: ClassVar[str] = "word_network"
    weights: ClassVar[dict[str, float]] = {"logit": 0.3}
    is_network: ClassVar[bool] = True

    config: PlusConfig = dataclasses.field(metadata=UNSAVED)
    params: Tree

    @classmethod
    def suits(cls, config: PlusConfig, data: Dataset) -> bool:
        least = FEW_ROWS if config.encoder == "none" else _ROWS_BESIDE_AN_ENCODER
        return len(data.rows(Split.TRAIN)) > least

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        config = fold.config
        tokens = fold.features.word_vectors.vocabulary.encode(fold.data.texts)
        buckets = Buckets(tokens, fold.training, config.max_length, config.batch_size)

        def inputs(rows: np.ndarray, rng: np.random.Generator) -> Batch:
            batch = {"inputs": buckets.tokens(rows)}
            if fold.data.contexts and config.context_rows:
                width = batch["inputs"].shape[1]
                batch["excerpt"] = _excerpts(fold.context_tokens, rows, width, rng)
            return batch

        def score(params: Params, rows: np.ndarray) -> ScoreBlocks:
            return score_tokens(logits_of(params, fold.features), tokens, rows, config.max_length)

        task = network_task(fold, cls.name, buckets.plan, inputs, score)
        return cls(config, loop.train(task, fold.workspace))

    def score(self, rows: Rows) -> Evidence:
        run, numbers = logits_of(self.params, rows.features), np.arange(len(rows.texts))
        logits = score_tokens(run, rows.tokens, numbers, self.config.max_length)
        return {"logit": np.concatenate(list(logits))}


def _excerpts(
    contexts: Ragged, rows: Int[np.ndarray, " rows"], width: int, rng: np.random.Generator
) -> Int[np.ndarray, "rows width"]:
    """A run of each row's context from a random place, as long as the batch's texts may be."""
    starts = rng.integers(np.maximum(contexts.lengths[rows] - width, 0) + 1)
    return contexts.padded(rows, width, starts)
