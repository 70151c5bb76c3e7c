"""`--corrections`: reviewed files, whose labels replace those of the data."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import cells, sources
from shorttext_jax.data.columns import Column, Kind, folded, listing, shown
from shorttext_jax.data.dataset import SPLIT_NAMES, Split
from shorttext_jax.data.formats import feature_columns, wanted_columns
from shorttext_jax.data.labels import label_key, parse_labels
from shorttext_jax.data.load import with_marks_as_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.data.tables import Table, feature_cells, read_table
from shorttext_jax.data.tree import inner_nodes, own_path, path_key
from shorttext_jax.util.errors import InputError, warn

LIKELY_WRONG, INFORMATIVE = REASONS = "likely wrong", "informative"
ADDED = "reason", "suggested_label", "probability"  # the columns that a review adds

Labels = list[list[str] | None]


class Corrected(NamedTuple):
    table: Table
    checked: list[int]  # the lines whose label a person has given or let stand
    changed: int


def review_name(name: str) -> str:
    """What a column of the data is called in a review."""
    return f"input_{name}" if folded(name) in map(folded, ADDED) else name


def review_columns(options: DataOptions) -> list[Column]:
    """Those that say which row it is and what its label is. A `--format` leaves the usual names."""
    plain = dataclasses.replace(options, format="", feature_columns="")
    columns = wanted_columns(plain, ("text", "label", "id")) + [
        dataclasses.replace(column, required=False) for column in feature_columns(options)
    ]
    advice = "Keep the header that review wrote."
    return [dataclasses.replace(c, name=review_name(c.name), advice=advice) for c in columns]


def corrected(
    table: Table, source: Any, options: DataOptions, classes: Sequence[str] = ()
) -> Corrected:
    """`source` is a table, a path or a glob. Of several files, the later in name order prevails."""
    is_path = isinstance(source, str | os.PathLike)
    given, several = _labels(table, options, classes)
    labels, checked = given.copy(), set[int]()
    known = sorted({*classes, *(name for row in given for name in row or ())})
    options = dataclasses.replace(options, multi_label=options.multi_label or several)
    columns = review_columns(options) + [Column(name, name, Kind.CELL) for name in ADDED[:2]]
    reading, finder = DataOptions(encoding=options.encoding), _Finder(table)
    for part in sources.in_natural_order(str(source)) if is_path else [source]:
        review = read_table(part, columns, reading, "corrections")
        review = with_marks_as_labels(review) if options.label_columns else review
        for line, own in _changes(review, finder, labels, options, known).items():
            labels[line] = own
            checked.add(line)
    new = sorted({name for row in labels for name in row or ()} - set(known))
    if known and (new := [name for name in new if name not in inner_nodes(new, known)]):
        warn(f"Took {listing(new)}, from --corrections, for new classes. Check their spelling.")
    changed = [line for line in checked if labels[line] != given[line]]
    listed = options.multi_label
    values = [row if listed or row is None else "".join(row) for row in labels]
    places = np.arange(len(table))
    places[changed] += len(table)
    both = pa.chunked_array([*table.columns["label"].chunks, cells.lists(values)])
    table = table.with_column("label", both.take(places))
    return Corrected(_without_stale_cells(table, changed), sorted(checked), len(changed))


def _labels(table: Table, options: DataOptions, known: Sequence[str]) -> tuple[Labels, bool]:
    """Each line's labels, and whether any line has several."""
    parsed = parse_labels(table, options, known)
    rows = zip(parsed.matrix.tolil().rows, parsed.form, strict=True)
    labels = [[parsed.names[n] for n in row] if row or form else None for row, form in rows]
    several = bool(options.label_separator or options.label_columns or table.line_per_label)
    return labels, several or any(len(row or ()) > 1 for row in labels)


def _changes(
    review: Table, finder: "_Finder", labels: Labels, options: DataOptions, known: list[str]
) -> dict[int, list[str] | None]:
    """The labels that one reviewed file gives, by the data's line."""
    (given, several), nothing = _labels(review, options, known), [""] * len(review)
    if several and not options.multi_label:
        raise InputError(f"{review.origin} gives a row several labels. Pass --multi_label.")
    reasons, suggestions = (review.strings(role) or nothing for role in ADDED[:2])
    if not options.exact_labels:
        paths = _whole_paths({name for own in given for name in own or ()}, known, review.origin)
        given = [own and [paths.get(name, name) for name in own] for own in given]
    read: list[tuple[int, list[int]]] = []
    unedited = []
    for row, lines in enumerate(finder.lines(review)):
        own, was_labelled = given[row], folded(reasons[row]) == LIKELY_WRONG
        took_suggestion = [label_key(suggestions[row])] == [*map(label_key, own or ())]
        # Copies of a text may disagree. The one that was left as it stood must not change the rest.
        alike = [line for line in lines if labels[line] == own]
        if was_labelled and alike and not took_suggestion:
            unedited.append((row, alike))
        elif was_labelled:  # an edit further down shows that those were read
            read += [*unedited, (row, lines)]
            unedited = []
        elif own is not None:
            read.append((row, lines))
    found: dict[int, list[str] | None] = {}
    for row, lines in read:
        if any(found.setdefault(line, given[row]) != given[row] for line in lines):
            raise InputError(
                f"{review.where(row)} gives a row another label than a line above does. Keep one"
                " of the two."
            )
    return found


def _whole_paths(names: set[str], known: list[str], origin: str) -> dict[str, str]:
    """People type `Green Tea` for `Drinks > Tea > Green Tea`."""
    found, keys = {}, {name: path_key(own_path(name)) for name in known}
    for name in sorted(names - set(known) - inner_nodes(list(names), known).keys()):
        end = path_key(own_path(name))
        whole = [own for own, key in keys.items() if key[-len(end) :] == end]
        if len(whole) > 1:
            raise InputError(f"In {origin}, {shown(name)} may be {listing(whole)}. Write which.")
        found[name] = whole[0] if whole else name
    return found


class _Finder:
    """Finds a reviewed row in the data: by its id, or else by its text and its other columns."""

    def __init__(self, table: Table) -> None:
        self._origin, self._cells = table.origin, feature_cells(table.columns)
        self._keys = text_keys(table.strings("text") or []).tolist()
        self._by_id, self._by_text = collections.defaultdict(list), collections.defaultdict(list)
        for line, name in enumerate(table.strings("id") or ()):
            self._by_id[name].append(line)
        for line, key in enumerate(self._keys):
            self._by_text[key].append(line)

    def lines(self, review: Table) -> list[list[int]]:
        texts, found = review.strings("text") or [], []
        ids, columns = review.strings("id") or [""] * len(texts), feature_cells(review.columns)
        for row, (name, key) in enumerate(zip(ids, text_keys(texts).tolist(), strict=True)):
            by_id, by_text = self._by_id[name] * bool(name), self._by_text[key] * bool(key)
            if by_id and by_text and not set(by_id) & set(by_text):
                raise InputError(
                    f"{review.where(row)} has the id {shown(name)} of one row of {self._origin},"
                    " and the text of another. Correct the id, or empty it."
                )
            for column, own in columns.items():
                same = [line for line in by_text if self._cells[column][line] == own[row]]
                by_text = same or by_text
            if not (by_id or by_text):
                raise InputError(
                    f"{review.where(row)} matches no row of {self._origin}, by its id or by its"
                    f" text, {shown(texts[row])}. Restore its text, or delete the row."
                )
            found.append(by_id or by_text)
        return found


def _without_stale_cells(table: Table, changed: list[int]) -> Table:
    """A changed line's path is its old label's, and the split `unlabelled` hides any label."""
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
