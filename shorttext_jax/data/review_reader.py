"""Reads a reviewed file, and works out which of its rows a person changed or confirmed."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.columns import Column, Kind, counted, folded, shown
from shorttext_jax.data.kept_corrections import Action, Correction, RowLabels
from shorttext_jax.data.label_columns import with_marks_as_labels
from shorttext_jax.data.labels import written_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import (
    ADDED_COLUMNS,
    AUDIT,
    INFORMATIVE,
    LIKELY_WRONG,
    NAME_COLUMNS,
    REASONS,
    ReviewKey,
    is_mark,
    labels_digest,
    review_columns,
    text_digest,
)
from shorttext_jax.data.row_finder import RowFinder
from shorttext_jax.data.source_column import SOURCE, Source, source_of
from shorttext_jax.data.tables import Table, feature_cells, read_table
from shorttext_jax.data.typed_labels import TypedLabels
from shorttext_jax.util.errors import InputError, warn


class _Row(NamedTuple):
    """Holds one row of a reviewed file, as it stands there."""

    place: str
    id: str
    text: str
    cells: list[tuple[str, str]]
    labels: RowLabels
    marked: bool
    reason: str
    suggestion: RowLabels
    key: ReviewKey | None
    name: RowLabels  # the cell that shows the names of the labels
    source: str  # the cell of `label_source`


class ReviewReader:
    """Reads reviewed files against one table of data.

    Labels stay as their files write them, so that a correction outlasts any class map. `aliases`
    tells what they mean today.
    """

    def __init__(self, table: Table, options: DataOptions, classes: Sequence[str]) -> None:
        self.finder, self._table = RowFinder(table), table
        self.aliases = options.aliases or Aliases()
        self.data_labels = _line_labels(table, options, classes)
        for line, row_id in enumerate(table.strings("id") or ()):
            if len(lines := self.finder.with_id(row_id)) > 1 and line == lines[0]:
                self._pool_labels(lines)
        for label in sorted({label for row in set(self.data_labels) for label in row or ()}):
            self.aliases.code(label, table.origin)  # It refuses a name that several classes have.
        several = any(len(labels or ()) > 1 for labels in self.data_labels)
        several |= bool(options.label_separator or options.label_columns or table.line_per_label)
        self.options = dataclasses.replace(options, multi_label=options.multi_label or several)
        rows = map(self.aliases.of_row, set(self.data_labels))
        self.typed = TypedLabels(self.options, classes, (n for row in rows for n in row or ()))
        self.classes = set(self.typed.classes)

    def data_digest(self, line: int) -> str:
        return labels_digest(self.data_labels[line] or None)

    def digests(self, labels: RowLabels) -> set[str]:
        """Returns the digests that these labels have, and had before their classes were changed."""
        return set(
            map(labels_digest, (labels, *self.aliases.former_rows(self.aliases.of_row(labels))))
        )

    def data_digests(self, line: int) -> set[str]:
        """Returns the digests that a correction to this line may have been made against."""
        labels = self.data_labels[line] or None
        today = self.aliases.of_row(labels)
        # A line that still has an old label was not one of the others that have since joined it.
        return self.digests(labels) if today == labels else {*map(labels_digest, (labels, today))}

    def read(self, source: Any, kept: Sequence[Correction]) -> list[Correction]:
        """Returns what one file or table says about each of its rows.

        An answer that matches no row of the data is an error, unless it is among the `kept` ones.
        """
        is_path = isinstance(source, os.PathLike)
        file = str(source.absolute()) if is_path else "corrections"
        review = self._read_table(source)
        rows = list(self._rows(review))
        keys = [row.key for row in rows if row.key]
        written_after = max((key.written_after for key in keys), default=0)
        lost_its_keys = not keys and ("suggested_label" in review or "checked" in review)
        corrections, marked_blanks = [], []
        for row in rows:
            if not (lines := self.finder.of_reviewed(row.id, row.text, row.cells)):
                self._require_no_answer(row, kept)
                continue
            identity = self.finder.identity(lines)
            if row.key and row.key.text_digest not in map(text_digest, (row.text, identity[1])):
                row = row._replace(key=None, reason="", suggestion=None)  # typed over another row
            if row.key:
                verdict = self._judge_by_key(row, row.key, lines)
            elif source_of(row.source) != Source.FILE and not (row.marked or row.reason):
                verdict = self._judge_by_source(row)
            else:
                verdict = self._judge_by_data(row, lines, lost_its_keys or bool(row.reason))
            is_blank = verdict["labels"] is None and verdict["action"] != Action.CHANGED
            if is_blank and not verdict.get("machine"):
                marked_blanks += [row.place] * row.marked
                continue
            if verdict.get("written_after") != written_after:
                verdict["added_after"] = written_after
            verdict["data_labels"] = self.data_labels[lines[0]]
            corrections.append(Correction(*identity, file=file, place=row.place, **verdict))
        audits = [
            row.labels is None and not row.name
            for row in rows
            if row.key and row.key.reason == AUDIT
        ]
        if 0 < (skipped := sum(audits)) < len(audits) and not self.options.multi_label:
            warn(
                f"{file} leaves {skipped:,} of its {len(audits):,} audit rows unlabelled. If those"
                " are the harder ones, the estimate of the accuracy is too high."
            )
        if marked_blanks:
            warn(
                f"Passed over {counted(len(marked_blanks), 'row')} with a mark and no label, such"
                f" as {marked_blanks[0]}. To accept a suggestion, copy it into the label's cell."
            )
        return corrections

    def _judge_by_key(self, row: _Row, key: ReviewKey, lines: list[int]) -> dict[str, Any]:
        """Compares the row with what `review` wrote, and returns the fields of its correction."""
        if key.showed(row.labels) and (typed := self._typed_as_name(row)):
            row = row._replace(labels=typed)
        labels = (
            row.labels if key.showed(row.labels) else self.typed.as_classes(row.labels, row.place)
        )
        edited = not (key.showed(labels) or key.showed(self.aliases.of_row(labels)))
        if self.options.exact_labels and key.shown_digest == self.data_digest(lines[0]):
            today, in_data = map(self.aliases.of_row, (labels, self.data_labels[lines[0]]))
            edited |= (today or None) != (in_data or None)  # only its case
        if not edited and key.shown_digest == labels_digest(()):
            labels = ()
        left_alone = Action.CONFIRMED if row.marked else Action.UNTOUCHED
        return {
            "labels": labels,
            "action": Action.CHANGED if edited else left_alone,
            "reason": key.reason,
            "suggestion_shown": key.suggestion_shown,
            "data_digests": (key.data_digest,),
            "shown_digest": key.shown_digest,
            "written_after": key.written_after,
        }

    def _judge_by_source(self, row: _Row) -> dict[str, Any]:
        """Returns the fields for a row that `ask`, `discover` or the labelling page wrote."""
        labels, source = self.typed.as_classes(row.labels, row.place), source_of(row.source)
        return {
            "labels": labels,
            "action": Action.UNTOUCHED if labels is None else Action.CHANGED,
            "reason": AUDIT if source == Source.AUDIT else INFORMATIVE,
            "suggestion_shown": source != Source.AUDIT,
            "data_digests": (labels_digest(None),),
            "machine": row.source if source == Source.MACHINE else "",
        }

    def _typed_as_name(self, row: _Row) -> RowLabels:
        """Returns the classes in the row's name cell, if a person has answered there instead."""
        labels = row.labels or ()
        shown_names = "|".join(self.aliases.names.get(label, label) for label in labels)
        if not row.name or {*"|".join(row.name).split("|")} == {*shown_names.split("|")}:
            return None
        if any(label in self.aliases.class_map for label in labels):
            return None  # The name that the review showed is no longer known.
        names = self.typed.split(row.name) or ()
        if row.labels and not all(map(self.typed.is_class, names)):
            return None  # The class has been given another name since the review was written.
        return self.typed.as_classes(names, row.place)

    def _judge_by_data(self, row: _Row, lines: list[int], from_review: bool) -> dict[str, Any]:
        """Compares a row that has no key with the data, and returns its correction's fields."""
        labels, in_data = (
            self.typed.as_classes(row.labels, row.place),
            {self.data_labels[line] for line in lines},
        )
        if labels is None and row.reason == LIKELY_WRONG and () in in_data:
            labels = ()
        # A review writes a row as informative only if it has no class, and never suggests the
        # label that a row has. Where the data says otherwise, it has been changed since.
        if row.reason in (INFORMATIVE, AUDIT):
            replaceable = set(filter(self.typed.is_incomplete, in_data))
        else:
            replaceable = in_data - {row.suggestion} if row.suggestion else in_data
        # Copies of a text may disagree, and the one that was left must not change the others.
        unchanged = self.aliases.of_row(labels) in set(map(self.aliases.of_row, in_data)) and (
            len(in_data) == 1 or (from_review and labels != row.suggestion)
        )
        if unchanged or (labels is None and row.reason != LIKELY_WRONG):
            left_alone = Action.UNTOUCHED if from_review else Action.REPEATED
            action, replaceable = Action.CONFIRMED if row.marked else left_alone, {labels}
        else:
            action = Action.CHANGED
        return {
            "labels": labels,
            "action": action,
            "reason": row.reason,
            "suggestion_shown": bool(row.reason not in ("", AUDIT) or row.suggestion),
            "data_digests": tuple(sorted(labels_digest(found or None) for found in replaceable)),
        }

    def _require_no_answer(self, row: _Row, kept: Sequence[Correction]) -> None:
        """Refuses a row that matches nothing in the data, if passing it over would lose work."""
        if row.key:
            untouched = row.key.showed(row.labels)
        else:
            untouched = row.labels is None and row.reason != LIKELY_WRONG
        if untouched and not row.marked:
            return
        labels = self.typed.as_classes(row.labels, row.place)
        for correction in kept:
            same_id = row.id and correction.id == row.id
            if correction.labels == labels and (same_id or correction.text == row.text):
                return
        if self.finder.with_id(row.id):
            raise InputError(
                f"{row.place} has the id {shown(row.id)} of one row of {self._table.origin}, and"
                " the text of another. Correct the id, or empty it."
            )
        raise InputError(
            f"{row.place} matches no row of {self._table.origin}, by its id or by its text,"
            f" {shown(row.text)}. Restore its text, or delete the row."
        )

    def _read_table(self, source: Any) -> Table:
        columns = [
            dataclasses.replace(column, required=False)
            if column.role == "text" and self.finder.has_ids
            else column
            for column in review_columns(self.options)
        ]
        columns += [Column(name, name, Kind.CELL) for name in ADDED_COLUMNS] + [SOURCE]
        columns += [Column(name, name, Kind.LIST) for name in NAME_COLUMNS if self.aliases.names]
        reading = DataOptions(encoding=self.options.encoding)
        review = read_table(source, columns, reading, "corrections")
        warn(*(f"Left out {what}." for what in review.left_out))
        # In a file that has no keys, a column `checked` that the data has too is the data's.
        copied = "checked" in map(folded, self._table.header) and "review_key" not in review
        if copied and "checked" in review and "input checked" not in map(folded, review.header):
            review = dataclasses.replace(review, columns=review.columns.drop("checked"))
        if self.options.label_columns:
            return with_marks_as_labels(review, self.typed.classes)
        return review

    def _rows(self, review: Table) -> Iterator[_Row]:
        def column(role: str) -> list[str]:
            return review.strings(role) or [""] * len(review)

        cells, roles = feature_cells(review.columns), ("id", "text", "checked", "reason")
        rows = zip(
            *map(column, (*roles, "suggested_label", "review_key", SOURCE.role)),
            _line_labels(review, self.options, self.typed.classes),
            self._name_cells(review),
            strict=True,
        )
        for number, row in enumerate(rows):
            row_id, text, mark, reason, suggestion, key, source, labels, name = row
            place = review.where(number)
            if labels and len(labels) > 1 and not self.options.multi_label:
                raise InputError(f"{place} gives a row several labels. Pass --multi_label.")
            yield _Row(
                place,
                row_id,
                text,
                [(name, values[number]) for name, values in cells.items()],
                self.typed.split(labels) if self.options.multi_label else labels or None,
                is_mark(mark, place),
                folded(reason) if folded(reason) in REASONS else "",
                self.typed.split((suggestion,)) if suggestion else None,
                ReviewKey.parse(key),
                name,
                source,
            )

    def _name_cells(self, review: Table) -> list[RowLabels]:
        """Returns the cells of the column in which `review` showed the labels' names."""
        own, other, suggested = NAME_COLUMNS
        role = other if other in review else own
        if suggested not in review or role not in review:
            return [None] * len(review)
        names = review.with_column("label", review.columns[role])
        return _line_labels(names, DataOptions(exact_labels=True), ())

    def _pool_labels(self, lines: list[int]) -> None:
        """Gives each line of one id the labels of them all, since those lines make one row."""
        given = [labels for line in lines if (labels := self.data_labels[line]) is not None]
        pooled = tuple(sorted({name for labels in given for name in labels})) if given else None
        for line in lines:
            self.data_labels[line] = pooled


def _line_labels(table: Table, options: DataOptions, classes: Sequence[str]) -> list[RowLabels]:
    """Returns each line's labels, with the spelling of the `classes`."""
    parsed = written_labels(table, options, classes)
    lines = zip(parsed.matrix.tolil().rows, parsed.form, strict=True)
    return [
        tuple(parsed.names[label] for label in labels) if labels or is_list else None
        for labels, is_list in lines
    ]
