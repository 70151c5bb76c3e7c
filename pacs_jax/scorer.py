"""Fitting PACS in stages, and scoring texts with the result."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Self

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float
from scipy import special

from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.embedding import Embedding
from pacs_jax.model import PACS
from pacs_jax.objective import forward
from pacs_jax.training import Stages, outputs
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.encoders.token_vectors import fetch_any
from shorttext_jax.text.corpus import has_training_context, storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.training import loop
from shorttext_jax.training.scorer import Earlier, Scorer
from shorttext_jax.training.task import Params
from shorttext_jax.training.warm_start import with_new_classes
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.errors import warn
from shorttext_jax.util.storage import UNSAVED, group, ungroup

_RANDOM_TEXTS = 64, 8  # how many, and their words


@dataclasses.dataclass(frozen=True)
class PACSScorer(Scorer):
    config: PACSConfig = dataclasses.field(metadata=UNSAVED)
    embedding: Embedding
    context_vocabulary: Vocabulary
    params: Params  # flat, named by path

    @staticmethod
    def fetch(config: PACSConfig) -> object:
        return fetch_any(config.encoder)

    @classmethod
    def fit(
        cls, config: PACSConfig, data: Dataset, workspace: Workspace, earlier: Earlier | None = None
    ) -> Self:
        contexts = Contexts(data, config, earlier.scorer.context_vocabulary if earlier else None)
        if config.has_decoder and not (has_training_context(data) or len(contexts.unlabelled)):
            warn("No training row has a context, so PACS learns from the labels alone.")
        embedding, inputs, table = Embedding.fit(config, data, workspace, earlier)
        network = sized_network(
            config, embedding.vocabulary, contexts.vocabulary, len(data.classes)
        )
        stages = Stages(config, data, network, inputs, contexts)
        params = (_grown(earlier, data) if earlier else stages.initial_params()) | table
        if config.pipeline:
            params |= loop.train(stages.task(params, generate=True, classify=False), workspace)
        task = stages.task(params, generate=not config.pipeline, classify=True)
        params |= loop.train(task, workspace)
        common = storable_words(data) | (earlier.scorer._common_words() if earlier else set())
        words, context_words = (
            Vocabulary(hide_rare(vocabulary.words, common))
            for vocabulary in (embedding.vocabulary, contexts.vocabulary)
        )
        return cls(config, dataclasses.replace(embedding, vocabulary=words), context_words, params)

    def known_words(self) -> Vocabulary:
        return self.embedding.vocabulary

    def reads(self, word: str) -> bool:
        pretrained = self.embedding.pretrained
        return pretrained is not None and pretrained.encoder.knows(word)

    def scores(self, query: Query) -> ScoreBlocks:
        return self._run("logits", query.texts)

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        """e, and d beside it."""
        return np.concatenate(list(self._run("pooled", query.texts)))

    def generated_context(self, text: str, count: int) -> list[str]:
        """The words that the text makes likelier than other texts do: not just "the"."""
        if not self.context_vocabulary.words:
            return []
        (for_text,) = special.log_softmax(next(self._run("context", [text])), axis=1)
        gain = np.exp(for_text / 4) * (for_text - self._usual_context)
        return self.context_vocabulary.shown(np.argsort(-gain))[:count]

    def attention(
        self, texts: list[str]
    ) -> Iterator[tuple[list[str], Float[np.ndarray, "stacks steps steps"]]]:
        """Each text's known words, and the encoder's and the decoder's weights between them."""
        vocabulary = self.known_words()
        read = vocabulary.encode(texts)
        tokens = read.padded(
            np.arange(len(texts)), min(read.lengths.max() + 1, self.config.max_length)
        )
        output = forward(self._network, self.params, {"tokens": tokens})
        weights = np.stack([part.attention for part in (output.text, output.context) if part], 1)
        for text, found in zip(texts, weights, strict=True):
            words = [word for word in tokenize(text) if word in vocabulary.index][: tokens.shape[1]]
            yield words, found[:, : len(words), : len(words)]

    def _common_words(self) -> set[str]:
        """Returns the words that were common in training. Formats 1 to 3 do not say which were."""
        if self.known_words().ignores_accents is None:
            return set()
        return {*self.known_words().words, *self.context_vocabulary.words}

    @functools.cached_property
    def _on_device(self) -> Params:
        return jax.device_put(self.params)

    @functools.cached_property
    def _usual_context(self) -> Float[np.ndarray, " words"]:
        """The log of the mean context of random texts. An empty text's is too far from any."""
        words = self.known_words().words
        # By Zipf's law, the log of a word's rank is near uniform.
        ranks = (len(words) + 1) ** np.random.default_rng(0).random(_RANDOM_TEXTS)
        texts = [" ".join(words[int(rank) - 1] for rank in text) for text in ranks]
        logs = special.log_softmax(next(self._run("context", texts)), axis=1)
        return special.logsumexp(logs, axis=0) - np.log(len(texts))

    @property
    def _network(self) -> PACS:
        classes = len(self.params["head/output/bias"])
        return sized_network(self.config, self.known_words(), self.context_vocabulary, classes)

    def _run(self, output: str, texts: list[str]) -> ScoreBlocks:
        network = self._network
        for rows in blocks(np.arange(len(texts))):
            inputs = self.embedding.read([texts[row] for row in rows], self.config.max_length)
            yield from outputs(
                network, output, self._on_device, inputs, rows - rows[0], self.config
            )


def _grown(earlier: Earlier, data: Dataset) -> Params:
    params = earlier.scorer.params
    output = with_new_classes(ungroup("head/output", params), earlier.columns, len(data.classes))
    return params | group("head/output", output)


def sized_network(
    config: PACSConfig, words: Vocabulary, generated: Vocabulary, classes: int
) -> PACS:
    return PACS(
        vocabulary_size=len(words.words),
        classes=classes,
        context_words=len(generated.words),
        embedding_size=config.embedding_size,
        hidden_size=config.hidden_size,
        dense_size=config.dense_size,
        dropout=config.dropout,
        activation=getattr(nn, config.activation),
        decoder=config.has_decoder,
        short_text=config.ablation != "no_short_text",
    )
