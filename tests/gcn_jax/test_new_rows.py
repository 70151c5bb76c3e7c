"""Predicting on a saved graph: old nodes, new nodes, and rows that stand alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax

from gcn_jax import GCN, GRGCNClassifier, normalized_graph
from gcn_jax.known_graph import KnownGraph, Overlay
from shorttext_jax import InputError, InputWarning
from shorttext_jax.data.dataset import Query
from shorttext_jax.data.links import read_links
from shorttext_jax.data.options import DataOptions
from tests.in_memory import dataset_from_columns


@pytest.fixture(scope="module")
def model(trained):
    return GRGCNClassifier.load(trained("gr_gcn"))


def on_the_whole_graph(model, texts, edges):
    """The module's probabilities, with `texts` by id and `edges` as (source, target, weight)."""
    scorer, ids = model._model.scorer, list(texts)
    adjacency = np.zeros((len(ids), len(ids)))
    for source, target, weight in edges:
        adjacency[ids.index(source), ids.index(target)] = weight
    adjacency = sparse.csr_array(np.maximum(adjacency, adjacency.T))
    graph = normalized_graph(adjacency, scorer.vectors.embed(list(texts.values())))
    logits = GCN(3, 8).apply({"params": scorer.params}, graph)
    return pd.DataFrame(softmax(np.asarray(logits, float), axis=1), index=ids)


def test_a_query_gets_what_the_module_gives_on_the_whole_extended_graph(model, rows, edges):
    asked = {"a": "soup orbit", "b": "", "004": "bread goal", "009": rows.text[9], "": "the comet"}
    added = [("a", "000", 3.0), ("b", "a", 1.0), ("004", "020", 0.5)]
    texts = dict(zip(rows.id, rows.text, strict=True)) | asked
    expected = on_the_whole_graph(model, texts, [*edges.values, *added]).loc[list(asked)]
    added_table = pd.DataFrame(added, columns=edges.columns)
    found = model.predict_proba(list(asked.values()), ids=list(asked), edges=added_table)
    np.testing.assert_allclose(np.log(found), np.log(expected), atol=1e-3)


def test_predicting_changes_nothing_and_known_edges_given_again_add_nothing(model, rows, edges):
    before = model.predict_proba(rows[:9])
    joined = pd.DataFrame({"source": ["new"], "target": ["000"]})
    model.predict(["rocket", "changed"], ids=["new", "001"], edges=joined)
    np.testing.assert_array_equal(model.predict_proba(rows[:9]), before)
    np.testing.assert_allclose(model.predict_proba(rows[:9], edges=edges), before, atol=1e-6)


def test_row_numbers_are_not_ids(model, rows):
    alone = model.predict_proba(rows.text[:3])
    np.testing.assert_array_equal(alone, model.predict_proba(rows.text[:3], ids=["x", "y", "z"]))
    assert not np.array_equal(alone, model.predict_proba(rows[:3]))


def test_an_id_may_repeat_but_not_with_another_text(model):
    twice = model.predict_proba(["soup", "soup"], ids=["n", "n"])
    np.testing.assert_array_equal(twice[0], twice[1])
    with pytest.raises(InputError, match="'n' comes with two different texts"):
        model.predict(["soup", "goal"], ids=["n", "n"])


def test_edges_to_unknown_ids_are_counted_and_all_unknown_is_an_error(model):
    joined = pd.DataFrame({"source": ["n", "n", "q"], "target": ["000", "nowhere", "001"]})
    with pytest.warns(InputWarning, match="2 edges of 3"):
        model.predict(["soup"], ids=["n"], edges=joined)
    with pytest.raises(InputError, match="no edge is left"):
        model.predict(["soup"], ids=["n"], edges=joined[1:])


@pytest.mark.parametrize("whole_log_again", [False, True])
def test_a_new_log_joins_rows_as_training_on_both_logs_would(whole_log_again):
    rng = np.random.default_rng(0)
    ids = [f"n{row}" for row in range(14)]
    log = pd.DataFrame({"id": rng.choice(ids, 50), "item": rng.choice(list("abcdefghij"), 50)})
    log = pd.concat([log, pd.DataFrame({"id": ["n12", "n13"], "item": "only new"})])

    def graph(count, log):
        links = read_links(None, log, DataOptions())
        labels = [["ab"[row % 2]] for row in range(count)]
        data, _ = dataset_from_columns(
            ids[:count], labels, DataOptions(), ids=ids[:count], links=links
        )
        return KnownGraph.of(data, 32)

    is_old = log["id"].isin(ids[:10])
    given = read_links(None, log if whole_log_again else log[~is_old], DataOptions())
    overlay = Overlay(graph(10, log[is_old]), Query(ids[10:], ids[10:], given), 32)
    expected, nodes = graph(14, log), np.arange(14)
    np.testing.assert_array_equal(overlay.edges(nodes).toarray(), expected.adjacency.toarray())
    np.testing.assert_array_equal(overlay.degrees(nodes), expected.degrees)
