"""The errors and warnings that tell users about their input."""

import contextlib
import contextvars
import warnings
from collections.abc import Callable, Iterator

REWORDING = contextvars.ContextVar[Callable[[str], str]]("rewording", default=str)
_COLLECTED = contextvars.ContextVar[list[str] | None]("collected", default=None)


class InputError(ValueError):
    """A file, column or setting cannot be used. The message says which, and what to do."""


class EncoderError(InputError):
    """A pretrained model cannot be fetched or run. The arguments are the problem, then advice."""

    def __str__(self) -> str:
        return " ".join(self.args)


class InputWarning(UserWarning):
    """Something in the input was left out or looks wrong, and the work goes on."""


def no_words() -> InputError:
    return InputError("The training texts hold no words. Check --text_column.")


def warn(*messages: str) -> None:
    """Issues each message as an `InputWarning`, unless `collected_warnings` is gathering them."""
    for message in map(REWORDING.get(), messages):
        if (collected := _COLLECTED.get()) is None:
            warnings.warn(message, InputWarning, stacklevel=2)
        else:
            collected.append(message)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yields a list that receives the messages that this thread passes to `warn` in the block.

    Unlike `warnings.catch_warnings`, it neither sees nor hides another thread's warnings.
    """
    messages: list[str] = []
    before = _COLLECTED.set(messages)
    try:
        yield messages
    finally:
        _COLLECTED.reset(before)


def require_share(**flags: float | None) -> None:
    for name, value in flags.items():
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"--{name} must be between 0 and 1, such as 0.95, not {value}.")
