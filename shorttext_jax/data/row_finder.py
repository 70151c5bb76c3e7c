"""Finds a reviewed row in the data: by its id, or else by its text and its feature columns."""

import collections
import difflib
from collections.abc import Iterable

from shorttext_jax.data.repeats import text_keys
from shorttext_jax.data.tables import Table, feature_cells

_LEAST_LIKENESS = 0.8  # of a text to the same text with a typing error mended

NamedCells = Iterable[tuple[str, str]]


class RowFinder:
    def __init__(self, table: Table) -> None:
        self._texts, self._cells = table.strings("text") or [], feature_cells(table.columns)
        self._ids = table.strings("id") or [""] * len(table)
        self._lines_of_id: dict[str, list[int]] = collections.defaultdict(list)
        self._lines_of_text: dict[int, list[int]] = collections.defaultdict(list)
        keys = text_keys(self._texts).tolist()
        for line, (row_id, key) in enumerate(zip(self._ids, keys, strict=True)):
            if row_id:
                self._lines_of_id[row_id].append(line)
            if key:
                self._lines_of_text[key].append(line)

    @property
    def has_ids(self) -> bool:
        return bool(self._lines_of_id)

    def with_id(self, row_id: str) -> list[int]:
        return self._lines_of_id.get(row_id, [])

    def of_reviewed(self, row_id: str, text: str, cells: NamedCells) -> list[int]:
        """Returns a reviewed row's lines, or none if its id and its text name different rows."""
        by_id, by_text = self.with_id(row_id), self._with_text(text)
        if by_id and (not by_text or set(by_id) & set(by_text)):
            return by_id
        # A spreadsheet that opens a CSV file turns the id 007 into 7.
        padded = [line for line in by_text if row_id and self._ids[line].lstrip("0") == row_id]
        return self._whole_rows(padded if padded or by_id else self._narrowed(by_text, cells))

    def of_kept(self, row_id: str, text: str, cells: NamedCells) -> list[int]:
        """Returns a kept correction's lines. An id is not enough, since new data may reuse it."""
        by_id, by_text = self.with_id(row_id), self._with_text(text)
        if set(by_id) & set(by_text):
            return by_id
        if by_text:
            return self._whole_rows(self._narrowed(by_text, cells))
        likeness = difflib.SequenceMatcher(None, text, self.identity(by_id)[1], autojunk=False)
        return by_id if by_id and likeness.ratio() >= _LEAST_LIKENESS else []

    def identity(self, lines: list[int]) -> tuple[str, str, tuple[tuple[str, str], ...]]:
        """Returns the id, the text and the feature cells that these lines have in common."""
        ids = {self._ids[line] for line in lines}
        text = next((self._texts[line] for line in lines if self._texts[line].strip()), "")
        shared = [
            (name, column[lines[0]])
            for name, column in self._cells.items()
            if len({column[line] for line in lines}) == 1
        ]
        return ids.pop() if len(ids) == 1 else "", text, tuple(shared)

    def _with_text(self, text: str) -> list[int]:
        return self._lines_of_text.get(int(text_keys([text])[0]), [])

    def _narrowed(self, lines: list[int], cells: NamedCells) -> list[int]:
        """Tells the copies of a text apart by their feature columns, as far as those can."""
        for name, cell in cells:
            if column := self._cells.get(name):
                lines = [line for line in lines if column[line] == cell] or lines
        return lines

    def _whole_rows(self, lines: list[int]) -> list[int]:
        """Adds the lines that share an id with these, since those make one row."""
        return sorted({*lines, *(same for line in lines for same in self.with_id(self._ids[line]))})
