import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.data.links import read_links, resolve_links
from shorttext_jax.data.load import load_dataset, load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

IDS = ["1", "2", "", "3", ""]
names = st.sampled_from(["1", "2", "3", "", "unknown"])
triples = st.lists(st.tuples(names, names, st.sampled_from([None, 0, 0.5, 2])), max_size=12)


def resolved(edges=None, interactions=None, **options):
    return resolve_links(read_links(edges, interactions, DataOptions(**options)), IDS)


@seeded
@given(triples)
def test_edges_match_a_loop_over_the_rows(rows):
    rows = [*rows, ("1", "1", 1)]
    expected = np.zeros((5, 5))
    for source, target, weight in rows:
        if source != target and {source, target} <= {"1", "2", "3"}:
            i, j = IDS.index(source), IDS.index(target)
            expected[i, j] = expected[j, i] = max(expected[i, j], 1 if weight is None else weight)
    links, _ = resolved(pd.DataFrame(rows, columns=["source", "target", "weight"]))
    np.testing.assert_array_equal(links.edges.toarray(), expected)
    assert (links.edges.dtype, links.edges.nnz) == (np.float32, np.count_nonzero(expected))
    assert links.interactions.shape == (5, 0)


@seeded
@given(triples)
def test_interactions_match_a_loop_over_the_rows(rows):
    rows = [*rows, ("1", "", 1)]
    kept = [row for row in rows if row[0] in ("1", "2", "3") and row[1] and row[2] != 0]
    items = sorted({item for _, item, _ in kept})
    expected = np.zeros((5, len(items)))
    for key, item, count in kept:
        expected[IDS.index(key), items.index(item)] += count or 1
    links, _ = resolved(None, pd.DataFrame(rows, columns=["id", "item", "count"]))
    np.testing.assert_array_equal(links.interactions.toarray(), expected)
    assert (links.items, links.interactions.dtype, links.edges.nnz) == (items, np.float32, 0)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_ids_in_any_table_meet_text_ids(table, save, plain):
    from_file, _ = resolved(save("edges.csv", "From;To\n1;2\n2;3\n"), edge_columns="from,to")
    in_memory, _ = resolved(table({"source": [1, 2, 3], "target": [2.0, 3.0, None]}))
    assert plain(in_memory) == plain(from_file)
    assert from_file.edges.nnz == 4


def test_a_semicolon_file_may_have_decimal_commas(save):
    links, _ = resolved(save("edges.csv", "source;target;weight\n1;2;1,5\n2;3;1,125\n"))
    assert (links.edges[0, 1], links.edges[1, 3]) == (1.5, 1.125)


def test_whatever_is_left_out_is_counted(save):
    path = save("edges.csv", "source,target,weight\n1,2,\n1,9,1\n9,9,1\n3,3,1\n2,3,0\n")
    assert resolved(path)[1] == [
        f"{path}: left out 2 edges of 5 with an unknown id, such as '9'.",
        f"{path}: left out 1 edge from a row to itself (self-loops).",
        f"{path}: left out 1 edge with a weight of 0.",
        f"{path}: took 1 as the weight of 1 edge with none.",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target,weight\n1,2,1\n2,3,-1\n", "row 2: 'weight' is -1, but must not be"),
        ("source,target,weight\n1,2,high\n", "row 1: 'weight' is 'high'"),
        ("source;target;weight\n1;2;3\n2;3;1.200\n", "row 2: 1.200 may be a fraction or"),
        ("source,target,weight\n1,2,1e99\n", "row 1: 'weight' .* at most"),
        ("source,target\n01,02\n", "no edge is left.*'01'"),
        ("1,2\n2,3\n", "no column 'source'.*--edge_columns"),
    ],
)
def test_bad_edges_are_refused(content, message, save):
    with pytest.raises(InputError, match=rf"edges\.csv.*{message}"):
        resolved(save("edges.csv", content))


def test_only_paths_and_tables_are_links():
    assert read_links("", None, DataOptions()) is None
    with pytest.raises(InputError, match="edges must be a path or a pandas"):
        read_links([("1", "2")], None, DataOptions())


@pytest.mark.parametrize("read", [load_dataset, load_query])
def test_row_numbers_are_never_ids(read, save):
    rows, edges = save("rows.csv", "text,label\nx,a\ny,b\n"), save("e.csv", "source,target\n0,1\n")
    with pytest.raises(InputError, match="row numbers are never ids"):
        read(rows, DataOptions(), edges=edges)


def test_a_file_without_edges_is_refused_for_training_only(save):
    rows, edges = save("rows.csv", "id,text,label\n1,x,a\n2,y,b\n"), save("e.csv", "source,target")
    with pytest.raises(InputError, match=r"e\.csv has no rows"):
        load_dataset(rows, DataOptions(), edges=edges)
    query = load_query(rows, DataOptions(), edges=edges)
    assert resolve_links(query.links, query.ids)[0].edges.nnz == 0


def test_the_summary_gives_the_coverage(save):
    _, summary = load_dataset(
        save("rows.csv", "id,text,label\n1,w,a\n2,x,b\n3,y,a\n4,z,b\n"),
        DataOptions(interaction_columns="sku,visit,views"),
        edges=save("edges.jsonl", '{"source": 1, "target": 2}\n{"source": 2, "target": 1}\n'),
        interactions=save("log.tsv", "sku\tvisit\tviews\n1\tv\t2\n2\tv\t1\n3\tw\t1\n"),
    )
    assert summary.lines()[-2:] == [
        "Edges: 1, reaching 50.0% of the rows (2 isolated)",
        "Interactions: 3 with 2 items, reaching 75.0% of the rows (1 isolated)",
    ]


def test_links_against_no_ids_at_all(save):
    meta = save("meta.json", "{'asin': '1', 'title': 'x', 'related': {'also_viewed': ['2']}}")
    own = load_query(meta, DataOptions(format="amazon_meta")).links
    assert resolve_links(own, [])[0].edges.shape == (0, 0)
    with pytest.raises(InputError, match="no edge is left"):
        resolve_links(read_links(save("e.csv", "source,target\n1,2\n"), "", DataOptions()), [])


def test_a_log_of_mostly_unknown_ids_suggests_swapped_columns(save):
    def warning(lines):
        tables = read_links(None, save("log.csv", f"id,item\n{lines}"), DataOptions())
        return resolve_links(tables, ["1", "2"])[1][0]

    assert "--interaction_columns" in warning("1,1\n8,1\n9,2\n")
    assert "--interaction_columns" not in warning("1,a\n2,a\n9,a\n")


def test_a_whole_number_with_a_point_names_its_row(save):
    rows = save("rows.csv", "id,text,label\n1,one,a\n2.0,two,b\n3,three,a\n3.0,four,b\n")
    edges = save("edges.csv", "source,target\n1.0,2\n1,3.0\n")
    dataset, _ = load_dataset(rows, DataOptions(), edges=edges)
    assert dataset.links.edges[[0]].indices.tolist() == [1, 3]
