"""STCKA (Chen et al., 2019): a Bi-LSTM's reading of a text, beside attention over its concepts."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pacs_jax.baselines.concepts import PER_WORD, derive_concepts, read_concepts
from pacs_jax.baselines.config import STCKAConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.layers.attention import SelfAttention
from shorttext_jax.layers.dropout import RowKeys, dropout
from shorttext_jax.layers.embedding import Embedding
from shorttext_jax.layers.lstm import BiLSTM
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.vocabulary import PADDING, Ragged, Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Batch, Params
from shorttext_jax.training.word_stages import word2vec_stage
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import warn
from shorttext_jax.util.storage import Parts

_PER_TEXT = 24
_TOWARDS_TEXT = 0.5  # γ; the rest of a concept's weight is its importance among the concepts


class STCKA(nn.Module):
    config: STCKAConfig
    words: int
    concepts: int
    classes: int

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "rows steps"],
        concepts: Int[Array, "rows concepts"],
        keys: RowKeys | None,
    ) -> Output:
        config = self.config
        vectors, mask = Embedding(self.words, config.embedding_size, name="words")(tokens)
        vectors = dropout(vectors, config.dropout, keys, site=0)
        steps, _ = BiLSTM(config.hidden_size, name="lstm")(vectors, mask)
        steps, _ = SelfAttention(name="attention")(steps, mask)
        text = jnp.max(steps, axis=1, where=mask[..., None], initial=-1.0)  # q

        known, present = Embedding(self.concepts, config.embedding_size, name="concepts")(concepts)
        beside = nn.Dense(config.dense_size, use_bias=False, name="text_query")(text)[:, None]
        towards_text = self._weights("towards_text", known, present, beside)  # C-ST
        towards_set = self._weights("towards_set", known, present)  # C-CS
        mixed = _TOWARDS_TEXT * towards_text + (1 - _TOWARDS_TEXT) * towards_set
        knowledge = jnp.einsum("rc,rcw->rw", _softmax(mixed, present), known)  # p
        head = Head(self.classes, config.dropout / 2, (config.dense_size,), name="head")
        return head(jnp.hstack([text, knowledge]), keys)

    def _weights(
        self,
        name: str,
        concepts: Float[Array, "rows concepts width"],
        present: Bool[Array, "rows concepts"],
        query: Float[Array, "rows 1 dense"] | float = 0,
    ) -> Float[Array, "rows concepts"]:
        hidden = jnp.tanh(nn.Dense(self.config.dense_size, name=name)(concepts) + query)
        return _softmax(nn.Dense(1, use_bias=False, name=f"{name}_score")(hidden)[..., 0], present)


def _softmax(
    scores: Float[Array, "rows concepts"], present: Bool[Array, "rows concepts"]
) -> Float[Array, "rows concepts"]:
    return nn.softmax(jnp.where(present, scores, jnp.finfo(scores.dtype).min)) * present


class STCKAScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: STCKAConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        fitted = word2vec_stage(config, corpus(data, with_context=True), workspace)
        learnt = Vocabulary(fitted["words"])
        features = workspace.stage("concepts", lambda: _knowledge(config, data, learnt))
        # A word or concept that Word2Vec has not seen starts as a zero vector.
        vectors = np.pad(fitted["vectors"], ((0, 1), (0, 0)))
        tables = {f"{kind}/table": learnt.numbers(features[kind]) for kind in ("words", "concepts")}
        return features, {name: vectors[numbers] for name, numbers in tables.items()}

    def network(self) -> STCKA:
        sizes = len(self.features["words"]), len(self.features["concepts"])
        return STCKA(self.config, *sizes, self.class_count)

    def read(self, texts: list[str]) -> Inputs:
        return Inputs(self.vocabulary.encode(texts), self._with_concepts)

    def _with_concepts(self, tokens: Int[np.ndarray, "rows steps"]) -> Batch:
        """Adds each text's concepts to the batch, with every word's best before any second best."""
        table = self.features["concepts_of_words"]
        ranked = (table[row[row != PADDING]].T.ravel().tolist() for row in tokens)
        sets = Ragged.of(dict.fromkeys(c for c in row if c != PADDING) for row in ranked)
        return {"tokens": tokens, "concepts": sets.padded(np.arange(len(tokens)), _PER_TEXT)}


def _knowledge(config: STCKAConfig, data: Dataset, learnt: Vocabulary) -> Parts:
    found = read_concepts(config.concepts) if config.concepts else derive_concepts(data, learnt)
    if not found:
        warn("There are no concepts, so STCKA reads the words alone. Give contexts or --concepts.")
    words = list(dict.fromkeys([*learnt.words, *found]))
    concepts = Vocabulary(sorted({name for names in found.values() for name in names}) or [""])
    table = Ragged.of(concepts.numbers(found.get(word, [])) for word in words)
    return {
        "words": words,
        "concepts": concepts.words,
        "concepts_of_words": table.padded(np.arange(len(words)), PER_WORD),
    }
