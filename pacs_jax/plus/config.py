"""PACS+'s settings."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from pacs_jax.config import PACSConfig
from shorttext_jax.config import PlusConfig, SideInput, inherited, setting
from shorttext_jax.errors import InputError

if TYPE_CHECKING:
    from shorttext_jax.estimator import Estimator
    from shorttext_jax.scorer import Scorer


@dataclasses.dataclass(frozen=True)
class PACSPlusConfig(PlusConfig):
    name: ClassVar[str] = "pacs_plus"

    epochs: int = inherited("epochs", 12)
    patience: int = inherited("patience", 2)
    learning_rate: float = inherited("learning_rate", 3e-3)
    dropout: float = inherited("dropout", 0.3)
    hidden_size: int = inherited("hidden_size", 256)
    embedding_size: int = inherited("embedding_size", 200)
    batch_size: int = inherited("batch_size", 128, PACSConfig)
    max_length: int = inherited("max_length", 100, PACSConfig)
    context_weight: float = inherited("context_weight", 0.2, PACSConfig)
    context_rows: float = setting(
        0.5, "What a row's context weighs as one more row of its class.", least=0
    )
    fine_tune_layers: int = setting(
        0,
        "Train this many of the encoder's top layers. As many as it has trains all of it.",
        least=0,
    )
    fine_tune_epochs: int = setting(3, "Passes over the rows in fine-tuning.", least=1)
    fine_tune_rate: float = setting(1e-4, "Adam's largest step size in the encoder.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fine_tune_layers and self.encoder == "none":
            raise InputError("--fine_tune_layers needs an encoder, and --encoder is none.")

    @property
    def uses(self) -> set[SideInput]:
        return {"context"}

    def scorer_class(self) -> type["Scorer"]:
        from pacs_jax.plus.scorer import PACSPlusScorer

        return PACSPlusScorer

    def estimator_class(self) -> type["Estimator"]:
        from pacs_jax.estimator import PACSPlusClassifier

        return PACSPlusClassifier
