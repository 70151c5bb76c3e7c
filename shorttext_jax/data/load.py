"""Reading `--data` for training, for predicting and for evaluating."""

import dataclasses
from collections.abc import Sequence

import pyarrow.compute as pc

from shorttext_jax.data.assemble import assemble, require_ids
from shorttext_jax.data.columns import Column
from shorttext_jax.data.dataset import Dataset, LinkTables, Query
from shorttext_jax.data.formats import ROLES, wanted_columns
from shorttext_jax.data.links import listed_edges, read_links
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.rows import merge_rows
from shorttext_jax.data.summary import Summary
from shorttext_jax.data.tables import Table, read_table
from shorttext_jax.errors import InputError


def load_dataset(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> tuple[Dataset, Summary]:
    table, links = read_training_files(data, options, edges=edges, interactions=interactions)
    return assemble(table, options, links)


def read_training_files(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> tuple[Table, LinkTables | None]:
    table = read_data(data, options, ROLES)
    links = _read_links(table, options, edges, interactions)
    if links is not None:
        for source, given in ((edges, links.edges), (interactions, links.interactions)):
            if source and given is not None and not len(given):
                raise InputError(f"{source} has no rows. Add some, or train without it.")
    return table, links


def load_query(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> Query:
    """One row for each row of the input, in order."""
    table = read_data(data, options, ("text", "id"))
    links = _read_links(table, options, edges, interactions)
    return Query(table.columns["text"].to_pylist(), table.strings("id"), links)


def load_labelled(
    data: str, options: DataOptions, *, edges: str = "", interactions: str = ""
) -> tuple[Query, list[list[str]], list[str]]:
    """The rows merged by id, whatever their split; each row's label names; and warnings."""
    table = read_data(data, options, ("text", "label", "id"))
    warnings = [f"Left out {what}." for what in table.left_out]
    rows = merge_rows(table, options.label_separator, warnings)
    if not rows.names:
        raise InputError(f"{data} has no labelled rows. Fill in labels, or check --label_column.")
    labels = [[rows.names[index] for index in row] for row in rows.labels.tolil().rows]
    query = Query(rows.texts, rows.ids, _read_links(table, options, edges, interactions))
    return query, labels, warnings


def read_data(
    data: str, options: DataOptions, roles: Sequence[str], more: Sequence[Column] = ()
) -> Table:
    columns = [*wanted_columns(options, roles), *more]
    if str(data).startswith("tfds:"):
        from shorttext_jax.data.tfds import read_tfds  # slow to import, and optional

        table = read_tfds(data, columns, options)
    else:
        table = read_table(data, columns, options, "data")
    if not len(table):
        raise InputError(f"{table.origin} has no rows. Name a file that has some.")
    if "year" in table and "id" in table:
        titles, years = table.columns["id"], table.columns["year"]
        ids = pc.binary_join_element_wise(titles, " (", years, ")", "")
        ids = pc.if_else(pc.or_(pc.equal(titles, ""), pc.equal(years, "")), titles, ids)
        table = dataclasses.replace(
            table, columns=table.columns.drop("id").append_column("id", ids)
        )
    return table


def _read_links(
    table: Table, options: DataOptions, edges: str, interactions: str
) -> LinkTables | None:
    """The links that were asked for. Without `edges`, a format's own graph is used."""
    if edges or interactions:
        require_ids(table.strings("id"), table.origin)
    links = read_links(edges, interactions, options)
    if not edges and "neighbours" in table and "id" in table:
        neighbours = pc.struct_field(table.columns["neighbours"], "values")
        own = listed_edges(table.columns["id"], neighbours, table.origin)
        own = own.filter(pc.not_equal(own["target"], ""))
        if len(own):
            return dataclasses.replace(links or LinkTables(), edges=own)
    return links
