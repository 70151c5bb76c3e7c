import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from gcn_jax import cosine_label_graph, interaction_graph, taxonomy_label_graph

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
logs = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 3)
)


def common_purchases(counts):
    common = np.minimum(counts[:, None], counts[None]).sum(axis=2)
    return common - np.diag(np.diag(common))


@seeded
@given(logs)
def test_rows_are_joined_by_their_number_of_common_purchases(counts):
    found = interaction_graph(sparse.csr_array(counts), neighbours=8)
    np.testing.assert_array_equal(found.toarray(), common_purchases(counts))


@seeded
@given(logs, st.integers(2, 5))
def test_a_capped_graph_is_a_symmetric_part_of_the_full_one(counts, neighbours):
    found = interaction_graph(sparse.csr_array(counts), neighbours).toarray()
    np.testing.assert_array_equal(found, found.T)
    assert (found <= common_purchases(counts)).all()
    assert ((found > 0).sum(axis=1) <= neighbours * (counts > 0).sum(axis=1)).all()
    np.testing.assert_array_equal(found.any(axis=1), common_purchases(counts).any(axis=1))


def test_a_popular_item_adds_linearly_many_edges_that_ignore_row_order():
    graph = interaction_graph(sparse.csr_array(np.ones((20_000, 1))), neighbours=10).tocoo()
    assert set(np.bincount(graph.row)) == {10}
    # A file sorted by label must not leak its labels through neighbouring rows.
    assert np.median(np.abs(graph.row - graph.col)) > 4_000


def test_labels_are_joined_where_their_mean_features_are_alike():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(60, 3)), np.arange(60) % 8
    means = [features[labels == label].mean(axis=0) for label in range(8)]
    expected = (cosine_similarity(means) > 0.3) & ~np.eye(8, dtype=bool)
    found = cosine_label_graph(features, sparse.csr_array(np.eye(8, dtype=bool)[labels]), 0.3)
    np.testing.assert_array_equal(found, expected)
    assert 0 < found.sum() < 56


def test_the_taxonomy_joins_siblings_and_parents_but_not_namesakes_or_roots():
    paths = [
        "Men Shoes Boots",
        "Men Shoes Clogs",
        "Men Shoes",
        "Women Shoes Flats",
        "Toys",
        "Food",
        "",
    ]
    graph = taxonomy_label_graph([path.split() for path in [*paths, ""]])
    assert np.argwhere(np.triu(graph)).tolist() == [[0, 1], [0, 2], [1, 2]]
    np.testing.assert_array_equal(graph, graph.T)
