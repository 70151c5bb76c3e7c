"""The settings that the `_plus` models share."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput, inherited
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset


@dataclasses.dataclass(frozen=True)
class PlusConfig(ModelConfig):
    learns_from_held_out: ClassVar[bool] = True
    structure: ClassVar[tuple[str, ...]] = ("encoder", "encoder_prompt")

    embedding_size: int = inherited("embedding_size", 200)
    encoder: str = setting(
        "auto",
        "A pretrained encoder's Hugging Face name or folder. `auto` takes an English or a "
        "multilingual one by the texts, and a larger one to fine-tune on few rows. "
        "`none` downloads nothing.",
    )
    encoder_prompt: str = setting(
        "", "Goes before each text, with a space, in place of the encoder's own: `query:` for E5."
    )
    encoder_bits: int = setting(
        0,
        "Of a frozen encoder's products on a CPU. 8 is faster, where it keeps the vectors' "
        "directions. 0 is 8 from 25,000 labelled rows on.",
        choices=(0, 8, 32),
    )
    without_experts: str = setting(
        "", "Experts to leave out, or single signals of theirs, as in `ngrams,kernel/cosine`."
    )
    svm_cost: float = setting(0.3, "C of the n-gram SVM: larger fits the rows closer.", above=0)
    label_sharing: bool = setting(
        True, "Learn from the classes' names, descriptions and siblings in the taxonomy."
    )
    context_rows: float = setting(
        0.5, "What a row's context weighs as one more row of its class.", least=0
    )
    context_weight: float = setting(0.2, "Weight of a network's loss on the context.", least=0)
    batch_size: int = setting(128, "Rows in one update of a network, over all devices.", least=1)
    max_length: int = setting(100, "Tokens that a network reads of a text.", least=1)
    fine_tune_layers: int = setting(
        0,
        "Train this many of the encoder's top layers. As many as it has trains all of it.",
        least=0,
    )
    fine_tune_epochs: int = setting(3, "Passes over the rows in fine-tuning.", least=1)
    fine_tune_rate: float = setting(1e-4, "Adam's largest step size in the encoder.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "encoder_prompt", self.encoder_prompt.strip())
        names = ",".join(name.strip() for name in self.without_experts.split(","))
        object.__setattr__(self, "without_experts", names)
        if self.fine_tune_layers and self.encoder == "none":
            raise InputError("--fine_tune_layers needs an encoder, and --encoder is none.")

    @property
    def left_out(self) -> list[str]:
        """The experts and signals that `--without_experts` names."""
        return [name for name in self.without_experts.split(",") if name]

    def check(self, data: "Dataset") -> None:
        """Takes any number of classes, since a long list is searched."""

    def require_class_names(self) -> None:
        if not self.label_sharing:
            raise InputError("--classes needs --label_sharing, which reads the classes' names.")

    @property
    def uses(self) -> set[SideInput]:
        return {"context", "columns", "taxonomy"} if self.label_sharing else {"context", "columns"}

    @property
    def network_size(self) -> int:
        return self.hidden_size
