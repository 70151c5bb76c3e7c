"""Defines a review's columns, and the key in which each row records what `review` wrote."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

from shorttext_jax.data.columns import Column, folded, shown
from shorttext_jax.data.formats import feature_columns, wanted_columns
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError

LIKELY_WRONG, INFORMATIVE, AUDIT = REASONS = "likely wrong", "informative", "audit"
ADDED_COLUMNS = "reason", "suggested_label", "probability", "checked", "review_key"
# The columns of names: the label's, the same where the data has a `name`, and the suggestion's.
NAME_COLUMNS = "name", "label_name", "suggested_name"

_REASON_OF_INITIAL = {reason[0]: reason for reason in REASONS}
_KEY = re.compile(rf"r(\d+)([{''.join(_REASON_OF_INITIAL)}])(s?)" + r"-([0-9a-f]{6})" * 3)
# A spreadsheet saves a tick box as TRUE or FALSE, in its user's language.
_MARKS = "x 1 yes y true t ok checked done ja oui si sí sim wahr vrai verdadero vero ✓ ✔ ☑ ☒ ✅ √"
_NO_MARKS = "0 no n false f - nein nee non não falsch faux falso ☐"
_IS_MARK = dict.fromkeys(_MARKS.split(), True) | dict.fromkeys(["", *_NO_MARKS.split()], False)


@dataclasses.dataclass(frozen=True)
class ReviewKey:
    """Represents a cell of `review_key`, such as `r2ls-1c0f3e-77ab02-77ab02`.

    It stays with its row however a sheet is sorted, split or saved, and a spreadsheet takes it for
    plain text. It holds digests, so that replacing a label throughout a sheet leaves it alone.
    """

    written_after: int  # the last round of corrections that the run had taken
    reason: str
    suggestion_shown: bool
    text_digest: str
    shown_digest: str  # of the labels that the review showed
    data_digest: str  # of the labels that the data had, before any correction

    def __str__(self) -> str:
        start = f"r{self.written_after}{self.reason[0]}{'s' if self.suggestion_shown else ''}"
        return f"{start}-{self.text_digest}-{self.shown_digest}-{self.data_digest}"

    @classmethod
    def parse(cls, cell: str) -> Self | None:
        """Returns None for a cell that holds no key."""
        if not (match := _KEY.fullmatch(cell.strip().lower())):
            return None
        written_after, initial, suggested, *digests = match.groups()
        return cls(int(written_after), _REASON_OF_INITIAL[initial], bool(suggested), *digests)

    def showed(self, labels: Sequence[str] | None) -> bool:
        """Tells whether the review wrote these labels. It writes an empty list as an empty cell."""
        readings = (None, ()) if labels is None else (labels,)
        return self.shown_digest in map(labels_digest, readings)


def labels_digest(labels: Sequence[str] | None) -> str:
    """Returns a short hash that ignores the order, case and spacing of the labels."""
    return digest(None if labels is None else sorted(set(map(label_key, labels))))[:6]


def text_digest(text: str) -> str:
    """Returns a short hash that ignores the case and spacing of the text."""
    return digest(text_keys([text]))[:6]


def is_mark(cell: str, place: str) -> bool:
    """Reads a cell of `checked`. `place` is its file and line, for the error."""
    # A tick may be followed by the sign that asks for its emoji, and 1 may be saved as 1.0.
    mark = re.sub(r"\ufe0f|(?<=\d)[.,]0+$", "", cell).casefold()
    if mark not in _IS_MARK:
        raise InputError(
            f"{place} has {shown(cell)} in `checked`. Write x to confirm the row's label, or leave"
            " the cell empty."
        )
    return _IS_MARK[mark]


def review_name(name: str) -> str:
    """Returns the name that a column of the data has in a review."""
    return f"input_{name}" if folded(name) in map(folded, ADDED_COLUMNS) else name


def review_columns(options: DataOptions) -> list[Column]:
    """Returns the columns that identify a row and hold its label.

    They have the usual names even if the data has a publisher's `--format`.
    """
    plain = dataclasses.replace(options, format="", feature_columns="")
    columns = wanted_columns(plain, ("text", "label", "id")) + [
        dataclasses.replace(column, required=False) for column in feature_columns(options)
    ]
    advice = "Keep the header that review wrote."
    return [
        dataclasses.replace(column, name=review_name(column.name), advice=advice)
        for column in columns
    ]
