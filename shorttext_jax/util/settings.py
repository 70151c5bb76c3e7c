"""Dataclass fields that are also flags, with their help and the values that they accept."""

import dataclasses
import math
import numbers
from typing import Any

from shorttext_jax.util.errors import InputError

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
    """Returns a config field that carries its help text and the values that it accepts."""
    bounds = {"least": least, "most": most, "above": above, "below": below}
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, **bounds})


def check_settings(settings: Any) -> None:
    """Checks and converts each `setting` of a frozen dataclass. Call it from `__post_init__`."""
    for field in dataclasses.fields(settings):
        object.__setattr__(settings, field.name, _checked(field, getattr(settings, field.name)))


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """Returns `value` as the field's plain Python type, or raises `InputError`."""
    kind: type = type(field.default)
    rules = field.metadata
    if value is None and kind is str:
        value = field.default and "none"  # scikit-learn's spelling, as in class_weight=None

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
