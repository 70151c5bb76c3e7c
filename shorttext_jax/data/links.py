"""Edges and interactions: from files to tables of ids, and from ids to sparse matrices."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from shorttext_jax.data.cells import WHOLE, as_mask
from shorttext_jax.data.columns import Column, Kind, counted, shown
from shorttext_jax.data.dataset import Links, LinkTables
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import read_table
from shorttext_jax.util.errors import InputError

# Keys of a table's metadata: its file, and that it came with the data rather than by request.
_ORIGIN, _INCIDENTAL = b"origin", b"incidental"


def read_links(edges: Any, interactions: Any, options: DataOptions) -> LinkTables | None:
    """Reads the edges and the interactions, or returns None if neither is given.

    Each may be a path, a glob or a table in memory. A missing weight stays null.
    """
    tables = LinkTables(
        _read(edges, "edges", ("source", "target", "weight"), "edge_columns", options),
        _read(
            interactions, "interactions", ("id", "item", "count"), "interaction_columns", options
        ),
    )
    return None if tables.edges is None and tables.interactions is None else tables


def listed_edges(ids: pa.ChunkedArray, neighbours: pa.ChunkedArray, origin: str) -> pa.Table:
    """Returns the edges of rows that list their neighbours. Those need not be in the data."""
    edges = {"source": ids.take(pc.list_parent_indices(neighbours))}
    edges["target"] = pc.utf8_trim_whitespace(pc.list_flatten(neighbours))
    edges["weight"] = np.ones(len(edges["source"]), np.float32)
    return pa.table(edges, metadata={_ORIGIN: origin.encode(errors="replace"), _INCIDENTAL: b""})


def as_incidental(tables: LinkTables) -> LinkTables:
    """Returns the same links, marked so that it is no error if none joins known ids."""

    def marked(table: pa.Table | None) -> pa.Table | None:
        if table is None:
            return None
        return table.replace_schema_metadata({**(table.schema.metadata or {}), _INCIDENTAL: b""})

    return LinkTables(marked(tables.edges), marked(tables.interactions))


def links_beyond(tables: LinkTables, ids: list[str]) -> LinkTables | None:
    """Returns the links that name an id outside `ids`, or None if there are none."""

    def beyond(table: pa.Table | None, *ends: str) -> pa.Table | None:
        if table is None:
            return None
        rows = [_rows_of_ids(table[end], pa.array(ids, pa.string())) for end in ends]
        table = table.filter(np.min(rows, axis=0) < 0)
        weights = pc.fill_null(table.column(2), 1)
        return table.set_column(2, table.field(2), weights) if len(table) else None

    found = beyond(tables.edges, "source", "target"), beyond(tables.interactions, "id")
    return None if found == (None, None) else LinkTables(*found)


def resolve_links(tables: LinkTables, ids: list[str]) -> tuple[Links, list[str]]:
    """Returns the graph over the rows of `ids`, and warnings that count what was left out."""
    known = pa.array(ids, pa.string())
    known = pc.if_else(pc.equal(known, ""), None, known)
    warnings: list[str] = []
    edges = sparse.csr_array((len(ids), len(ids)), dtype=np.float32)
    interactions = sparse.csr_array((len(ids), 0), dtype=np.float32)
    items: list[str] = []
    if tables.edges is not None and len(tables.edges):
        edges = _edge_matrix(tables.edges, known, warnings)
    if tables.interactions is not None and len(tables.interactions):
        interactions, items = _interaction_matrix(tables.interactions, known, warnings)
    return Links(edges, interactions, items), warnings


def renumbered(
    matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Returns the matrix with row i moved to `rows[i]`, and column j to `columns[j]`."""
    entries = matrix.tocoo()
    return sparse.csr_array((entries.data, (rows[entries.row], columns[entries.col])), shape)


def _read(
    source: Any, name: str, roles: tuple[str, str, str], flag: str, options: DataOptions
) -> pa.Table | None:
    if source is None or (isinstance(source, str) and not source):
        return None
    given = options.listed(flag)
    names = [*given, *roles[len(given) :]]
    advice = "Name its columns with --{}={},{}[,{}].".format(flag, *map(str.upper, roles))
    columns = [Column(roles[i], names[i], Kind.ID, True, advice) for i in (0, 1)]
    if names[2] not in names[:2]:
        columns.append(Column(roles[2], names[2], Kind.WEIGHT, len(given) == 3, advice))
    table = read_table(source, columns, DataOptions(encoding=options.encoding), name)
    links = table.columns
    if roles[2] not in table:
        links = links.append_column(roles[2], pa.array(np.ones(len(table), np.float32)))
    return links.replace_schema_metadata({_ORIGIN: table.origin.encode(errors="replace")})


def _rows_of(names: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """Returns each name's index in `known` as int32, or -1 if it is not there."""
    return pc.fill_null(pc.index_in(names, known, skip_nulls=True), -1).to_numpy()


def _rows_of_ids(ids: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """Returns each id's index in `known`, or -1.

    An id such as 7.0 that matches nothing is tried as 7, since pandas writes a column of integers
    with gaps in that way.
    """
    rows = _rows_of(ids, known).copy()
    if (missing := rows < 0).any():
        whole = [
            pc.replace_substring_regex(names, WHOLE, r"\1")
            for names in (ids.filter(missing), known)
        ]
        rows[missing] = _rows_of(*whole)
    return rows


def _usable(
    table: pa.Table,
    noun: str,
    ends: dict[str, np.ndarray],
    faults: dict[str, np.ndarray],
    warnings: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Returns which links to keep, and their weights. The warnings count each other link once."""
    metadata = table.schema.metadata or {}
    origin = metadata.get(_ORIGIN, f"{noun}s".encode()).decode()
    keep = np.logical_and.reduce([rows >= 0 for rows in ends.values()])
    if not keep.all():
        first = int(keep.argmin())
        example = shown(
            next(table[end][first].as_py() or "" for end in ends if ends[end][first] < 0)
        )
        swapped = noun == "interaction" and keep.mean() < 0.5
        hint = " In --interaction_columns, the column of ids comes first." if swapped else ""
        if not keep.any() and _INCIDENTAL not in metadata:
            raise InputError(
                f"{origin}: no {noun} is left, since each names an id that the data lacks, such as"
                f" {example}. Use the values of the data's id column.{hint}"
            )
        warnings.append(
            f"{origin}: left out {counted(int((~keep).sum()), noun)} of {len(keep):,} with an"
            f" unknown id, such as {example}.{hint}"
        )
    weight = "weight" if noun == "edge" else "count"
    weights = pc.fill_null(table[weight], 1).to_numpy()
    for fault, faulty in {**faults, f"with a {weight} of 0": weights <= 0}.items():
        if count := int((keep & faulty).sum()):
            warnings.append(f"{origin}: left out {counted(count, noun)} {fault}.")
            keep &= ~faulty
    if missing := table[weight].null_count:
        warnings.append(f"{origin}: took 1 as the {weight} of {counted(missing, noun)} with none.")
    return keep, weights[keep]


def _edge_matrix(table: pa.Table, known: pa.Array, warnings: list[str]) -> sparse.csr_array:
    """Returns the symmetric matrix of the edges. A repeated edge has its largest weight."""
    size = len(known)
    ends = {end: _rows_of_ids(table[end], known) for end in ("source", "target")}
    loops = {"from a row to itself (self-loops)": ends["source"] == ends["target"]}
    keep, weights = _usable(table, "edge", ends, loops, warnings)
    # One number an unordered pair, so that sorting brings repeats and reverses together.
    pairs = np.minimum(*ends.values())[keep].astype(np.int64) * size
    pairs += np.maximum(*ends.values())[keep]
    del ends
    order = np.argsort(pairs)
    pairs, weights = pairs[order], weights[order]
    del order
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    pairs, weights = pairs[starts], np.maximum.reduceat(weights, starts)
    del starts
    offsets = np.searchsorted(pairs, np.arange(size + 1) * size).astype(np.int32)
    columns = (pairs % max(size, 1)).astype(np.int32)
    del pairs
    upper = sparse.csr_array((weights, columns, offsets), (size, size), dtype=np.float32)
    return sparse.csr_array(upper + upper.T)


def _interaction_matrix(
    table: pa.Table, known: pa.Array, warnings: list[str]
) -> tuple[sparse.csr_array, list[str]]:
    """Returns the rows × items matrix of summed counts, and the items' names."""
    rows = _rows_of_ids(table["id"], known)
    empty = {"with no item": as_mask(pc.equal(table["item"], ""))}
    keep, counts = _usable(table, "interaction", {"id": rows}, empty, warnings)
    names = table["item"].filter(pa.array(keep))
    items = pc.unique(names).sort()
    # Adding up in float64 keeps the sums from depending on the order of the rows.
    entries = (counts.astype(np.float64), (rows[keep], _rows_of(names, items)))
    matrix = sparse.csr_array(entries, (len(known), len(items)))
    return matrix.astype(np.float32), items.to_pylist()
