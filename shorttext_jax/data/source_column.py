"""The kinds of source that a label may have, and the column in which a file records them."""

import enum

from shorttext_jax.data import cells
from shorttext_jax.data.columns import Column, Kind


class Source(enum.IntEnum):
    FILE = 0  # The user's data, or a table of labels that is no review.
    AUDIT = 1  # A random row, labelled with no suggestion in sight.
    CHOSEN = 2  # The model chose the row, or suggested its label.
    MACHINE = 3  # A language model, `discover`, or the classifier itself.


JUDGES = {Source.FILE: True, Source.AUDIT: True, Source.CHOSEN: False, Source.MACHINE: False}
"""Whether a source's labels judge the model and back a promise. No other code decides this."""

SOURCE = Column(
    "source", "label_source", Kind.CELL, join=lambda columns: cells.anything(columns[0])
)
BY_MODEL, BY_DISCOVER, LLM_PREFIX = "model", "discover", "llm:"
SOURCE_CELLS = {
    Source.FILE: "file",
    Source.AUDIT: "person:audit",
    Source.CHOSEN: "person:suggested",
    Source.MACHINE: BY_MODEL,
}
_SOURCE_OF_CELL = {cell: source for source, cell in SOURCE_CELLS.items()}


def source_of(cell: str) -> Source:
    """Reads a cell of `label_source`. One that this package does not write is the user's own."""
    cell = cell.strip().lower()
    if cell == BY_DISCOVER or cell.startswith(LLM_PREFIX):
        return Source.MACHINE
    return _SOURCE_OF_CELL.get(cell, Source.FILE)
