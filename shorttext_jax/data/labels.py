"""Turning label cells, as people and their tools write them, into classes."""

import ast
import collections
import dataclasses
import json
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from shorttext_jax.data import cells, tree
from shorttext_jax.data.cells import Form, as_mask
from shorttext_jax.data.columns import counted, folded, listing, shown
from shorttext_jax.data.dataset import SPLIT_NAMES, Split
from shorttext_jax.data.label_signs import check_joined
from shorttext_jax.data.namesakes import namesakes
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import Table
from shorttext_jax.util.characters import normalize
from shorttext_jax.util.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"{_QUOTED}|{_NUMBER.pattern}")
_BETWEEN_ITEMS = re.compile(r"\[[\s,]*\]|\([\s,]*\)|\{[\s,]*\}")
_LONGEST_LIST = 20_000  # characters
_ERROR_VALUE = re.compile(r"#(N/A|NAME\?|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC)!)")


@dataclasses.dataclass(frozen=True)
class Labels:
    """The labels of a table's lines."""

    names: list[str]  # sorted
    matrix: sparse.csr_array  # lines × names
    form: np.ndarray  # of each line's cell
    notes: list[str]  # what was merged or dropped
    sizes: np.ndarray  # how many labels each line has, before a class map merges or retires any


def label_key(label: str) -> str:
    """Returns a key that is the same for every spelling of one class.

    Case and spacing are ignored, and 1.0 is 1. But 1.10 is not 1.1, and 007 is not 7.
    """
    if ">" in label:
        key = tree.written(tree.path_key(tree.own_path(label)))
    else:  # The same, but several times as fast, which counts for a long list of classes.
        key = " ".join(normalize(label).split())
    return re.sub(cells.WHOLE, r"\1", key) if "." in key else key


def parse_labels(table: Table, options: DataOptions, known: Sequence[str] = ()) -> Labels:
    """Returns each line's classes. A name or a former label is read as the class that it means."""
    labels = written_labels(table, options, known)
    if not (aliases := options.aliases):
        return labels
    current = [aliases.current(name, table.origin) for name in labels.names]
    column_of = {name: column for column, name in enumerate(sorted(set(filter(None, current))))}
    places = np.array([column_of.get(name or "", -1) for name in current], int)
    matrix = moved_columns(labels.matrix, places, len(column_of))
    is_emptied = (labels.sizes > 0) & (np.diff(matrix.indptr) == 0)
    notes = labels.notes.copy()
    if retired := [labels.names[column] for column in np.flatnonzero(places < 0)]:
        rows = counted(int(is_emptied.sum()), "row")
        notes.append(f"dropped the retired {listing(retired)}, which leaves {rows} unlabelled")
    form = np.where(is_emptied, Form.SINGLE, labels.form)
    return Labels(list(column_of), matrix, form, notes, labels.sizes)


def written_labels(table: Table, options: DataOptions, known: Sequence[str] = ()) -> Labels:
    """Returns each line's labels. One that matches a `known` class takes that class's spelling."""
    if aliases := options.aliases:  # A former label is read as it was when it was a class.
        known = [*(old for old, _ in aliases.class_map.changes), *known]
    column, notes = table.columns["label"].combine_chunks(), list[str]()
    if not options.exact_labels:
        try:
            column = _from_indicators(_with_parsed_lists(column, known))
        except cells.CellError as error:
            raise InputError(f"{table.where(error.index)}: the label {error}.") from None
    values, form = column.field("values"), column.field("form").to_numpy()
    lines, written = pc.list_parent_indices(values).to_numpy(), pc.list_flatten(values)
    # A bar is what joins the labels of a multi-label model's own output.
    has_bars = options.multi_label and known and not any("|" in name for name in known)
    for separator in filter(None, [options.label_sign, "|" if has_bars else ""]):
        parts = pc.split_pattern(written, separator)
        lines, written = lines[pc.list_parent_indices(parts).to_numpy()], pc.list_flatten(parts)
    encoded = written.dictionary_encode()
    # An accent may be stored as one character or as two, and nobody can see which.
    spellings = [unicodedata.normalize("NFC", s).strip() for s in encoded.dictionary.to_pylist()]
    places, counts = encoded.indices.to_numpy(), collections.Counter[str]()
    for spelling, count in zip(spellings, np.bincount(places).tolist(), strict=True):
        counts[spelling] += count
    del counts[""]
    name_of = {spelling: spelling for spelling in counts}
    if not options.exact_labels:
        name_of = _classes(counts, known, notes)
    names = sorted(set(name_of.values()))
    if not (options.exact_labels or options.label_separator):
        named = [name for name in names if aliases.meanings(name)] if aliases else []
        notes += check_joined(names, [*known, *named], table.origin)
    column_of = {name: column for column, name in enumerate(names)}
    columns = np.array([column_of.get(name_of.get(s, ""), -1) for s in spellings], int)[places]
    lines, columns = lines[columns >= 0], columns[columns >= 0]
    if "path" in table and not options.exact_labels:
        names, columns = _parted_by_path(table, names, lines, columns, known, notes)
    matrix = indicator(lines, columns, (len(table), len(names)))
    return Labels(names, matrix, form, notes, np.diff(matrix.indptr))


def line_paths(table: Table) -> tuple[list[tree.Path], np.ndarray]:
    """Returns the distinct paths of the taxonomy column, and each line's index among them."""
    written = pc.binary_join(pc.struct_field(table.columns["path"], "values"), ">")
    spellings = pc.unique(written)
    paths = [tuple(filter(None, map(str.strip, path.split(">")))) for path in spellings.to_pylist()]
    return paths, pc.index_in(written, spellings).to_numpy()


def indicator(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Returns a boolean matrix that is true at these rows and columns."""
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows), bool), places), shape)


def moved_columns(labels: sparse.csr_array, places: np.ndarray, width: int) -> sparse.csr_array:
    """Returns the labels with each column moved to its place. The place -1 drops a column."""
    rows, columns = labels.nonzero()
    kept = places[columns] >= 0
    return indicator(rows[kept], places[columns[kept]], (labels.shape[0], width))


def _with_parsed_lists(column: pa.StructArray, known: Sequence[str]) -> pa.StructArray:
    """Turns each list that was saved as text, such as `['a', 'b']`, back into a list."""
    written = pc.utf8_trim_whitespace(pc.unique(pc.list_flatten(column.field("values"))))
    bracketed = written.filter(pc.match_substring_regex(written, r"^[\[({]")).to_pylist()
    parsed = {text: _parsed(text) for text in set(bracketed).difference(known)}
    # Numbers in brackets are a range, as in [0, 10], unless every label is a list.
    others = set(written.to_pylist()) - {"", *(t for t, cell in parsed.items() if cell is not None)}
    lists = {
        text: cell
        for text, cell in parsed.items()
        if cell is not None and not (others and cell and not re.search("['\"]", text))
    }
    if not lists:
        return column
    rows = zip(column.field("values").to_pylist(), column.field("form").to_pylist(), strict=True)
    return cells.lists(
        [
            values if form else lists.get("".join(values).strip(), "".join(values))
            for values, form in rows
        ]
    )


def _parsed(text: str) -> Any:
    """Returns the list or dict that JSON, Python or NumPy printed as `text`, or else None."""
    if len(text) > _LONGEST_LIST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as "\d"
            if _BETWEEN_ITEMS.fullmatch(_ITEM.sub("", text)):
                return [_literal(item[0]) for item in _ITEM.finditer(text)]
            found = _literal(text) if text.startswith("{") else None
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _literal(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def _from_indicators(column: pa.StructArray) -> pa.StructArray:
    """Reads lists of 1 and 0, if all have one length, as marks for classes 0, 1, 2 and so on."""
    values = column.field("values")
    listed = column.field("form").to_numpy() == Form.LIST
    lengths = pc.list_value_length(values).to_numpy()
    widths = set(lengths[listed].tolist()) - {0}
    if len(widths) != 1 or (width := widths.pop()) < 2:
        return column
    marks = set(pc.unique(pc.list_flatten(values.filter(listed))).to_pylist())
    singles = as_mask(pc.not_equal(pc.list_flatten(values.filter(~listed)), ""))
    if singles.any() or not marks <= {"0", "1", "0.0", "1.0", "0.", "1.", "true", "false"}:
        return column
    return cells.lists(
        [
            {str(at): mark for at, mark in enumerate(row)} if len(row) == width else None
            for row in values.to_pylist()
        ]
    )


def _classes(counts: Mapping[str, int], known: Sequence[str], notes: list[str]) -> dict[str, str]:
    """Returns the class of each spelling, leaving out those that mean "no label", such as #N/A."""
    missing = {spelling for spelling in counts if _ERROR_VALUE.fullmatch(spelling)}
    not_numbers = {spelling for spelling in counts if spelling.lower() in ("nan", "<na>")}
    rest = {*counts, *known} - missing - not_numbers
    if rest and all(map(_NUMBER.fullmatch, rest)):
        missing |= not_numbers
    if missing := missing - set(known):
        rows = counted(sum(counts[spelling] for spelling in missing), "row")
        notes.append(f"took {listing(sorted(missing))} for no label, in {rows}")
    by_key = collections.defaultdict(list)
    for spelling in sorted(counts.keys() - missing, key=lambda name: (-counts[name], name)):
        by_key[label_key(spelling)].append(spelling)
    of_model, exact = {label_key(name): name for name in known}, set(known)
    name_of = {
        spelling: spelling if spelling in exact else of_model.get(key, alike[0])
        for key, alike in by_key.items()
        for spelling in alike
    }
    if merged := [f"{shown(s)} as {shown(name)}" for s, name in name_of.items() if s != name]:
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        notes.append(f"read {', '.join(merged[:5])}{more}; --exact_labels keeps them apart")
    return name_of


def _parted_by_path(
    table: Table,
    names: list[str],
    lines: np.ndarray,
    labels: np.ndarray,
    known: Sequence[str],
    notes: list[str],
) -> tuple[list[str], np.ndarray]:
    """Makes a name that stands under several parents into a class for each parent.

    `labels` holds indices into `names`, and `lines` the line of each. Returns the new names and
    indices.
    """
    paths, path_of_line = line_paths(table)
    alone = np.bincount(lines)[lines] == 1
    codes, pair_of_label = np.unique(
        (labels * len(paths) + path_of_line[lines]) * 2 + alone, return_inverse=True
    )
    # Test rows have no vote, since they must not change the model's classes.
    parts = table.strings("split") or [""] * len(table)
    votes = {part: SPLIT_NAMES.get(folded(part)) != Split.TEST for part in set(parts)}
    has_vote = np.array([votes[part] for part in parts], bool)[lines]
    sizes = np.bincount(pair_of_label[has_vote], minlength=len(codes))
    pairs, counts = [], collections.Counter[tuple[str, tree.Path]]()
    for code, size in zip(codes.tolist(), sizes.tolist(), strict=True):
        label, place = divmod(code // 2, len(paths))
        name, path = names[label], paths[place]
        # One path beside several labels belongs to the label that it ends in.
        belongs = code % 2 or tree.path_key(path[-1:]) == tree.path_key((name,))
        pairs.append((name, path if belongs else ()))
        counts[pairs[-1]] += size
    if not (parted := namesakes(counts, known)):
        return names, labels
    if new := sorted(set(parted.values()) - set(known)):
        notes.append(f"one name under several parents is a class under each: {listing(new)}")
    classes = [parted.get(pair, pair[0]) for pair in pairs]
    column_of = {name: column for column, name in enumerate(sorted(set(classes)))}
    return list(column_of), np.array([column_of[name] for name in classes])[pair_of_label]
