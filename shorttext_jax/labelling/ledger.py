"""Every row's label as it stands, and the answers and changes to the classes that move it."""

import collections
import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.assemble import label_sources
from shorttext_jax.data.columns import shown
from shorttext_jax.data.corrections import corrected
from shorttext_jax.data.kept_corrections import Action, Correction, RowLabels, last_round
from shorttext_jax.data.page_labels import Answer, PageClasses
from shorttext_jax.data.review_format import AUDIT, labels_digest
from shorttext_jax.data.source_column import Source
from shorttext_jax.labelling.class_index import ClassIndex
from shorttext_jax.labelling.project import Project
from shorttext_jax.runs.earlier_corrections import earlier_corrections
from shorttext_jax.runs.input_rows import InputRows
from shorttext_jax.runs.run import Run
from shorttext_jax.util.errors import InputError, collected_warnings


class Given(NamedTuple):
    """Holds what a person said with one key press."""

    request: str
    rows: Sequence[int]
    labels: Sequence[str] | None  # None skips the rows.
    reason: str  # Why the page showed them, or "" if the person looked for them.
    seen: int  # The number of the latest answer that the tab had when it showed them.


class Ledger:
    """Callers hold `lock` while they read it. Each change is on disk before it shows here."""

    def __init__(self, project: Project) -> None:
        self._project, self.lock = project, threading.RLock()
        self.on_change: list[Callable[[], None]] = []
        self.version = 0  # It grows with each change that a model should learn.
        self.name, self.latest_number = project.store.name(), 0
        self.reload()

    def reload(self) -> None:
        """Reads the classes and the labels again from the run's folder."""
        with self.lock:
            self._read_labels()
            self.labels = self._at_load.copy()
            self.rows_of_class = collections.defaultdict[str, dict[int, None]](dict)
            for row, labels in enumerate(self.labels):
                self._set(row, labels)
            self.answers = collections.defaultdict[int, list[Answer]](list)
            self.requests = collections.defaultdict[str, list[Answer]](list)
            for answer in self._project.store.answers():
                self._note(answer)
            self._loaded_at, self._round = self.latest_number, last_round(self.current.kept)
            self.files_taken = self.from_files(self.current.kept)

    def from_files(self, corrections: Sequence[Correction]) -> int:
        """Counts the corrections that did not come from this page."""
        return sum(found.file != self.name for found in corrections)

    def answer(self, given: Given) -> list[int]:
        """Stores the answer. Returns the rows left out, which another tab has just labelled."""
        with self.lock:
            if self._project.store.has(given.request):  # The tab did not hear that it was saved.
                return []
            labels = None if given.labels is None else self._as_classes(given.labels)
            if max(given.rows) >= len(self.labels):
                raise InputError("There is no such row. Reload the page.")
            taken = [
                row
                for row in given.rows
                if labels is not None
                and self.labels[row] != labels
                and any(answer.number > given.seen for answer in self.labelling(row))
            ]
            self._round += 1
            corrections = [
                self._correction(row, labels, given) for row in given.rows if row not in taken
            ]
            distinct = list({found.row: found for found in corrections}.values())
            for answer in self._project.store.add(given.request, distinct, not given.reason):
                for row in self._note(answer):
                    self._set(row, self.labels[row] if labels is None else labels)
            if labels is not None and distinct:
                self._changed()
            return taken

    def undo(self, request: str) -> None:
        """Withdraws one key press. A label that someone has given since then stays."""
        with self.lock:
            self._project.store.undo(request)
            if not (undone := self.requests.pop(request, None)):
                return
            if undone[0].number <= self._loaded_at:
                self.reload()
            else:
                for answer in undone:
                    for row in self._rows_of(answer.correction):
                        self.answers[row].remove(answer)
                        since = [a for a in self.labelling(row) if a.number > self._loaded_at]
                        self._set(row, since[-1].correction.labels if since else self._at_load[row])
            self._changed()

    def add_classes(self, descriptions: dict[str, str]) -> None:
        """Adds classes, or describes those that were added here. A retired one comes back."""
        with self.lock:
            class_map, added, changes = self.index.aliases.class_map, {}, []
            for typed, description in descriptions.items():
                if class_map.is_old(typed) and (new := class_map(typed)):
                    raise InputError(
                        f"{shown(typed)} has become {shown(new)}. Choose another name."
                    )
                changes += [(typed, typed)] * class_map.is_old(typed)
                if not (label := self.index.find(typed)) or description:
                    added[label or typed] = description
            self._change_classes(added, changes)

    def change_class(self, old: str, new: str) -> None:
        """Renames a class, merges it into another, or with an empty `new` retires it."""
        with self.lock:
            if old in self.index.entries:
                joined = new if new in self.index.entries else ""
                if not joined and new and self.index.aliases.class_map(new) == new:
                    joined = self.index.find(new) or ""
                self._change_classes({}, [(old, joined if joined not in ("", old) else new)])
            elif (self.index.find(old) or "") != (new and self.index.find(new)):
                raise InputError(f"{shown(old)} is no longer a class.")

    def undo_class_change(self, old: str) -> None:
        """Takes back the latest change to the classes. The labels were kept as they were given."""
        with self.lock:
            added, changes = self._project.store.classes()
            if changes and changes[-1][0] == old:
                self._project.store.restore_classes(PageClasses(added, changes[:-1]))
                self.reload()
                self._changed()
            elif old not in self.index.entries:
                raise InputError("Only the latest change to the classes can be undone.")

    def labelling(self, row: int) -> list[Answer]:
        """Returns the page's answers that gave this row a label, the earliest first."""
        return [a for a in self.answers.get(row, ()) if a.correction.action != Action.UNTOUCHED]

    def is_guessed(self, row: int) -> bool:
        """Returns whether the row has no label, or only one that nobody gave to it by itself."""
        if answers := self.labelling(row):
            return all(answer.in_bulk for answer in answers) and self._data_labels(row) is None
        return self.labels[row] is None or row in self.by_machine

    def audits(self) -> collections.Counter[str]:
        """Counts the rows answered one by one: `all`, `audit`, and audit rows `skipped`."""
        firsts = [
            answers[0].correction for answers in self.requests.values() if not answers[0].in_bulk
        ]
        audits = [found for found in firsts if found.reason == AUDIT]
        skipped = sum(found.action == Action.UNTOUCHED for found in audits)
        return collections.Counter(all=len(firsts), audit=len(audits), skipped=skipped)

    def _read_labels(self) -> None:
        """Applies every correction to the rows, by the same rules as `train`."""
        project, inputs = self._project, self._project.inputs
        run, self.index = self._classes()
        self.multi_label = run.data.multi_label if run else inputs.options.multi_label
        options = dataclasses.replace(
            inputs.options, multi_label=self.multi_label, aliases=self.index.aliases
        )
        origin = project.origin.folder if project.origin else None
        with collected_warnings():
            earlier = earlier_corrections(project.flags["data"], project.folder, origin)
            given = project.flags.get("corrections") or None
            self.current = corrected(inputs.table, given, options, self.index.classes, earlier)
        self.inputs = InputRows(self.current.table, options, self.index.classes)
        self._at_load: list[RowLabels] = [
            None if labels is None else tuple(labels) for labels in self.inputs.labels
        ]
        sources = label_sources(self.current.table, inputs.merged)
        checked = inputs.merged.row_of_line[list(self.current.checked)]
        self.by_machine = set(
            np.setdiff1d(np.flatnonzero(sources == Source.MACHINE), checked).tolist()
        )

    def _classes(self) -> tuple[Run | None, ClassIndex]:
        project = self._project
        try:
            run = project.planned_run()
            return run, ClassIndex.of_data(run.data, run.aliases)
        except InputError:
            page, answers = project.store.classes(), project.store.answers()
            aliases = Aliases(class_map=page.with_map(project.given_map()))
            given = [label for answer in answers for label in answer.correction.labels or ()]
            labels = [*given, *project.inputs.merged.names, *page.descriptions]
            index = ClassIndex.of_labels(labels, page.descriptions, aliases)
            if len(index.classes) > 1 or project.origin or project.flags.get("classes"):
                raise
            return None, index  # It takes two classes to make a run.

    def _change_classes(self, added: dict[str, str], changes: list[tuple[str, str]]) -> None:
        project, before = self._project, self._project.store.classes()
        PageClasses(added, (*before.changes, *changes)).with_map(project.given_map())  # A check.
        project.store.change_classes(added, changes)
        try:
            self.reload()
        except InputError:  # No run can be made of these classes, so they must not stay.
            project.store.restore_classes(before)
            self.reload()
            raise
        self._changed()

    def _as_classes(self, typed: Sequence[str]) -> tuple[str, ...]:
        labels = {label: self.index.find(label) for label in typed}
        if unknown := [label for label, found in labels.items() if found is None]:
            raise InputError(f"{shown(unknown[0])} is not a class, or has been retired.")
        if len(labels) != 1 and not self.multi_label:
            raise InputError("Give each row one label.")
        return tuple(sorted(set(filter(None, labels.values()))))

    def _correction(self, row: int, labels: RowLabels, given: Given) -> Correction:
        line, reader = int(self.inputs.merged.first_line[row]), self.current.reader
        action = Action.CONFIRMED if labels == self.labels[row] else Action.CHANGED
        return Correction(
            *reader.finder.identity([line]),
            labels=labels,
            action=Action.UNTOUCHED if labels is None else action,
            reason=given.reason,
            suggestion_shown=given.reason != AUDIT,
            file=self.name,
            place=f"the labelling page, row {row + 1}",
            data_digests=(reader.data_digest(line),),
            shown_digest=labels_digest(self.labels[row]),
            # These rounds put the answer after every correction that there is so far.
            round=self._round,
            written_after=self._round - 1,
            added_after=self._round - 1,
            data_labels=reader.data_labels[line],
        )

    def _data_labels(self, row: int) -> RowLabels:
        return self.current.reader.data_labels[self.inputs.merged.first_line[row]]

    def _rows_of(self, correction: Correction) -> list[int]:
        """Returns the rows that a correction is for. Without ids, copies of a text share it."""
        reader = self.current.reader
        lines = reader.finder.of_kept(correction.id, correction.text, correction.cells)
        lines = [n for n in lines if reader.data_digests(n).intersection(correction.data_digests)]
        return sorted(set(self.inputs.merged.row_of_line[lines].tolist()))

    def _note(self, answer: Answer) -> list[int]:
        for row in (rows := self._rows_of(answer.correction)):
            self.answers[row].append(answer)
        self.requests[answer.request].append(answer)
        self.latest_number = max(self.latest_number, answer.number)
        return rows

    def _set(self, row: int, labels: RowLabels) -> None:
        for label in self.labels[row] or ():
            self.rows_of_class[label].pop(row, None)
        self.labels[row] = labels
        for label in labels or ():
            self.rows_of_class[label][row] = None

    def _changed(self) -> None:
        self.version += 1
        for listener in self.on_change:
            listener()
