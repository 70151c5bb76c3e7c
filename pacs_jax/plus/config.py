"""PACS+'s settings."""

import dataclasses
from typing import ClassVar

from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.training.config import inherited


@dataclasses.dataclass(frozen=True)
class PACSPlusConfig(PlusConfig):
    name: ClassVar[str] = "pacs_plus"

    epochs: int = inherited("epochs", 12)
    patience: int = inherited("patience", 2)
    learning_rate: float = inherited("learning_rate", 3e-3)
    dropout: float = inherited("dropout", 0.3)
    hidden_size: int = inherited("hidden_size", 256)
