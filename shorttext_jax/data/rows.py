"""From a table's lines to rows: labels are parsed, and the lines of one id are merged."""

import collections
import dataclasses
import unicodedata

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from shorttext_jax.data.cells import as_mask
from shorttext_jax.data.columns import counted, listing, shown
from shorttext_jax.data.tables import Table
from shorttext_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Rows:
    """One row an id, in order of first appearance. A line without an id is a row of its own."""

    texts: list[str]
    ids: list[str] | None
    contexts: list[str] | None
    names: list[str]  # every label, sorted
    labels: sparse.csr_array  # rows × names
    line_labels: sparse.csr_array  # lines × names
    row_of_line: np.ndarray
    first_line: np.ndarray  # of each row


def merge_rows(table: Table, separator: str, warnings: list[str]) -> Rows:
    """Two texts under one id are an error, except in published data."""
    names, line_labels = _parse_labels(table, separator, warnings)
    ids, texts = table.strings("id"), table.columns["text"].to_pylist()
    ids, contexts = ids if ids and any(ids) else None, table.strings("context")
    first_of_line = np.arange(len(table))
    if ids is not None:
        earliest = pc.index_in(table.columns["id"], table.columns["id"]).to_numpy()
        first_of_line = np.where(
            as_mask(pc.equal(table.columns["id"], "")), first_of_line, earliest
        )
    first_line, row_of_line = np.unique(first_of_line, return_inverse=True)
    labels = line_labels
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
        lines, columns = line_labels.nonzero()
        labels = _indicator(row_of_line[lines], columns, (len(first_line), len(names)))
    return Rows(texts, ids, contexts, names, labels, line_labels, row_of_line, first_line)


def _indicator(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows), bool), places), shape)


def _parse_labels(
    table: Table, separator: str, warnings: list[str]
) -> tuple[list[str], sparse.csr_array]:
    cells = pc.struct_field(table.columns["label"], "values").combine_chunks()
    lines, written = pc.list_parent_indices(cells).to_numpy(), pc.list_flatten(cells)
    if separator:
        parts = pc.split_pattern(written, separator)
        lines = lines[pc.list_parent_indices(parts).to_numpy()]
        written = pc.utf8_trim_whitespace(pc.list_flatten(parts))
    filled = pc.not_equal(pc.utf8_trim_whitespace(written), "")
    lines, written = lines[as_mask(filled)], written.filter(filled)
    distinct = pc.unique(written).sort()
    # An accent may be stored as one character or as two, and nobody can see which.
    name_of = {text: unicodedata.normalize("NFC", text).strip() for text in distinct.to_pylist()}
    spellings = collections.defaultdict(list)
    for text in name_of:
        spellings["".join(unicodedata.normalize("NFKC", text).split()).casefold()].append(text)
    if alike := [listing(group) for group in spellings.values() if len(group) > 1]:
        rest = f"; and {len(alike) - 10:,} more" if len(alike) > 10 else ""
        warnings.append(
            f"{table.origin}: some labels differ only in case or spaces: {'; '.join(alike[:10])}"
            f"{rest}. Spaces around a label are ignored, but case and inner spaces are not."
        )
    names = sorted(set(name_of.values()))
    column_of = {name: column for column, name in enumerate(names)}
    columns = np.array([column_of[name] for name in name_of.values()], int)
    columns = columns[pc.index_in(written, distinct).to_numpy()]
    return names, _indicator(lines, columns, (len(table), len(names)))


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
    distinct: dict[int, dict[str, None]] = {}
    for first, line in pairs:
        distinct.setdefault(first, {contexts[first]: None})[contexts[line]] = None
    for first, parts in distinct.items():
        contexts[first] = "\n".join(filter(str.strip, parts))
