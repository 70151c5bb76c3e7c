"""Joins reviewed files to the corrections that a run keeps, and applies them to the data.

A correction applies only while the data has the label that it was made against, so a label that is
later fixed in the data prevails. Answers that disagree are never settled by the order of files or
rows.
"""

import collections
import dataclasses
import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import cells, sources
from shorttext_jax.data.columns import counted, folded, listing, shown
from shorttext_jax.data.dataset import SPLIT_NAMES, Split
from shorttext_jax.data.kept_corrections import (
    KEPT_FILE,
    Action,
    Correction,
    RowLabels,
    last_round,
    read_kept,
)
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import INFORMATIVE, labels_digest
from shorttext_jax.data.review_reader import ReviewReader
from shorttext_jax.data.source_column import SOURCE
from shorttext_jax.data.tables import Table
from shorttext_jax.data.tree import inner_nodes
from shorttext_jax.util.errors import InputError, warn

_ANSWERS = Action.CHANGED, Action.CONFIRMED


class EarlierCorrections(NamedTuple):
    """Holds the corrections that runs have taken already."""

    kept: tuple[Correction, ...] = ()
    patterns: tuple[str, ...] = ()  # the `--corrections` of runs that kept no copy of them
    pages: tuple[str, ...] = ()  # labelling pages, of which `kept` has every answer that stands


class Corrected(NamedTuple):
    """Holds the data with its corrections applied, and says what was applied."""

    table: Table
    # By line, wherever a person has given or confirmed the label. These have today's labels.
    checked: dict[int, Correction]
    changed: list[int]  # the lines whose label is no longer the data's
    kept: tuple[Correction, ...]  # all that a run must keep, as written, even if they match no row
    unmatched: int  # how many of those match no row
    reader: ReviewReader
    by_machine: dict[int, Correction]  # by line, wherever a model's label fills a gap

    def summary(self, *, mention_absent: bool = True) -> str:
        """Counts the corrections of all rounds. An earlier run's rows are rightly absent."""
        changed, confirmed = len(self.changed), len(self.checked.keys() - self.changed)
        absent = f"; {self.unmatched:,} more are for rows that are not here"
        counts = f"Corrections: {changed} labels changed or added, {confirmed} confirmed so far"
        counts += f", and {len(self.by_machine):,} given by a model" * bool(self.by_machine)
        return counts + absent * bool(self.unmatched and mention_absent)


def corrected(
    table: Table,
    source: Any,
    options: DataOptions,
    classes: Sequence[str] = (),
    earlier: EarlierCorrections | None = None,
) -> Corrected:
    """Applies the `earlier` corrections and those of `source`: a table, a path, a glob or None."""
    reader, earlier = ReviewReader(table, options, classes), earlier or EarlierCorrections()
    kept, reviews = earlier.kept, []
    for given in (*earlier.patterns, source):
        for part in _parts(given, kept):
            if isinstance(part, Path) and part.name == KEPT_FILE:
                kept = joined(kept, [c for c in read_kept(part) if c.file not in earlier.pages])
            else:
                reviews.append(reader.read(part, kept))
    kept = _with_reviews(kept, reviews, reader)
    standing, unmatched = _standing([c for c in kept if not c.machine], reader)

    aliases, in_data = reader.aliases, reader.data_labels
    answers = {line: found for line, found in standing.items() if found.action in _ANSWERS}
    checked = {line: aliases.of_correction(found) for line, found in answers.items()}
    changed = [n for n in sorted(checked) if checked[n].labels != aliases.of_row(in_data[n])]
    by_machine = _filling_gaps([c for c in kept if c.machine], checked, reader)
    lines = [*changed, *by_machine]
    labels = [found.labels for found in (*map(checked.__getitem__, changed), *by_machine.values())]
    new = sorted({name for row in labels for name in row or ()} - reader.classes - {*aliases.nodes})
    if reader.classes and (new := sorted(set(new) - inner_nodes(new, [*reader.classes]).keys())):
        warn(f"Took {listing(new)}, from --corrections, for new classes. Check their spelling.")
    table = _with_labels(table, lines, labels, reader.options.multi_label)
    if by_machine:
        stated = table.strings(SOURCE.role) or [""] * len(table)
        stated = [by_machine[n].machine if n in by_machine else s for n, s in enumerate(stated)]
        table = table.with_column(SOURCE.role, pa.array(stated, pa.string()))
    return Corrected(table, checked, changed, kept, unmatched, reader, by_machine)


def joined(first: Sequence[Correction], second: Sequence[Correction]) -> tuple[Correction, ...]:
    """Returns both runs' corrections. Where both took one row of one file, the first prevails."""
    present = {(correction.file, correction.question) for correction in first}
    return *first, *(other for other in second if (other.file, other.question) not in present)


def untaken_answers(path: Path, current: Corrected) -> int:
    """Counts the rows that a person has changed or confirmed in a file, and that no run keeps."""
    taken = {(correction.row, correction.labels) for correction in current.kept}
    return sum(
        correction.action in _ANSWERS and (correction.row, correction.labels) not in taken
        for correction in current.reader.read(path, current.kept)
    )


def _parts(source: Any, kept: Sequence[Correction]) -> list[Any]:
    """Returns the files or the table to read. A file may be gone once a run has taken it."""
    if not isinstance(source, str | os.PathLike):
        return [] if source is None else [source]
    pattern = sources.expanded(str(source)).absolute()
    if kept and not sources.matching(str(source)):
        files = {correction.file for correction in kept}
        if (
            pattern.name == KEPT_FILE
            or str(pattern) in files
            or fnmatch.filter(files, str(pattern))
        ):
            warn(f"{source} is gone. Using the corrections that the run has kept.")
            return []
    return list(sources.in_natural_order(str(source)))


def _with_reviews(
    kept: Sequence[Correction], reviews: list[list[Correction]], reader: ReviewReader
) -> tuple[Correction, ...]:
    """Adds the rows that are new. A row that was edited again replaces its earlier answer."""
    by_place = {(correction.file, correction.question): correction for correction in kept}
    by_answer = {_answer(correction): correction for correction in kept}
    open_rows = _open_rows(kept, reader)
    amended, emptied, next_round = [], [], last_round(kept) + 1
    for review in reviews:
        rounds = [max(row.written_after, row.added_after) + 1 for row in review]
        this_round = max([next_round, *rounds])
        for row in _one_per_question(review):
            row = _following(dataclasses.replace(row, round=this_round), open_rows.get(row.row))
            before = by_place.get((row.file, row.question))
            same = before if before and before.labels == row.labels else None
            same = same if before else by_answer.get(_answer(row))
            if same and (row.action != Action.CONFIRMED or same.action in _ANSWERS):
                row = dataclasses.replace(same, file=row.file, place=row.place)
            elif before and before.action in _ANSWERS:
                if row.action == Action.UNTOUCHED:
                    emptied.append(row.place)
                    continue
                amended.append(row.place)
            # An untouched row with no key is kept, lest it pass for an edit once the data changes.
            if row.action != Action.UNTOUCHED or not row.shown_digest:
                by_place[row.file, row.question] = row
        open_rows |= _open_rows(review, reader)
    if amended:
        warn(
            f"Took a new answer for {counted(len(amended), 'row')} that the same file had answered"
            f" before, such as {amended[0]}."
        )
    if emptied:
        warn(
            f"Kept the earlier answer for {counted(len(emptied), 'row')} that its file no longer"
            f" answers, such as {emptied[0]}. To go back to the label there, mark it in `checked`."
        )
    return tuple(by_place.values())


def _answer(correction: Correction) -> tuple[object, ...]:
    """Identifies an answer, so that it is not taken for a new one in a copy of its file."""
    added_after = 0 if correction.shown_digest else correction.added_after
    return correction.question, correction.labels, correction.reason, added_after


def _one_per_question(review: list[Correction]) -> list[Correction]:
    """Keeps one of the rows that a sheet has twice, as when two people's copies are pasted in."""
    chosen: dict[tuple[object, ...], Correction] = {}
    for row in sorted(review, key=lambda row: list(Action).index(row.action)):
        first = chosen.setdefault(row.question, row)
        if row.action != Action.UNTOUCHED and row.labels != first.labels:
            raise _conflict(first, row)
    return list(chosen.values())


def _open_rows(
    corrections: Sequence[Correction], reader: ReviewReader
) -> dict[tuple[object, ...], Correction]:
    """Returns the corrections that leave a row without a class, so that a review asks again."""
    changed = [c for c in corrections if c.action == Action.CHANGED and c.reason and not c.machine]
    incomplete = set(filter(reader.typed.is_incomplete, {found.labels for found in changed}))
    return {
        found.row: found
        for found in changed
        if found.labels in incomplete and not found.shown_digest
    }


def _following(row: Correction, opened_by: Correction | None) -> Correction:
    """Dates an informative row that has no key after the correction that left it unlabelled."""
    if not opened_by or opened_by.file == row.file or row.shown_digest or row.reason != INFORMATIVE:
        return row
    if row.machine:
        return row
    return dataclasses.replace(
        row,
        data_digests=opened_by.data_digests,
        shown_digest=labels_digest(opened_by.labels),
        written_after=opened_by.written_after + 1,
    )


def _standing(
    corrections: Sequence[Correction], reader: ReviewReader
) -> tuple[dict[int, Correction], int]:
    """Returns the correction that holds for each line, and how many answers match no line."""
    by_line, outdated, unmatched = collections.defaultdict(list), {}, set()
    for found in corrections:
        if found.action == Action.UNTOUCHED:
            continue
        lines = reader.finder.of_kept(found.id, found.text, found.cells)
        expected = *found.data_digests, found.shown_digest, labels_digest(found.labels or None)
        fitting = [line for line in lines if reader.data_digests(line).intersection(expected)]
        for line in fitting:
            by_line[line].append(found)
        if found.action in _ANSWERS and not lines:
            unmatched.add(found.row)
        elif found.action in _ANSWERS and not fitting:
            outdated[lines[0]] = found.place
    if places := [place for line, place in outdated.items() if line not in by_line]:
        warn(
            f"Kept the data's label for {counted(len(places), 'reviewed row')}, such as"
            f" {places[0]}: it was changed in the data after the review."
        )
    return {line: _prevailing(rivals, reader) for line, rivals in by_line.items()}, len(unmatched)


def _filling_gaps(
    answers: Sequence[Correction], checked: dict[int, Correction], reader: ReviewReader
) -> dict[int, Correction]:
    """Returns the models' answers for lines that no person has labelled, unless two differ."""
    by_line = collections.defaultdict(list)
    for found in map(reader.aliases.of_correction, answers):
        for line in reader.finder.of_kept(found.id, found.text, found.cells):
            is_open = reader.aliases.of_row(reader.data_labels[line]) is None
            if is_open and line not in checked and found.labels is not None:
                by_line[line].append(found)
    return {
        line: rivals[0]
        for line, rivals in sorted(by_line.items())
        if len({labels_digest(rival.labels) for rival in rivals}) == 1
    }


def _prevailing(rivals: list[Correction], reader: ReviewReader) -> Correction:
    """Returns the latest of one row's corrections. Those that none supersedes must agree."""
    latest = [one for one in rivals if not any(_supersedes(other, one, reader) for other in rivals)]
    first, *others = sorted(latest or rivals, key=lambda one: list(Action).index(one.action))
    today = reader.aliases.of_row
    for other in others:
        if labels_digest(today(other.labels)) != labels_digest(today(first.labels)):
            raise _conflict(first, other)
    return first


def _supersedes(later: Correction, earlier: Correction, reader: ReviewReader) -> bool:
    """Tells whether `later` is from a review that was written after `earlier` was applied."""
    showed_it = later.shown_digest in reader.digests(earlier.labels)
    if showed_it and later.written_after > earlier.written_after:
        return True
    return earlier.round <= later.added_after


def _conflict(one: Correction, other: Correction) -> InputError:
    first, second = (listing(found.labels or ()) or "no label" for found in (one, other))
    return InputError(
        f"Two answers differ for the row {shown(one.text)}: {first} in {one.place}, but {second} in"
        f" {other.place}. Make them agree. If a run has taken one from a file that is gone, delete"
        f" its line in that run's {KEPT_FILE}."
    )


def _with_labels(
    table: Table, lines: list[int], labels: list[RowLabels], multi_label: bool
) -> Table:
    values = [row[0] if row and len(row) == 1 and not multi_label else row for row in labels]
    places = np.arange(len(table))
    places[lines] = len(table) + np.arange(len(lines))
    both = pa.chunked_array([*table.columns["label"].chunks, cells.lists([*values, None])])
    return _without_stale_cells(table.with_column("label", both.take(places)), lines)


def _without_stale_cells(table: Table, changed: list[int]) -> Table:
    """Clears a changed line's old path, and a split `unlabelled` that would hide its new label."""
    marked = np.isin(np.arange(len(table)), changed)
    if "path" in table:
        paths = pa.chunked_array([*table.columns["path"].chunks, cells.lists([None])])
        table = table.with_column(
            "path", paths.take(np.where(marked, len(table), range(len(table))))
        )
    if split := table.strings("split"):
        hidden = [SPLIT_NAMES.get(folded(name)) == Split.UNLABELLED for name in split]
        table = table.with_column("split", pc.if_else(marked & hidden, "train", split))
    return table
