"""Messages name flags. For a caller in Python, they are reworded to name arguments."""

import contextlib
import functools
import re
from collections.abc import Iterator

from shorttext_jax.util.errors import REWORDING, InputError

# Where the argument is not the flag's name.
_PHRASES = {
    "Choose another column with --text_column": "Check X",
    "Add an id column, or name it with --id_column": "Pass ids, or give X a column 'id'",
    "ignore the ids with --id_column=": "leave out the ids",
    "ignore the split column with --split_column=": "leave out split",
    "ignore the column with --split_column=": "leave out split",
    "a larger --validation_share": "more of them as validation rows in split",
    "Pass --label_separator=": "Give y as lists, cut at ",
    "Name their column with --taxonomy_column": "Pass them as taxonomy",
    "--text_column": "X",
    "--label_column": "y",
    "--overwrite": "overwrite=True",
    "--multi_label": "multi_label=True",
    "--exact_labels": "exact_labels=True",
    "--nodecoder": "decoder=False",
    "--bfloat16": "a smaller model",
    "repeat the training command": "fit it again",
    "the same command": "the same call",
}
_QUOTED = r"""(?<![\w=])('[^']*'|"[^"]*")(?!\w)"""
_FLAG = r"(?<![\w/-])--([a-z]\w*)(?:=([\w,\[\]]*\w\]?))?"
_MENTION = re.compile("|".join([_QUOTED, *map(re.escape, _PHRASES), _FLAG]))


def reworded(message: str, of_estimator: bool = True) -> str:
    """What is in quotes is the user's own text, and stays."""

    def argument(found: re.Match[str]) -> str:
        quoted, name, value = found.groups()
        if not (name or quoted or of_estimator):  # which alone has X and y
            return found[0].replace("--", "")
        if not name:
            return quoted or _PHRASES[found[0]]
        return name if not value else f"{name}={value if value.isdigit() else repr(value)}"

    return _MENTION.sub(argument, message)


@contextlib.contextmanager
def naming_arguments(*, of_estimator: bool = True) -> Iterator[None]:
    """Rewords the errors and warnings of a block or, as a decorator, of a function."""
    reword = functools.partial(reworded, of_estimator=of_estimator)
    before = REWORDING.set(reword)
    try:
        yield
    except InputError as error:
        error.args = tuple(map(reword, error.args))
        raise
    finally:
        REWORDING.reset(before)
