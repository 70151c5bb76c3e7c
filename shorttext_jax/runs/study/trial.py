"""Describes one run of a study, and its place in the tables."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

Values = tuple[tuple[str, str], ...]
"""Each pair is a flag's name and the value that it has in one run."""


class Place(NamedTuple):
    """Says which row, column, tuned values, seed and fold a run belongs to."""

    case: str
    row: str  # the case's name, followed by the values of the case's `--vary`
    column: Values
    tuned: Values
    repeat: str  # the seed and the fold

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.row, named(self.column + self.tuned), self.repeat)))


@dataclasses.dataclass(frozen=True)
class Trial:
    """Holds the results of one run, or the reason why it has none."""

    place: Place
    status: str = "finished"  # or "failed", "could not be tested", "not run"
    folder: Path | None = None
    figures: dict[str, float] = dataclasses.field(default_factory=dict)  # on the test rows
    validation: float = 0.0  # the figure that settings are chosen by
    test_rows: str = ""  # a hash of them
    right: str = ""  # a 1 for each test row that got exactly its labels, else a 0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    error: str = ""


def named(values: Values) -> str:
    """Returns the values as a caption, such as `news, dropout 0.1`."""
    return ", ".join(value if name == "data" else f"{name} {value}" for name, value in values)
