"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """A file, column or setting that cannot be used. The message says which, and what to do."""
