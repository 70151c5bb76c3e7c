"""A model's settings. Flags and estimator arguments are generated from these fields."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import check_settings, setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset

SideInput = Literal["context", "columns", "graph", "taxonomy"]

_MOST_DENSE_CLASSES = 50_000


def inherited(name: str, default: Any, source: "type[ModelConfig] | None" = None) -> Any:
    """A field of `ModelConfig`, or of `source`, with a model's own default."""
    metadata = (source or ModelConfig).__dataclass_fields__[name].metadata
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """What every model has. A subclass adds its own fields."""

    name: ClassVar[str]
    instead_of_continuing: ClassVar[str] = ""  # what to do, if --init_from may not name this model
    predicts_on_cpu: ClassVar[bool] = False  # even where there is a GPU
    takes_noise: ClassVar[bool] = False  # whether its scorer has a `noise` field
    ignores: ClassVar[tuple[str, ...]] = ()  # inherited settings that have no effect
    learns_from_held_out: ClassVar[bool] = False  # once it has scored those rows
    encoder_family: ClassVar[str] = ""  # what --encoder must be, if the model cannot do without
    # The settings that give the weights their shapes and meaning, and that --init_from must keep.
    structure: ClassVar[tuple[str, ...]] = ("encoder", "embedding_size", "hidden_size")

    seed: int = setting(0, "Seed of the weights, dropout and batch order.", least=0, below=2**31)
    epochs: int = setting(30, "Most passes over the training rows.", least=1)
    patience: int = setting(
        3, "Stop after this many epochs with no better validation score or loss.", least=1
    )
    learning_rate: float = setting(1e-3, "Adam's step size.", above=0)
    dropout: float = setting(0.5, "Share of activations dropped in training.", least=0, below=1)
    hidden_size: int = setting(128, "Width of the hidden layers.", least=1)
    embedding_size: int = setting(128, "Width of the word vectors.", least=1)
    class_weight: str = setting(
        "none", "`balanced` gives every class the same total weight.", choices=("none", "balanced")
    )
    encoder: str = setting("none", "This model has no pretrained encoder.", choices=("none",))

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def uses(self) -> set[SideInput]:
        """What the model learns from, beside texts and labels."""
        raise NotImplementedError

    def has_encoder_of(self, other: "ModelConfig") -> bool:
        names = "encoder", "encoder_prompt"
        return all(getattr(self, name, "") == getattr(other, name, "") for name in names)

    def require_class_names(self) -> None:
        """Refuses `--classes`, unless the model learns from what is said of a class."""
        raise InputError(f"--classes is for the _plus models; {self.name} learns from rows alone.")

    def check(self, data: "Dataset") -> None:
        """Refuses data that these settings cannot train on, before a folder is touched."""
        if len(data.classes) > _MOST_DENSE_CLASSES:
            raise InputError(
                f"{self.name} scores every class for every row, and takes at most "
                f"{_MOST_DENSE_CLASSES:,} classes. There are {len(data.classes):,}. Leave out "
                "--model, since the default one searches for a shortlist."
            )

    def file_contents(self) -> object:
        """What the tables that these settings name hold, as plain values."""
        return None
