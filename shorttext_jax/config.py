"""A model's settings. Flags and estimator arguments are generated from these fields."""

import dataclasses
import math
import numbers
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shorttext_jax.errors import InputError

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset
    from shorttext_jax.estimator import Estimator
    from shorttext_jax.scorer import Scorer

SideInput = Literal["context", "graph", "taxonomy"]

_ACCEPTED: dict[type, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    bool: (bool, "true or false"),
    str: (str, "text"),
}


def setting(
    default: Any,
    help: str,
    *,
    choices: tuple[str | float, ...] = (),
    least: float | None = None,
    most: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> Any:
    """A config field, with its help text and the values that it accepts."""
    bounds = {"least": least, "most": most, "above": above, "below": below}
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, **bounds})


def inherited(name: str, default: Any, source: "type[ModelConfig] | None" = None) -> Any:
    """A field of `ModelConfig`, or of `source`, with a model's own default."""
    metadata = (source or ModelConfig).__dataclass_fields__[name].metadata
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """What every model has. A subclass adds its own fields and says where its code is."""

    name: ClassVar[str]
    instead_of_continuing: ClassVar[str] = ""  # what to do, if --init_from may not name this model
    takes_noise: ClassVar[bool] = False  # whether its scorer has `with_noise`
    ignores: ClassVar[tuple[str, ...]] = ()  # inherited settings that have no effect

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

    def check(self, data: "Dataset") -> None:
        """Refuses data that these settings cannot train on, before a folder is touched."""

    def check_encoder(self) -> None:
        """Refuses an encoder that this model cannot run. It is not asked of `none`."""

    def file_contents(self) -> object:
        """What the tables that these settings name hold, as plain values."""
        return None

    def scorer_class(self) -> type["Scorer"]:
        """Imports the model, and with it JAX."""
        raise NotImplementedError

    def estimator_class(self) -> type["Estimator"]:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class PlusConfig(ModelConfig):
    """What the `_plus` models share: an n-gram SVM and a frozen encoder."""

    encoder: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2",
        "A pretrained encoder's Hugging Face name or folder. `none` downloads nothing.",
    )
    svm_cost: float = setting(0.3, "C of the n-gram SVM: larger fits the rows closer.", above=0)

    def check_encoder(self) -> None:
        from shorttext_jax.text.pretrained import read_pretrained

        read_pretrained(self.encoder)


def check_settings(settings: Any) -> None:
    """For the `__post_init__` of a frozen dataclass of `setting`s."""
    for field in dataclasses.fields(settings):
        object.__setattr__(settings, field.name, _checked(field, getattr(settings, field.name)))


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """`value` as a plain Python value, such as JSON can hold, if the field accepts it."""
    kind: type = type(field.default)
    rules = field.metadata
    if value is None and kind is str:
        value = "none"  # scikit-learn's spelling, as in class_weight=None

    def require(holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"--{field.name} must be {wanted}, not {value!r}.")

    accepted, described = _ACCEPTED[kind]
    require(isinstance(value, accepted), described)
    require(kind is not float or math.isfinite(value), "finite")
    choices = rules["choices"]
    require(not choices or value in choices, " or ".join(map(str, choices)))
    require(rules["least"] is None or value >= rules["least"], f"at least {rules['least']}")
    require(rules["most"] is None or value <= rules["most"], f"at most {rules['most']}")
    require(rules["above"] is None or value > rules["above"], f"above {rules['above']}")
    require(rules["below"] is None or value < rules["below"], f"below {rules['below']}")
    return kind(value)
