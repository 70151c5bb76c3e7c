"""The student's settings."""

import dataclasses
from typing import ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput, inherited
from shorttext_jax.util.settings import setting


@dataclasses.dataclass(frozen=True)
class StudentConfig(ModelConfig):
    name: ClassVar[str] = "student"
    instead_of_continuing: ClassVar[str] = (
        "Start from the model that taught it, and distil the result."
    )

    epochs: int = inherited("epochs", 12)
    learning_rate: float = inherited("learning_rate", 0.01)
    dropout: float = inherited("dropout", 0.3)
    embedding_size: int = inherited("embedding_size", 64)
    context_pieces: int = setting(
        3, "Pieces of each row's context that the teacher labels as further rows.", least=0
    )

    @property
    def uses(self) -> set[SideInput]:
        return {"context"} if self.context_pieces else set()
