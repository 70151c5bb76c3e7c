"""The SQLite file in which a run keeps what was done on its labelling page.

No answer is ever deleted from it. One that is undone is only marked so.
"""

import contextlib
import dataclasses
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.kept_corrections import Action, Correction, as_line, from_line
from shorttext_jax.util.errors import InputError

PAGE_FILE = "labels.sqlite"

_VERSION = 1
_TABLES = """
CREATE TABLE identity (name TEXT NOT NULL);
CREATE TABLE answers (
    number INTEGER PRIMARY KEY,
    request TEXT NOT NULL,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    in_bulk INTEGER NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0,
    correction TEXT NOT NULL
);
CREATE INDEX answers_by_request ON answers (request);
CREATE TABLE added_classes (label TEXT PRIMARY KEY, description TEXT NOT NULL);
CREATE TABLE class_changes (number INTEGER PRIMARY KEY, old TEXT NOT NULL, new TEXT NOT NULL);
"""


class StoreError(InputError):
    """The file cannot be read or written, as on a full disk. A later try may succeed."""


class Answer(NamedTuple):
    """Holds what a person said about one row. A skipped row's correction is `UNTOUCHED`."""

    number: int
    request: str  # One key press, which may answer many rows. It is undone as a whole.
    in_bulk: bool
    correction: Correction


class PageClasses(NamedTuple):
    """Holds the classes that were added on the page, and the changes that were made there."""

    descriptions: dict[str, str]
    changes: tuple[tuple[str, str], ...]  # In the order in which they were made.

    def with_map(self, given: ClassMap) -> ClassMap:
        """Returns one map of these changes and of those that the run was `given`."""
        own = ClassMap((), given.exact_labels)
        for change in self.changes:
            own = own.then(ClassMap((change,), given.exact_labels))
        try:
            return given.then(own)
        except InputError:  # The given map is the later one, and changes a name from the page.
            return own.then(given)


@dataclasses.dataclass(frozen=True)
class PageLabels:
    """Each call has a connection of its own, and has reached the disk when it returns."""

    path: Path

    @classmethod
    def of_run(cls, folder: Path | None) -> "PageLabels | None":
        return cls(folder / PAGE_FILE) if folder and (folder / PAGE_FILE).is_file() else None

    @classmethod
    @contextlib.contextmanager
    def opened(cls, folder: Path) -> Iterator["PageLabels"]:
        """Yields the folder's file. After an error, a new one that is still empty is deleted."""
        labels, is_new = cls(folder / PAGE_FILE), not cls.of_run(folder)
        with labels._transaction(may_be_new=True) as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.executescript(
                    f"BEGIN; {_TABLES} INSERT INTO identity VALUES ('{uuid.uuid4().hex}');"
                    f" PRAGMA user_version = {_VERSION}; COMMIT;"
                )
        try:
            yield labels
        except InputError:
            if is_new and not (labels.answers() or any(labels.classes())):
                labels.path.unlink()
            raise

    def name(self) -> str:
        """Returns the `file` of its corrections, which stays the same if the run is moved."""
        with self._transaction() as database:
            return f"page:{database.execute('SELECT name FROM identity').fetchone()[0]}"

    def answers(self) -> list[Answer]:
        """Returns the answers that have not been undone, the earliest first."""
        with self._transaction() as database:
            found = database.execute(
                "SELECT number, request, in_bulk, correction FROM answers WHERE NOT undone"
                " ORDER BY number"
            ).fetchall()
        return [
            Answer(number, request, bool(in_bulk), from_line(line, f"{self.path}, answer {number}"))
            for number, request, in_bulk, line in found
        ]

    def corrections(self) -> list[Correction]:
        """Returns those answers without the skipped rows."""
        return [a.correction for a in self.answers() if a.correction.action != Action.UNTOUCHED]

    def has(self, request: str) -> bool:
        with self._transaction() as database:
            query = "SELECT 1 FROM answers WHERE request = ?"
            return bool(database.execute(query, (request,)).fetchone())

    def add(self, request: str, corrections: Sequence[Correction], in_bulk: bool) -> list[Answer]:
        insert = "INSERT INTO answers (request, in_bulk, correction) VALUES (?, ?, ?)"
        with self._transaction() as database:
            numbers = [
                database.execute(insert, (request, in_bulk, as_line(correction))).lastrowid or 0
                for correction in corrections
            ]
        return [Answer(n, request, in_bulk, c) for n, c in zip(numbers, corrections, strict=True)]

    def undo(self, request: str) -> None:
        with self._transaction() as database:
            database.execute("UPDATE answers SET undone = 1 WHERE request = ?", (request,))

    def classes(self) -> PageClasses:
        with self._transaction() as database:
            added = database.execute("SELECT label, description FROM added_classes ORDER BY rowid")
            descriptions = dict(added.fetchall())
            changes = database.execute("SELECT old, new FROM class_changes ORDER BY number")
            return PageClasses(descriptions, tuple(changes.fetchall()))

    def change_classes(self, added: dict[str, str], changes: Sequence[tuple[str, str]]) -> None:
        with self._transaction() as database:
            database.executemany(
                "INSERT OR REPLACE INTO added_classes VALUES (?, ?)", added.items()
            )
            database.executemany("INSERT INTO class_changes (old, new) VALUES (?, ?)", changes)

    def restore_classes(self, before: PageClasses) -> None:
        """Takes back the calls of `change_classes` that came after `before`."""
        with self._transaction() as database:
            database.execute("DELETE FROM added_classes")
            added = before.descriptions.items()
            database.executemany("INSERT INTO added_classes VALUES (?, ?)", added)
            database.execute("DELETE FROM class_changes WHERE number > ?", (len(before.changes),))

    @contextlib.contextmanager
    def _transaction(self, *, may_be_new: bool = False) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.absolute().as_uri()}?mode={'rwc' if may_be_new else 'rw'}"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as database, database:
                if database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                    raise InputError(f"{self.path} is from a newer shorttext-jax. Upgrade it.")
                database.execute("PRAGMA synchronous = EXTRA")
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.path}: {error}.") from error
