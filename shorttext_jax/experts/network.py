"""A network on the encoder's vectors, for many rows. Flax trains it, and NumPy runs it."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.experts.expert import Evidence, Expert, Fold, Scores
from shorttext_jax.experts.rows import Rows
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.storage import Tree


@dataclasses.dataclass(frozen=True)
class EncoderNetwork(Expert):
    name: ClassVar[str] = "encoder_network"
    weights: ClassVar[dict[str, float]] = {"logit": 0.5}
    reads_vectors: ClassVar[bool] = True
    is_network: ClassVar[bool] = True

    params: Tree

    @classmethod
    def fit(cls, fold: Fold) -> Self:
        from shorttext_jax.experts.network_training import network_task
        from shorttext_jax.training import batching, loop

        def embed(rows: np.ndarray) -> Vectors:
            return fold.features.embed(fold.data.query(rows).texts)

        def score(params: Tree, rows: np.ndarray) -> ScoreBlocks:
            return (vector_logits(params, embed(block)) for block in blocks(rows))

        batches = batching.shuffled_batches(fold.training, fold.config.batch_size)
        task = network_task(fold, cls.name, batches, lambda rows, _: {"inputs": embed(rows)}, score)
        return cls(loop.train(task, fold.workspace))

    def score(self, rows: Rows) -> Evidence:
        return {"logit": vector_logits(self.params, rows.vectors)}


def vector_logits(params: Tree, vectors: Vectors) -> Scores:
    """Returns `ContextNetwork`'s logits for unit vectors."""
    return top_layers(params, vectors * np.float32(np.sqrt(vectors.shape[1]) / 2))


def top_layers(params: Tree, features: Float[np.ndarray, "rows features"]) -> Scores:
    """Returns the logits of `ContextNetwork`'s hidden and output layers."""
    return dense(params["output"], gelu(dense(params["hidden"], features)))


def dense(layer: Tree, inputs: Float[np.ndarray, "*rows i"]) -> Float[np.ndarray, "*rows o"]:
    """Applies the parameters of a `flax.linen.Dense`."""
    flat = inputs.reshape(-1, inputs.shape[-1]) @ np.asarray(layer["kernel"])
    return (flat + np.asarray(layer["bias"])).reshape(*inputs.shape[:-1], flat.shape[1])


def gelu(inputs: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Returns the tanh form of GELU, which is Flax's default."""
    return inputs / 2 * (1 + np.tanh(0.7978845608 * inputs * (1 + 0.044715 * inputs * inputs)))
