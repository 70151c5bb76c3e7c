"""Defines what a person said about one row, and the file in which a run keeps such answers."""

import dataclasses
import enum
import json
from collections.abc import Sequence
from pathlib import Path

from shorttext_jax.data import sources
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import write_text

KEPT_FILE = "kept_corrections.jsonl"

RowLabels = tuple[str, ...] | None
"""A row's labels are kept in sorted order. None stands for a row that is unlabelled."""


class Action(enum.StrEnum):
    CHANGED = "changed"
    CONFIRMED = "confirmed"  # the label was left, and the row has a mark in `checked`
    REPEATED = "repeated"  # a table that is no review gives the label that the data has
    UNTOUCHED = "untouched"


@dataclasses.dataclass(frozen=True)
class Correction:
    """Records one row of a reviewed file, with its id, text and cells spelled as in the data."""

    id: str
    text: str
    cells: tuple[tuple[str, str], ...]  # each feature column's name and cell
    labels: RowLabels
    action: Action
    reason: str  # why the review chose the row, or "" if no review did
    suggestion_shown: bool
    file: str
    place: str  # the file and the line, for messages
    data_digests: tuple[str, ...]  # of the labels that the data had, and that this may replace
    shown_digest: str = ""  # of the labels that the review showed, where that is known
    # A run numbers the rounds in which it takes new corrections, from 1.
    round: int = 0
    written_after: int = 0  # the last round before `review` wrote this row
    added_after: int = 0  # the same for the file, if a person typed or pasted this row into it
    data_labels: RowLabels = None  # what the data had when this was taken, which judges the model
    machine: str = ""  # the cell of `label_source`, if no person gave this answer

    @property
    def row(self) -> tuple[object, ...]:
        """Identifies the row of the data."""
        return self.id, self.text, self.cells

    @property
    def question(self) -> tuple[object, ...]:
        """Identifies the row of a review, in whichever copy of the file it stands."""
        return *self.row, self.shown_digest, self.written_after, self.machine


def last_round(corrections: Sequence[Correction]) -> int:
    return max((correction.round for correction in corrections), default=0)


def write_kept(corrections: Sequence[Correction], path: Path) -> None:
    write_text(path, "".join(f"{as_line(correction)}\n" for correction in corrections))


def read_kept(path: Path) -> tuple[Correction, ...]:
    with sources.open_text(path, "utf-8") as lines:
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    return tuple(from_line(line, f"{path}, line {number}") for number, line in numbered)


def as_line(correction: Correction) -> str:
    return json.dumps(vars(correction), ensure_ascii=False)


def from_line(line: str, place: str) -> Correction:
    try:
        stored = Correction(**json.loads(line))
        return dataclasses.replace(
            stored,
            cells=tuple((name, cell) for name, cell in stored.cells),
            labels=None if stored.labels is None else tuple(stored.labels),
            data_labels=None if stored.data_labels is None else tuple(stored.data_labels),
            action=Action(stored.action),
            data_digests=tuple(stored.data_digests),
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"{place} is damaged ({error}). Restore the line, or delete it.") from None
