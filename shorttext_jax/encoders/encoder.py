"""The interface of a pretrained encoder, and the choice of its implementation."""

from typing import Protocol

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.hub import NeedsTorch
from shorttext_jax.encoders.sentence_encoder import SentenceEncoder
from shorttext_jax.encoders.subwords import Subwords
from shorttext_jax.util.storage import Parts


class Encoder(Protocol):
    """Turns texts into vectors. It never changes once it is built, so threads may share it."""

    @property
    def width(self) -> int: ...

    def embed(self, texts: list[str]) -> Float[np.ndarray, "texts width"]: ...

    def knows(self, word: str) -> bool: ...

    def subwords(self) -> Subwords | None: ...

    def parts(self) -> Parts:
        """Returns everything that `embed` depends on, for saving."""
        ...

    @staticmethod
    def from_parts(parts: Parts) -> "Encoder":
        return (BertEncoder if "config" in parts else SentenceEncoder).from_parts(parts)


def fetch_encoder(source: str, prompt: str = "", *, trainable: bool = False) -> Encoder:
    """Returns a `BertEncoder` if the model is of the BERT family, and else one on PyTorch.

    A `prompt` replaces the one that the model's publisher set.
    """
    prompt = prompt and f"{prompt} "
    try:
        return BertEncoder.fetch(source, prompt).compact()
    except NeedsTorch as error:
        if trainable:
            raise NeedsTorch(
                error.args[0], "Only the BERT family is fine-tuned. Pass --fine_tune_layers=0."
            ) from None
        return SentenceEncoder.fetch(source, prompt, reason=error.args[0])
