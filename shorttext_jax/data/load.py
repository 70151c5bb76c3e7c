"""Reading `--data` for training, for predicting and for evaluating."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shorttext_jax.data import cells
from shorttext_jax.data.assemble import assemble, label_sources, require_ids
from shorttext_jax.data.columns import Column, counted, folded
from shorttext_jax.data.dataset import Dataset, LinkTables, Query
from shorttext_jax.data.formats import NEW_ROWS, ROLES, wanted_columns
from shorttext_jax.data.label_columns import VERDICT, with_marks_as_labels, without_rejected_labels
from shorttext_jax.data.labels import parse_labels
from shorttext_jax.data.links import listed_edges, read_links
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.rows import merge_rows
from shorttext_jax.data.source_column import JUDGES, SOURCE
from shorttext_jax.data.summary import Summary
from shorttext_jax.data.tables import Table, concatenated, gather, query_of, read_parts, read_table
from shorttext_jax.data.tree import inner_nodes
from shorttext_jax.util.errors import InputError

_FEWEST_SPACED_ROWS = 5


def load_dataset(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> tuple[Dataset, Summary]:
    """Returns the rows of `data`, split for training, and a summary of them."""
    table, links = read_training_files(data, options, edges=edges, interactions=interactions)
    return assemble(table, options, links)


def read_training_files(
    data: str,
    options: DataOptions,
    *,
    edges: str = "",
    interactions: str = "",
    validation_data: str = "",
    test_data: str = "",
    needs_labels: bool = True,
) -> tuple[Table, LinkTables | None]:
    """Returns one table of the training and held-out files, and the graph's tables.

    Without `needs_labels`, `data` may lack the default label column, or be "" for no rows.
    """
    if data or needs_labels:
        table = read_data(data, options, ROLES, needs_labels=needs_labels)
    else:
        table = gather([], wanted_columns(DataOptions(), ROLES), "--classes", [])
    if parts := {k: v for k, v in (("validation", validation_data), ("test", test_data)) if v}:
        held_out = [
            _in_split(read_data(source, dataclasses.replace(options, split_column=""), ROLES), part)
            for part, source in parts.items()
        ]
        if "split" not in table:
            table = _in_split(table, "train", needs_labels=needs_labels)
        table = concatenated([table, *held_out])
    links = links_of(table, options, edges, interactions)
    if links is not None:
        for source, given in ((edges, links.edges), (interactions, links.interactions)):
            if source and given is not None and not len(given):
                raise InputError(f"{source} has no rows. Add some, or train without it.")
    return table, links


def load_query(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> Query:
    """Returns the rows to classify, one for each row of the input, in order."""
    table = read_data(data, options, NEW_ROWS)
    return query_of(table.columns, links_of(table, options, edges, interactions))


def load_labelled(
    data: str,
    options: DataOptions,
    classes: Sequence[str] = (),
    *,
    edges: str = "",
    interactions: str = "",
    needs_labels: bool = True,
) -> tuple[Query, list[list[str] | None], list[str]]:
    """Returns the rows to score a model on, their labels, and any warnings.

    Rows of one id are merged, and the split column is ignored. An unlabelled row's labels are None.
    """
    table = read_data(data, options, (*NEW_ROWS, "label"), needs_labels=needs_labels, known=classes)
    warnings = [f"Left out {what}." for what in table.left_out]
    rows = merge_rows(table, options, warnings, classes)
    labels = rows.label_lists(options.multi_label)
    if not (options.multi_label or options.exact_labels):
        inner = inner_nodes(sorted(set(rows.names) - set(classes)), classes)
        if options.aliases:
            inner |= options.aliases.inner_nodes(set(rows.names) - set(classes))
        if partial := [row for row, names in enumerate(labels) if names and names[0] in inner]:
            warnings.append(f"Left out {counted(len(partial), 'row')} labelled with an inner node.")
        for row in partial:
            labels[row] = None
    if (sources := label_sources(table, rows)) is not None:
        swayed = [row for row, given in enumerate(labels) if given and not JUDGES[sources[row]]]
        if swayed:
            count = counted(len(swayed), "label")
            warnings.append(f"Left out {count} that a model gave or suggested, by {SOURCE.name}.")
        for row in swayed:
            labels[row] = None
    if needs_labels and all(row is None for row in labels):
        raise InputError(f"{data} has no labelled rows. Fill in labels, or check --label_column.")
    warnings += [f"{data}: {note}." for note in rows.notes]
    query = Query(rows.texts, rows.ids, links_of(table, options, edges, interactions), rows.columns)
    return query, labels, warnings


def as_trained(data: str, options: DataOptions, classes: Sequence[str]) -> bool:
    """Returns whether a new file has the same layout as a training file that had no header.

    It does if cutting it in the same way gives labels that are mostly among the model's `classes`.
    """
    try:
        first = next(read_parts(data, wanted_columns(options, ("text", "label")), options))
        first = with_marks_as_labels(first, classes) if options.label_columns else first
        labels = parse_labels(first, options, classes)
    except (InputError, StopIteration):
        return False
    rows = labels.matrix.sum(axis=0)
    known = rows[np.isin(labels.names, classes)].sum()
    # Any line can be cut at a space, and a plain text may begin with a class's name.
    return bool(known >= max(rows.sum() / 2, _FEWEST_SPACED_ROWS * (options.delimiter == " ")))


def read_data(
    data: str,
    options: DataOptions,
    roles: Sequence[str],
    more: Sequence[Column] = (),
    *,
    needs_labels: bool = True,
    known: Sequence[str] = (),
) -> Table:
    """Returns the columns of `data` that have these `roles`, and any `more` columns.

    `known` are a model's classes, which help to tell what `--label_columns` hold.
    """
    # A row's path tells apart classes of one name, so it is read wherever labels are.
    roles = [*roles, "path"] if "label" in roles and "path" not in roles else roles
    columns = wanted_columns(options, roles, needs_labels=needs_labels)
    named = {folded(name) for column in columns for name in (column.name, *column.parts)}
    if "label" in roles:
        columns += [column for column in (VERDICT, SOURCE) if folded(column.name) not in named]
    columns += more
    if str(data).startswith("tfds:"):
        from shorttext_jax.data.tfds import read_tfds  # slow to import, and optional

        table = read_tfds(data, columns, options)
    else:
        table = read_table(data, columns, options, "data")
    if not len(table):
        raise InputError(f"{table.origin} has no rows. Name a file that has some.")
    if "label" in roles and "label" not in table:
        table = table.with_column("label", cells.lists(pa.nulls(len(table), pa.string())))
    if "year" in table and "id" in table:
        titles, years = table.columns["id"], table.columns["year"]
        ids = pc.binary_join_element_wise(titles, " (", years, ")", "")
        ids = pc.if_else(pc.or_(pc.equal(titles, ""), pc.equal(years, "")), titles, ids)
        table = table.with_column("id", ids)
    if "label" in roles and options.label_columns:
        table = with_marks_as_labels(table, known)
    return without_rejected_labels(table)


def _in_split(table: Table, part: str, *, needs_labels: bool = True) -> Table:
    """Returns the table with every row assigned to one part of the split."""
    labels = pc.struct_field(table.columns["label"], "values")
    if needs_labels and not any(map(str.strip, pc.unique(pc.list_flatten(labels)).to_pylist())):
        raise InputError(f"{table.origin} has no labels, so it cannot give {part} rows.")
    return table.with_column("split", pa.repeat(part, len(table)))


def links_of(
    table: Table, options: DataOptions, edges: str, interactions: str
) -> LinkTables | None:
    """Returns the edges and interactions, or None if there are none.

    Without `edges`, the edges come from the data itself, if its `--format` lists neighbours.
    """
    if edges or interactions:
        require_ids(table.strings("id"), table.origin)
    links = read_links(edges, interactions, options)
    if not edges and "neighbours" in table and "id" in table:
        neighbours = pc.struct_field(table.columns["neighbours"], "values")
        listed = listed_edges(table.columns["id"], neighbours, table.origin)
        listed = listed.filter(pc.not_equal(listed["target"], ""))
        if len(listed):
            return dataclasses.replace(links or LinkTables(), edges=listed)
    return links
