"""Clustering, naming and the tests of drift, on vectors whose groups are known."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score

from shorttext_jax.data.dataset import Links
from shorttext_jax.discovery import clustering
from shorttext_jax.discovery.class_shares import shifted_shares
from shorttext_jax.discovery.drift import Novelty
from shorttext_jax.discovery.grouping import Grouping
from shorttext_jax.discovery.vectors import row_vectors
from shorttext_jax.experts.neighbours import Spectrum, nearest, neighbour_graph
from shorttext_jax.util.vectors import unit_length

WIDTH = 48


def blobs(groups, seed=0, spread=0.12):
    """Returns distinct texts, and a vector for each near the axis of its group."""
    rng = np.random.default_rng(seed)
    noise = spread * rng.normal(size=(len(groups), WIDTH))
    texts = ["".join(rng.choice(list("abcdefgh"), 12)) for _ in groups]
    return texts, unit_length(np.eye(WIDTH)[groups] + noise).astype(np.float32)


def test_the_spectrum_is_that_of_the_normalised_graph():
    graph = neighbour_graph(blobs(np.arange(200) % 5)[1])
    dense = graph.toarray() / np.sqrt(np.outer(graph.sum(axis=0), graph.sum(axis=0)))
    expected = np.linalg.eigvalsh(dense)[::-1][:8]
    np.testing.assert_allclose(Spectrum.of(graph, 8).values, expected, atol=2e-3)


def test_no_row_is_a_neighbour_of_its_own_family():
    vectors, families = blobs(np.arange(60) % 3)[1], np.arange(60) // 4
    cosines = np.where(families[:, None] == families, -9, vectors @ vectors.T)
    found = nearest(vectors, 5, families=families)
    assert (found.rows == np.argsort(-cosines, axis=1)[:, :5]).all()


@pytest.mark.parametrize("sizes", [[60] * 3, [30] * 12, [200, 40, 40, 25]])
def test_it_finds_the_number_of_groups_and_orders_them_by_size(sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    found = clustering.cluster(*blobs(truth)).groups
    assert adjusted_rand_score(truth, found) > 0.97
    assert np.all(np.diff(np.bincount(found[found >= 0])) <= 0)


def test_rows_outside_the_sample_follow_their_neighbours_and_strays_get_no_group(monkeypatch):
    monkeypatch.setattr(clustering, "_MOST_SAMPLED", 100)
    texts, vectors = blobs(truth := np.append(np.arange(400) % 4, [20, 30]))
    vectors[0] = 0
    found = clustering.cluster(texts, vectors, 4)
    assert len(found.sample) == 100
    assert found.groups[[0, -2, -1]].tolist() == [clustering.NO_GROUP] * 3
    assert adjusted_rand_score(truth[1:-2], found.groups[1:-2]) > 0.98


def test_only_kinds_without_examples_are_new():
    texts, vectors = blobs(truth := np.arange(480) % 12)
    labels = np.arange(50) % 10
    known = blobs(labels, seed=1)[1], sparse.csr_array(np.eye(10)[labels])
    found = clustering.new_clusters(texts, vectors, *known).groups
    assert (found[truth < 10] == clustering.NO_GROUP).all()
    assert adjusted_rand_score(truth[truth >= 10], found[truth >= 10]) > 0.9


@pytest.mark.parametrize("side", ["contexts", "edges", "interactions"])
def test_side_information_is_used_only_if_it_agrees_with_the_texts(side):
    truth, rng = np.arange(300) % 3, np.random.default_rng(0)
    texts, vague = blobs(truth, spread=0.4)
    contexts, clear = blobs(truth, seed=1)
    embed = dict(zip(["", *texts, *contexts], [vague[0], *vague, *clear], strict=True))

    def vectors(order):
        items = sparse.csr_array(np.eye(30, dtype=np.float32)[order % 30])
        edges = sparse.csr_array(items @ items.T - sparse.eye_array(300, dtype=np.float32))
        given = {
            "contexts": ([contexts[row] for row in order], None),
            "edges": (None, Links(edges, items[:, :0], [])),
            "interactions": (None, Links(0 * edges, items, [])),
        }[side]
        return row_vectors(texts, lambda some: np.array([embed[text] for text in some]), *given)

    def right(found):
        return np.mean(truth[nearest(found, 1).rows[:, 0]] == truth)

    alone = row_vectors(texts, lambda some: np.array([embed[text] for text in some]))
    assert right(vectors(np.arange(300))) > right(alone) + 0.15
    np.testing.assert_array_equal(vectors(rng.permutation(300)), alone)


@pytest.mark.parametrize(
    ("topics", "fillers", "joiner"),
    [
        (
            ["lost card", "exchange rate"],
            ["my", "the", "is", "help", "now", "please", "today", "again", "why"],
            " ",
        ),
        (["银行卡", "汇率表"], list("我的请问今天怎么办呢吧"), ""),
    ],
)
def test_a_name_is_a_telling_phrase_in_any_script(topics, fillers, joiner):
    rng = np.random.default_rng(0)
    rows = [(topic, *rng.choice(fillers, 4)) for topic in topics * 60]
    texts = [joiner.join([a, b, topic, c, d]) for topic, a, b, c, d in rows]

    def embed(some):
        marks = [
            [sum(c in text for c in topic.split(joiner or None)) for topic in topics]
            for text in some
        ]
        jitter = [np.random.default_rng(list(text.encode())).normal(0, 0.05, 8) for text in some]
        return np.hstack(
            [np.array([[topic[:2] in text for topic in topics] for text in some]) + marks, jitter]
        )

    found = Grouping.of(texts, embed, 2, taken=["exchange rate"])
    for group in found.groups:
        assert any(group.name in topic for topic in topics)
        assert group.name != "exchange rate"
        assert not set(group.words) & set(fillers)
        assert all(group.name in text for text in group.typical)


@pytest.mark.parametrize(
    ("new_rows", "is_drift"),
    [
        (np.arange(400) % 10, False),
        (np.arange(400) % 2, False),
        (np.append(np.arange(360) % 10, [20] * 40), True),
        (20 + np.arange(400) % 20, True),
    ],
    ids=["the same", "other shares", "a new kind", "only new kinds"],
)
def test_drift_is_new_kinds_of_row_and_not_other_shares(new_rows, is_drift):
    groups = np.append(np.arange(200) % 10, new_rows)
    rows = np.arange(len(groups))
    found = Novelty.by_neighbours(blobs(groups)[1], rows < 200, groups % 10, rows)
    assert found.is_drift == is_drift
    assert found.share == pytest.approx(np.mean(new_rows >= 10), abs=0.08)


@pytest.mark.parametrize("readable", [0, 20, 40])
def test_a_small_file_seldom_raises_a_false_alarm_even_if_rows_cannot_be_read(readable):
    rows, alarms = np.arange(40), 0
    for seed in range(100):
        vectors = blobs(rows // 2 % 2, seed)[1] * (rows < readable)[:, None]
        alarms += Novelty.by_neighbours(vectors, rows % 2 == 0, rows // 2 % 2, rows).is_drift
    assert alarms <= stats.binom.ppf(0.999, 100, 0.045)  # the levels of both tests together


@pytest.mark.parametrize("multi_label", [False, True])
def test_corrected_shares_recover_a_shift_that_counting_misses(multi_label):
    rng, shares = np.random.default_rng(0), np.array([0.85, 0.1, 0.05])
    truth = np.eye(3)[rng.choice(3, 4000, p=shares)]
    # With unit noise around 0 and 1.5, these are the exact odds under equal shares.
    odds = np.exp(1.5 * (1.5 * truth + rng.normal(size=truth.shape)) - 1.5**2 / 2)
    chances = odds / (odds + 2) if multi_label else odds / odds.sum(axis=1, keepdims=True)
    found = shifted_shares(sparse.csr_array(chances), np.full(3, 1 / 3), multi_label)
    assert np.abs(found - shares).max() < 0.025
    assert np.abs(chances.mean(axis=0) - shares).max() > 0.15
