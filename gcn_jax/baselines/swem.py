"""SWEM (Shen et al., 2018) on GR-GCN's features, and SWEM-GR-out, which adds its regulariser."""

import dataclasses
import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from gcn_jax.baselines.config import SWEMConfig
from gcn_jax.label_graph import label_laplacian
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.text.word_vectors import FastTextVectors
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Params, Task
from shorttext_jax.training.word_stages import fasttext_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts, to_parts


class SWEM(nn.Module):
    config: SWEMConfig
    classes: int

    @nn.compact
    def __call__(
        self,
        vectors: Float[Array, "rows width"],
        keys: RowKeys | None,
        laplacian: Float[Array, "classes classes"] | None = None,
    ) -> Output:
        widths = tuple(self.config.hidden_size * factor for factor in (1, 2, 4))
        output = Head(self.classes, self.config.dropout, widths, name="head")(vectors, keys)
        if laplacian is None:
            return output
        penalty = jnp.sum(output.logits @ laplacian * output.logits, axis=1)
        return output._replace(losses={"output_graph": penalty})


class SWEMScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: SWEMConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        return to_parts(fasttext_stage(config, data, workspace)), {}

    @functools.cached_property
    def vectors(self) -> FastTextVectors:
        return FastTextVectors(**self.features)

    def network(self) -> SWEM:
        return SWEM(self.config, self.class_count)

    def read(self, texts: list[str]) -> Inputs:
        return Inputs.of_vectors(self.noise(self.vectors.embed(texts)))


class RegularizedSWEMScorer(SWEMScorer):
    def adjusted(self, task: Task, data: Dataset) -> Task:
        laplacian = label_laplacian(self.config, data, self.vectors.embed(data.texts))
        # GR-GCN's λ weighs a sum over all nodes, and a batch gives a mean.
        weight = self.config.graph_regularization * len(data.texts)
        return dataclasses.replace(
            task, constants={"laplacian": laplacian}, weights={"class": 1, "output_graph": weight}
        )
