"""fastText's classifier (Joulin et al., 2016): linear, on the mean of word and pair vectors."""

import collections
import functools
import itertools

import flax.linen as nn
from jaxtyping import Array, Int

from gcn_jax.baselines.config import FastTextConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer, training_words
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.layers.attention import masked_mean
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.layers.embedding import Embedding
from shorttext_jax.text.corpus import storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import PADDING, Ragged, Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts

_MAX_PAIRS = 200_000


class FastText(nn.Module):
    config: FastTextConfig
    ngrams: int
    classes: int

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows steps"], keys: RowKeys | None) -> Output:
        mean = masked_mean(
            *Embedding(self.ngrams, self.config.embedding_size, name="ngrams")(tokens)
        )
        return Head(self.classes, self.config.dropout, name="head")(mean, keys)


class FastTextScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: FastTextConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        texts = data.query(data.rows(Split.TRAIN)).texts
        counts = collections.Counter(pair for text in texts for pair in _pairs(tokenize(text)))
        pairs = [pair for pair, count in counts.most_common(_MAX_PAIRS) if count > 1]
        words = storable_words(data)
        common = {pair for pair in pairs if words.issuperset(pair.split())}
        return {"words": training_words(data), "pairs": hide_rare(pairs, common)}, {}

    @functools.cached_property
    def _ngrams(self) -> Vocabulary:
        return Vocabulary(self.features["words"] + self.features["pairs"])

    def network(self) -> FastText:
        return FastText(self.config, len(self._ngrams.words), self.class_count)

    def read(self, texts: list[str]) -> Inputs:
        rows = (self._ngrams.numbers(words + _pairs(words)) for words in map(tokenize, texts))
        return Inputs(Ragged.of(row[row != PADDING].tolist() for row in rows))


def _pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, itertools.pairwise(words)))
