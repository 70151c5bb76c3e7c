import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import shorttext_jax
from gcn_jax.known_graph import Overlay
from gcn_jax.plus import graph_evidence
from gcn_jax.plus.cases import TrainingRows
from gcn_jax.plus.config import GRGCNPlusConfig
from gcn_jax.plus.shortlist import Shortlist
from gcn_jax.plus.witnesses import Hearing, Setting
from shorttext_jax.data.dataset import Query, Split
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.training.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(scope="module")
def training(files, small):
    data, _ = load_dataset(str(files / "rows.csv"), DataOptions(), edges=str(files / "edges.csv"))
    config, data = GRGCNPlusConfig(**small["gr_gcn_plus"]), data.for_training()
    return TrainingRows(config, data, *Setting.fit(config, data, Workspace(), None))


def relabelled(training, nodes):
    labels = training.data.labels.toarray()
    labels[nodes] = np.roll(labels[nodes], 1, axis=1)
    data = dataclasses.replace(training.data, labels=sparse.csr_array(labels))
    return dataclasses.replace(training, data=data)


def graph_evidence_of(training, voters, nodes):
    setting = training.setting
    overlay = Overlay(setting.graph, Query([]), 32)
    svm = training.witnesses(np.arange(99)).experts.svm
    reader = graph_evidence.Neighbourhood(overlay, voters, setting.words_in(overlay))
    return reader.evidence(np.array(nodes), svm, None)[1]


def test_changing_a_nodes_label_does_not_change_its_input_in_training(training):
    before, after = (rows.cases(Workspace()) for rows in (training, relabelled(training, [6])))
    own, neighbour = (np.flatnonzero(before["node"] == node)[0] for node in (6, 3))
    for kind in ("evidence", "priors"):
        np.testing.assert_array_equal(before[kind][own], after[kind][own])
    assert (before["truth"][own] != after["truth"][own]).any()
    assert (before["evidence"][neighbour] != after["evidence"][neighbour]).any()


def test_validation_labels_are_no_ones_input(training):
    changed = relabelled(training, training.data.rows(Split.VALIDATION))
    before, after = (rows.cases(Workspace()) for rows in (training, changed))
    np.testing.assert_array_equal(before["evidence"], after["evidence"])


def test_a_training_nodes_label_does_not_return_to_it_in_prediction(training):
    voters = training.witnesses(np.arange(99)).voters
    other = relabelled(training, [6]).witnesses(np.arange(99)).voters
    other = dataclasses.replace(voters, labels=other.labels)
    before, after = (np.array(graph_evidence_of(training, v, [6, 3])) for v in (voters, other))
    np.testing.assert_allclose(before[:, 0], after[:, 0], atol=1e-6)
    assert np.abs(before[:, 1] - after[:, 1]).max() > 0.1


def test_votes_over_one_and_two_hops_against_a_loop(training):
    rng = np.random.default_rng(0)
    labels = np.eye(3)[rng.integers(3, size=150)] * (rng.random((150, 1)) < 0.6)
    adjacency = training.setting.graph.adjacency
    voters = graph_evidence.Voters.fit(adjacency, sparse.csr_array(labels))
    shares, _, two_hops, *_ = graph_evidence_of(training, voters, range(150))
    weights = adjacency.toarray()

    def share(node, without):
        votes = sum(weights[node, k] * labels[k] for k in range(150) if k != without)
        return votes / max(votes.sum(), 1e-9)

    for node in range(0, 150, 7):
        around = sum(weights[node, j] * share(j, node) for j in np.flatnonzero(weights[node]))
        np.testing.assert_allclose(shares[node], share(node, node), atol=1e-6)
        np.testing.assert_allclose(two_hops[node], around / weights[node].sum(), atol=1e-6)


def test_a_hub_is_read_through_its_heaviest_edges(monkeypatch):
    monkeypatch.setattr(graph_evidence, "_MAX_NEIGHBOURS", 2)
    edges = sparse.csr_array([[0, 1, 5, 2, 3], [0, 0, 0, 0, 0], [7, 0, 0, 0, 0.0]])
    near, neighbours = graph_evidence._strongest(edges)
    assert neighbours.tolist() == [0, 2, 4]
    assert near.toarray().tolist() == [[0, 5, 3], [0, 0, 0], [7, 0, 0]]


def test_classes_off_the_shortlist_share_the_rests_probability():
    priors, logits = np.random.default_rng(0).normal(size=(2, 4, 6)).astype(np.float32)
    shortlist = Shortlist.of(priors, priors, [priors], size=2)
    np.testing.assert_allclose(shortlist.spread(shortlist.priors, priors), priors)
    found = special.softmax(shortlist.spread(logits[:, :3], priors), axis=1)
    listed = np.take_along_axis(found, shortlist.classes, axis=1)
    np.testing.assert_allclose(listed, special.softmax(logits[:, :3], axis=1)[:, :2], atol=1e-6)
    worst = sparse.csr_array(priors == priors.min(axis=1, keepdims=True))
    assert shortlist.truth(worst).tolist() == [[False, False, True]] * 4


def test_the_neighbours_favourite_is_shortlisted_whatever_the_text_says():
    text = np.array([[-30, 0, 1, 2], [-30, 0, 1, 2]], np.float32)
    votes = np.array([[0.3, 0.1, 0, 0], [0, 0, 0, 0]], np.float32)
    shortlist = Hearing(text, [text], 0 * votes, votes, [votes]).shortlist(2)
    assert np.sort(shortlist.classes).tolist() == [[0, 3], [2, 3]]


def test_a_new_row_with_an_old_rows_text_and_edges_gets_its_scores(trained, rows, edges):
    model = shorttext_jax.load(trained("gr_gcn_plus"))
    copied = edges[(edges.source == "135") | (edges.target == "135")].replace("135", "new")
    found = model.predict_proba([rows.text[135]], ids=["new"], edges=copied)
    np.testing.assert_allclose(found, model.predict_proba(rows[135:136]), atol=1e-5)


def test_a_class_is_found_by_its_name_only_with_label_sharing(fit, rows):
    rare = pd.DataFrame([["x", "the new", "garden hoses", "", "train"]], columns=rows.columns)
    table = pd.concat([rows, rare], ignore_index=True)
    chances = [
        fit("gr_gcn_plus", table, settings={"label_sharing": on}).predict_proba(["garden hose new"])
        for on in (True, False)
    ]
    assert chances[0][0, 1] > 1.5 * chances[1][0, 1]


def test_votes_are_trusted_only_where_edges_stay_within_a_class():
    labels = sparse.csr_array(np.eye(2)[[0, 0, 1, 1]])
    within, across = (sparse.csr_array(np.eye(4)[ends]) for ends in ([1, 0, 3, 2], [2, 3, 0, 1]))
    assert (graph_evidence.Voters.fit(within, labels).trust > 1).all()
    assert not graph_evidence.Voters.fit(across, labels).trust.any()
