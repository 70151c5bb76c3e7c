"""The student's settings."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput, inherited
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset

_MOST_SCORES = 2_000_000_000  # in one epoch


@dataclasses.dataclass(frozen=True)
class StudentConfig(ModelConfig):
    name: ClassVar[str] = "student"
    predicts_on_cpu: ClassVar[bool] = True
    instead_of_continuing: ClassVar[str] = (
        "Start from the model that taught it, and distil the result."
    )

    epochs: int = inherited("epochs", 12)
    learning_rate: float = inherited("learning_rate", 0.01)
    dropout: float = inherited("dropout", 0.3)
    hidden_size: int = setting(
        0, "Width of the hidden layer. 0 is 128, or 512 with an encoder.", least=0
    )
    embedding_size: int = setting(
        0,
        "Width of a text's vector. 0 is 64, or 128 with over 64 classes, or 256 with an encoder.",
        least=0,
    )
    encoder: str = setting(
        "none",
        "A transformer for the student to keep: `teacher` for the teacher's own, or the name or "
        "folder of one of the BERT family. `none` is far faster, and less accurate.",
    )
    context_pieces: int = setting(
        3, "Pieces of each row's context that the teacher labels as further rows.", least=0
    )

    def check(self, data: "Dataset") -> None:
        classes = len(data.classes)
        if (len(data.texts) + classes) * classes > _MOST_SCORES:
            raise InputError(
                "A student scores every class for every text that it learns from, and "
                f"{classes:,} classes with {len(data.texts):,} rows are too many for that. Use the "
                "default model with predict or serve; with --encoder=none it needs no transformer."
            )

    @property
    def uses(self) -> set[SideInput]:
        return {"context"} if self.context_pieces else set()

    def has_encoder_of(self, other: ModelConfig) -> bool:
        return self.encoder == "teacher"

    @property
    def temperature(self) -> float:
        """Softens the teacher's probabilities, so they show which other classes a text is like."""
        return 2.0 if self.encoder == "none" else 3.0

    def widths(self, classes: int) -> tuple[int, int]:
        """Returns the widths of a text's vector and of the hidden layer.

        They are larger with a transformer, beside which the extra width costs little.
        """
        usual = (256, 512) if self.encoder != "none" else (128 if classes > 64 else 64, 128)
        return self.embedding_size or usual[0], self.hidden_size or usual[1]
