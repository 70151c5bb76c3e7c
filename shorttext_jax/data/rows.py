"""From a table's lines to rows: labels are parsed, and the lines of one id are merged."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from shorttext_jax.data.cells import Form, as_mask
from shorttext_jax.data.columns import counted, shown
from shorttext_jax.data.dataset import Cells
from shorttext_jax.data.labels import Labels, indicator, parse_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import Table, feature_cells
from shorttext_jax.util.errors import InputError


@dataclasses.dataclass(frozen=True)
class MergedRows:
    """A table's rows once the lines of each id are merged, in order of first appearance.

    A line without an id is a row by itself.
    """

    texts: list[str]
    ids: list[str] | None
    contexts: list[str] | None
    columns: Cells
    names: list[str]  # every label, sorted
    labels: sparse.csr_array  # rows × names
    line_labels: sparse.csr_array  # lines × names
    row_of_line: np.ndarray
    first_line: np.ndarray  # of each row
    multi_label: np.ndarray  # whether each row's labels cannot be read as one label
    listed: np.ndarray  # whether each row's labels are a list, which may be empty
    notes: list[str]

    def labelled(self, multi_label: bool) -> np.ndarray:
        """Returns whether each row is labelled.

        With `multi_label`, an empty list counts: it says that the row has none of the classes.
        """
        return (np.diff(self.labels.indptr) > 0) | (self.listed & multi_label)

    def label_lists(self, multi_label: bool) -> list[list[str] | None]:
        """Returns the names of each row's labels, or None for an unlabelled row."""
        rows = zip(self.labels.tolil().rows, self.labelled(multi_label), strict=True)
        return [[self.names[label] for label in row] if given else None for row, given in rows]


def merge_rows(
    table: Table, options: DataOptions, warnings: list[str], known: Sequence[str] = ()
) -> MergedRows:
    """Parses the table's labels, and merges the lines of each id into one row.

    Two texts or two single labels under one id are an error. In published data the first is kept,
    and `warnings` gains a line.
    """
    parsed = parse_labels(table, options, known)
    names, line_labels = parsed.names, parsed.matrix
    several = (parsed.sizes > 1) | ((parsed.sizes == 0) & (parsed.form == Form.MARKS))
    ids, texts = table.strings("id"), table.columns["text"].to_pylist()
    ids, contexts = ids if ids and any(ids) else None, table.strings("context")
    first_of_line = np.arange(len(table))
    if ids is not None:
        earliest = pc.index_in(table.columns["id"], table.columns["id"]).to_numpy()
        first_of_line = np.where(
            as_mask(pc.equal(table.columns["id"], "")), first_of_line, earliest
        )
    first_line, row_of_line = np.unique(first_of_line, return_inverse=True)
    labels, features = line_labels, feature_cells(table.columns)
    if ids is not None and len(first_line) < len(table):
        repeats = np.flatnonzero(first_of_line != np.arange(len(table)))
        pairs = list(zip(first_of_line[repeats].tolist(), repeats.tolist(), strict=True))
        if conflicts := _merge_texts(texts, pairs):
            first, line = conflicts[0]
            if not table.published:
                raise InputError(
                    f"{table.where(line)}: id {shown(ids[line])} has the text {shown(texts[line])},"
                    f" but {shown(texts[first])} at {table.where(first)}. Give each text its own"
                    " id, or ignore the ids with --id_column=."
                )
            warnings.append(
                f"{table.origin}: kept the first text of {counted(len(dict(conflicts)), 'id')}"
                f" with several, such as {shown(ids[line])}."
            )
        ids, texts = [ids[line] for line in first_line], [texts[line] for line in first_line]
        if contexts is not None:
            _merge_contexts(contexts, pairs)
            contexts = [contexts[line] for line in first_line]
        for name, cells in features.items():
            _merge_texts(cells, pairs)  # the first cell that is filled counts
            features[name] = [cells[line] for line in first_line]
        allowed = options.multi_label or options.label_separator or table.line_per_label
        if not (allowed or several.any()):
            line_labels = _one_label_each(table, parsed, row_of_line, warnings)
        lines, columns = line_labels.nonzero()
        labels = indicator(row_of_line[lines], columns, (len(first_line), len(names)))
    multi_label = (np.bincount(row_of_line, several) > 0) | (np.diff(labels.indptr) > 1)
    listed = np.bincount(row_of_line, parsed.form != Form.SINGLE) > 0
    return MergedRows(
        texts,
        ids,
        contexts,
        features,
        names,
        labels,
        line_labels,
        row_of_line,
        first_line,
        multi_label,
        listed,
        parsed.notes,
    )


def _one_label_each(
    table: Table, parsed: Labels, row_of_line: np.ndarray, warnings: list[str]
) -> sparse.csr_array:
    """Returns the lines' labels, without those that contradict an earlier line of the same id."""
    lines, columns = parsed.matrix.nonzero()
    _, first, row_of_label = np.unique(row_of_line[lines], return_index=True, return_inverse=True)
    agreeing = columns == columns[first[row_of_label]]
    if agreeing.all():
        return parsed.matrix
    later = int(agreeing.argmin())
    earlier, name = first[row_of_label[later]], shown(table.columns["id"][lines[later]].as_py())
    count = counted(len(np.unique(row_of_label[~agreeing])), "id")
    if not table.published:
        old, new = (shown(parsed.names[columns[place]]) for place in (earlier, later))
        raise InputError(
            f"{table.where(int(lines[later]))}: id {name} has the label {new}, but {old} at"
            f" {table.where(int(lines[earlier]))} ({count} with several labels in all). Correct"
            " the wrong row, or pass --multi_label if a row may have several labels."
        )
    warnings.append(
        f"{table.origin}: kept the first label of {count} with several, such as {name}."
        " --multi_label keeps them all."
    )
    return indicator(lines[agreeing], columns[agreeing], parsed.matrix.shape)


def _merge_texts(texts: list[str], pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Fills each first line's empty text from a repeat, and returns the pairs that disagree."""
    conflicts = []
    for first, line in pairs:
        if not texts[first].strip():
            texts[first] = texts[line]
        elif texts[line].split() not in ([], texts[first].split()):
            conflicts.append((first, line))
    return conflicts


def _merge_contexts(contexts: list[str], pairs: list[tuple[int, int]]) -> None:
    """Gives each id's first line the distinct contexts of all its lines."""
    distinct: dict[int, dict[str, None]] = {}
    for first, line in pairs:
        distinct.setdefault(first, {contexts[first]: None})[contexts[line]] = None
    for first, parts in distinct.items():
        contexts[first] = "\n".join(filter(str.strip, parts))
