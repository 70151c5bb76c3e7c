"""A frozen encoder's last layer, as a vector for each token of each text."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.hub import NeedsTorch
from shorttext_jax.encoders.torch_encoder import TorchEncoder
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.text.word_vectors import SPREAD
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts, group, ungroup

_TEXTS_PER_STAGE = 4096
_SAMPLE_TEXTS = 512
_FARTHEST = 10.0


def fetch_any(source: str) -> BertEncoder | TorchEncoder:
    try:
        return BertEncoder.fetch(source).compact()
    except NeedsTorch:
        return TorchEncoder.fetch(source)


@dataclasses.dataclass(frozen=True)
class TokenVectors:
    """Gives each token the encoder's last state, standardised.

    Without that, a few of GPT-2's dimensions would be a hundred times the others.
    """

    encoder: BertEncoder | TorchEncoder
    mean: Float[np.ndarray, " width"]
    scale: Float[np.ndarray, " width"]

    @classmethod
    def fit(cls, source: str, texts: list[str]) -> Self:
        encoder = fetch_any(source)
        filled = [text for text in texts if text]
        sample = filled[:: len(filled) // _SAMPLE_TEXTS + 1]
        states = np.concatenate([found for _, found in encoder.states(sample)])
        return cls(encoder, states.mean(axis=0), SPREAD / np.maximum(states.std(axis=0), 1e-3))

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        encoder = ungroup("encoder", parts)
        kind = TorchEncoder if "torch_config" in encoder else BertEncoder
        return cls(kind.from_parts(encoder), parts["mean"], parts["scale"])

    def parts(self) -> Parts:
        return group("encoder", self.encoder.parts()) | {"mean": self.mean, "scale": self.scale}

    def read(self, texts: list[str], max_length: int) -> Inputs:
        return self._joined([self._compute(texts, max_length)], np.arange(len(texts)), len(texts))

    def read_in_stages(
        self, texts: list[str], rows: np.ndarray, max_length: int, workspace: Workspace
    ) -> Inputs:
        """Reads the texts of the sorted `rows` in resumable stages. The others get no tokens."""
        stages = workspace.stages(
            "token_vectors",
            rows,
            _TEXTS_PER_STAGE,
            lambda chunk: self._compute([texts[row] for row in chunk], max_length),
            [*self.parts().values(), texts, max_length] if workspace.shared else (),
        )
        return self._joined(stages, rows, len(texts))

    def _compute(self, texts: list[str], max_length: int) -> Parts:
        found = [np.zeros(0)] * len(texts)
        for row, states in self.encoder.states(texts):
            standardized = (states[:max_length] - self.mean) * self.scale
            found[row] = standardized.clip(-_FARTHEST, _FARTHEST).astype(np.float16)
        return {"lengths": np.array(list(map(len, found))), "vectors": np.concatenate(found)}

    def _joined(self, pieces: list[Parts], rows: np.ndarray, texts: int) -> Inputs:
        lengths = np.zeros(texts + 1, np.int64)
        lengths[rows + 1] = np.concatenate([piece["lengths"] for piece in pieces])
        padding = np.zeros((1, len(self.mean)), np.float16)
        vectors = np.concatenate([*(piece["vectors"] for piece in pieces), padding])
        return Inputs(
            Ragged(np.arange(len(vectors) - 1), lengths.cumsum()),
            lambda tokens: {"tokens": tokens, "vectors": vectors[tokens].astype(np.float32)},
        )
