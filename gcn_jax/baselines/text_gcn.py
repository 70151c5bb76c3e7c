"""Text GCN (Yao et al., 2019): two layers over one graph of texts and words, without features."""

import dataclasses
import functools
from typing import Any, Self

import flax.linen as nn
import jax
import jraph
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from gcn_jax.baselines.config import TextGCNConfig
from gcn_jax.input_graph import normalized_graph
from gcn_jax.message_passing import propagate
from gcn_jax.objective import graph_loss
from shorttext_jax.baselines.scorer import training_words
from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.text.corpus import corpus, storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import PADDING, Ragged, Vocabulary, inverse_frequency
from shorttext_jax.training import loop
from shorttext_jax.training.labels import Targets, validator
from shorttext_jax.training.scorer import Earlier, Scorer
from shorttext_jax.training.task import Params, Task
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks

_WINDOW, _MAX_TOKENS = 20, 100


class TextGCN(nn.Module):
    """Computes Â relu(Â W₁) W₂. The features are one-hot, so W₁ has a vector for each node."""

    nodes: int
    classes: int
    config: TextGCNConfig

    def setup(self) -> None:
        shape = self.nodes, self.config.hidden_size
        self.table = self.param("table", nn.initializers.glorot_uniform(), shape)
        self.output = nn.Dense(self.classes, kernel_init=nn.initializers.glorot_uniform())
        self.drop = nn.Dropout(self.config.dropout)

    def __call__(self, graph: jraph.GraphsTuple) -> Float[Array, "nodes classes"]:
        return self.output(self.encode(graph))

    def encode(
        self, graph: jraph.GraphsTuple, *, train: bool = False
    ) -> Float[Array, "nodes hidden"]:
        hidden = nn.relu(propagate(graph, self.table))
        return propagate(graph, self.drop(hidden, deterministic=not train))


def positive_pmi(vocabulary: Vocabulary, texts: list[str]) -> sparse.csr_array:
    """Returns the positive PMI of pairs of words, from the sliding windows that hold both."""
    numbered = (vocabulary.numbers(tokenize(text)[:_MAX_TOKENS]) for text in texts)
    rows = (row[row != PADDING].tolist() for row in numbered)
    windows = Ragged.of(
        set(row[start : start + _WINDOW])
        for row in rows
        for start in range(max(len(row) - _WINDOW, 0) + 1)
    ).counts(len(vocabulary.words))
    both, alone = sparse.coo_array(windows.T @ windows), windows.sum(axis=0)
    pmi = np.log(both.data * windows.shape[0] / (alone[both.row] * alone[both.col]))
    kept = (pmi > 0) & (both.row != both.col)
    return sparse.csr_array((pmi[kept], (both.row[kept], both.col[kept])), both.shape)


@dataclasses.dataclass(frozen=True)
class TextGCNScorer(Scorer):
    """A text is scored as a new node that reads its words' nodes, and changes none of them."""

    words: list[str]
    idf: Float[np.ndarray, " words"]
    degrees: Float[np.ndarray, " words"]
    # `first` and `second` are the messages that words send in the two layers.
    first: Float[np.ndarray, "words hidden"]
    second: Float[np.ndarray, "words hidden"]
    kernel: Float[np.ndarray, "hidden classes"]
    bias: Float[np.ndarray, " classes"]

    @classmethod
    def fit(
        cls,
        config: TextGCNConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        vocabulary, texts = Vocabulary(training_words(data)), corpus(data, with_context=False)
        counts = vocabulary.counts(texts)
        idf = inverse_frequency((counts > 0).sum(axis=0), len(texts), smooth=False)
        tfidf = counts.multiply(idf)
        kinds = [[None, tfidf], [tfidf.T, positive_pmi(vocabulary, texts)]]
        adjacency = sparse.block_array(kinds, format="csr", dtype=np.float32)
        graph = normalized_graph(adjacency, np.zeros((adjacency.shape[0], 0)))
        to_words = sparse.csr_array((graph.edges, (graph.receivers, graph.senders)))[len(texts) :]
        degrees = adjacency.sum(axis=1)[len(texts) :]

        def scorer(params: Params) -> Any:
            table, head = np.asarray(params["table"]), jax.device_get(params["output"])
            sent = table[len(texts) :], np.maximum(to_words @ table, 0)
            return cls(vocabulary.words, idf, degrees, *sent, head["kernel"], head["bias"])

        network = TextGCN(adjacency.shape[0], len(data.classes), config)
        rows, targets = data.rows(Split.TRAIN, Split.UNLABELLED), Targets(data, config.class_weight)
        nodes = np.flatnonzero(data.split[rows] == Split.TRAIN)
        task = Task.of(
            config,
            name="network",
            params=jax.jit(network.init)(jax.random.key(config.seed), graph)["params"],
            constants={"graph": graph, "laplacian": None},
            loss=graph_loss(network, data.multi_label),
            batch_size=len(nodes),
            plan=lambda _: [nodes],
            gather=lambda nodes, _: targets.gather(rows[nodes]),
            validate=validator(data, lambda params, rows: scorer(params).scores(data.query(rows))),
        )
        fitted = scorer(loop.train(task, workspace))
        return dataclasses.replace(fitted, words=hide_rare(fitted.words, storable_words(data)))

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def known_words(self) -> Vocabulary:
        return self._vocabulary

    def scores(self, query: Query) -> ScoreBlocks:
        for rows in blocks(np.arange(len(query.texts))):
            yield self.embeddings(query.take(rows)) @ self.kernel + self.bias

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows hidden"]:
        tfidf = self._vocabulary.counts(query.texts).multiply(self.idf)
        looped = 1 + tfidf.sum(axis=1)[:, None]
        edges = tfidf.multiply(looped**-0.5).multiply((1 + self.degrees) ** -0.5).tocsr()
        return edges @ self.second + np.maximum(edges @ self.first, 0) / looped
