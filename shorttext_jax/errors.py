"""What users are told about their input."""

import warnings


class InputError(ValueError):
    """A file, column or setting that cannot be used. The message says which, and what to do."""


class InputWarning(UserWarning):
    """Something in the input was left out or looks wrong, and the work goes on."""


def warn(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=2)
