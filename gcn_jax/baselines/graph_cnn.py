"""Graph-CNN-C (Defferrard et al., 2016): a text is a signal on a graph of similar words."""

import functools

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from gcn_jax.baselines.config import GraphCNNConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Batch, Params
from shorttext_jax.training.word_stages import fasttext_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts, from_parts, group, to_parts, ungroup

_NEIGHBOURS, _ORDER = 16, 5


class GraphCNN(nn.Module):
    config: GraphCNNConfig
    classes: int

    @nn.compact
    def __call__(self, terms: Float[Array, "rows words order"], keys: RowKeys | None) -> Output:
        filtered = nn.relu(nn.Dense(self.config.hidden_size, use_bias=False, name="filters")(terms))
        head = Head(self.classes, self.config.dropout, name="head")
        return head(filtered.reshape(len(terms), -1), keys)


def scaled_laplacian(vectors: Float[np.ndarray, "words width"]) -> sparse.csr_array:
    """Returns L − I for the graph of nearest words by cosine. Its eigenvalues lie in [−1, 1]."""
    if len(vectors) < 2:
        return sparse.csr_array((len(vectors),) * 2, dtype=np.float32)
    count = min(_NEIGHBOURS, len(vectors) - 1)
    weights = sparse.csr_array(kneighbors_graph(vectors, count, mode="distance", metric="cosine"))
    weights.data = np.exp(-((weights.data / max(weights.data.mean(), 1e-6)) ** 2))
    weights = weights.maximum(weights.T)
    scale = sparse.diags_array(np.maximum(weights.sum(axis=1), 1e-12) ** -0.5)
    return sparse.csr_array(-scale @ weights @ scale, dtype=np.float32)


def chebyshev_terms(
    laplacian: sparse.csr_array, signals: Float[np.ndarray, "words rows"]
) -> Float[np.ndarray, "rows words order"]:
    """Returns T₀ x, T₁ x and so on, where T_k = 2 L T_{k−1} − T_{k−2}."""
    terms = [signals, laplacian @ signals]
    while len(terms) < _ORDER:
        terms.append(2 * (laplacian @ terms[-1]) - terms[-2])
    return np.stack([term.T for term in terms], axis=-1)


class GraphCNNScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: GraphCNNConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        fitted, size = fasttext_stage(config, data, workspace), config.graph_words
        laplacian = to_parts(scaled_laplacian(fitted.vectors[:size]))
        return {"words": fitted.words[:size], **group("laplacian", laplacian)}, {}

    @functools.cached_property
    def _laplacian(self) -> sparse.csr_array:
        return from_parts(sparse.csr_array, ungroup("laplacian", self.features))

    def network(self) -> GraphCNN:
        return GraphCNN(self.config, self.class_count)

    def read(self, texts: list[str]) -> Inputs:
        return Inputs(self.vocabulary.encode(texts), self._terms)

    def _terms(self, tokens: Int[np.ndarray, "rows steps"]) -> Batch:
        counts = np.zeros((len(self.vocabulary.words), len(tokens)), np.float32)
        rows, steps = np.nonzero(tokens != PADDING)
        np.add.at(counts, (tokens[rows, steps], rows), 1)
        return {"terms": chebyshev_terms(self._laplacian, counts)}
