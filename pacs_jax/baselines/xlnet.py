"""XLNet-ST and XLNet-STAC. They work as the BERT baselines do, but run in PyTorch."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from pacs_jax.baselines.config import XLNetSTConfig
from pacs_jax.baselines.torch_training import Trainer, get_weights, set_weights
from shorttext_jax.baselines.scorer import training_words
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.encoders.hub import reading_encoder
from shorttext_jax.encoders.pretrained import read_settings
from shorttext_jax.encoders.subwords import build_tokenizer, subword_tokens
from shorttext_jax.encoders.torch_encoder import TorchEncoder
from shorttext_jax.text.corpus import storable_words
from shorttext_jax.text.rare_words import hide_rare
from shorttext_jax.text.vocabulary import Ragged, Vocabulary
from shorttext_jax.training.scorer import Earlier, Scorer
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.storage import Parts, group, ungroup


@dataclasses.dataclass(frozen=True)
class XLNetScorer(Scorer):
    config: XLNetSTConfig
    vocabulary: Vocabulary
    encoder: TorchEncoder
    classes: int

    @staticmethod
    def fetch(config: XLNetSTConfig) -> TorchEncoder:
        with reading_encoder(source := config.encoder):
            if read_settings(source).get("model_type") != "xlnet":
                raise InputError("it is not an XLNet")
        return TorchEncoder.fetch(source)

    @classmethod
    def fit(
        cls,
        config: XLNetSTConfig,
        data: Dataset,
        workspace: Workspace,
        earlier: Earlier | None = None,
    ) -> Self:
        words = Vocabulary(hide_rare(training_words(data), storable_words(data)))
        scorer = cls(config, words, cls.fetch(config), len(data.classes))
        Trainer(scorer, data).train(workspace)
        return scorer

    @classmethod
    def from_parts(cls, parts: Parts, config: XLNetSTConfig) -> Self:
        encoder = TorchEncoder.from_parts(ungroup("encoder", parts))
        scorer = cls(config, Vocabulary(parts["words"]), encoder, len(parts["classes"]))
        set_weights(scorer.model["head"], ungroup("head", parts))
        return scorer

    def parts(self) -> Parts:
        weights = group("encoder", self.encoder.parts()) | group(
            "head", get_weights(self.model["head"])
        )
        return weights | {"words": self.vocabulary.words}

    def known_words(self) -> Vocabulary:
        return self.vocabulary

    @functools.cached_property
    def model(self) -> Any:
        import torch
        from torch import nn

        config = self.config
        torch.manual_seed(config.seed)
        head = nn.Sequential(
            *(nn.Dropout(config.dropout), nn.Linear(self.encoder.width, config.dense_size)),
            *(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(config.dense_size, self.classes)),
        )
        return nn.ModuleDict({"encoder": self.encoder.network, "head": head}).eval()

    def reads(self, word: str) -> bool:
        return self.encoder.knows(word)

    def tokenize(self, texts: list[str], contexts: list[str] | None = None) -> Ragged:
        tokenizer = build_tokenizer(self.encoder.tokenizer_json, self.config.max_length)
        return subword_tokens(tokenizer, texts, contexts)

    def summary(self, tokens: Ragged, rows: np.ndarray) -> Any:
        """Returns the state at each text's last token, which is XLNet's <cls>."""
        import torch

        lengths = tokens.lengths[rows]
        padded = torch.tensor(tokens.padded(rows, lengths.max()), dtype=torch.long)
        states = self.model["encoder"](padded.clamp(min=0), attention_mask=(padded >= 0).float())
        return states.last_hidden_state[np.arange(len(rows)), lengths - 1]

    def scores(self, query: Query) -> ScoreBlocks:
        return self._run(query.texts, self.model["head"])

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return np.concatenate(list(self._run(query.texts, lambda summary: summary)))

    def _run(self, texts: list[str], head: Any) -> ScoreBlocks:
        import torch

        tokens = self.tokenize(texts)
        for rows in blocks(np.arange(len(texts)), self.config.batch_size):
            with torch.no_grad():
                found = head(self.summary(tokens, rows))
            yield found.numpy()
