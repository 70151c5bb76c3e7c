import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import shorttext_jax
from gcn_jax.plus import candidates, votes
from shorttext_jax.data.dataset import Query
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.shortlist import Shortlist
from shorttext_jax.runs.model_folder import load_model

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(scope="module")
def model(trained):
    return load_model(trained("gr_gcn_plus")).scorer


def evidence_of(model, expert, nodes):
    query = model.placed(Query(model.graph.texts, model.graph.ids).take(np.array(nodes)))
    return expert.score(Rows(query, model.features, model.experts))


def test_a_training_nodes_label_does_not_return_to_it_in_prediction(model):
    own = model.experts["votes"]
    labels = own.labels.toarray()
    labels[6] = np.roll(labels[6], 1)
    other = dataclasses.replace(own, labels=sparse.csr_array(labels))
    before, after = (np.array([*evidence_of(model, v, [6, 3]).values()]) for v in (own, other))
    np.testing.assert_allclose(before[:, 0], after[:, 0], atol=1e-6)
    assert np.abs(before[:, 1] - after[:, 1]).max() > 0.1


def test_votes_over_one_and_two_hops_against_a_loop(model):
    rng = np.random.default_rng(0)
    labels = np.eye(3)[rng.integers(3, size=150)] * (rng.random((150, 1)) < 0.6)
    expert = votes.Votes.on(model.graph.adjacency, sparse.csr_array(labels))
    found, weights = evidence_of(model, expert, range(150)), model.graph.adjacency.toarray()

    def share(node, without):
        total = sum(weights[node, k] * labels[k] for k in range(150) if k != without)
        return total / max(total.sum(), 1e-9)

    for node in range(0, 150, 7):
        around = sum(weights[node, j] * share(j, node) for j in np.flatnonzero(weights[node]))
        np.testing.assert_allclose(found["share"][node], share(node, node), atol=1e-6)
        np.testing.assert_allclose(found["two_hops"][node], around / weights[node].sum(), atol=1e-6)


@pytest.mark.parametrize("several", [False, True])
def test_with_enough_validation_rows_a_ranker_corrects_the_blend(
    several, fit, rows, tmp_path, monkeypatch
):
    monkeypatch.setattr("shorttext_jax.experts.plan.VALIDATION_ROWS_FOR_A_RANKER", 10)
    vague = rows.assign(text=rows.text.where(rows.index % 2 == 0, "the " + rows.id))
    labels = [[label] for label in rows.label] if several else rows.label
    model = fit("gr_gcn_plus", vague, labels, settings={"candidates": 2}, workdir=tmp_path)
    assert '"stage": "ranker"' in (tmp_path / "history.jsonl").read_text()
    assert model.metrics_["test"]["accuracy"] > 0.9
    loaded = shorttext_jax.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(vague), model.predict_proba(vague))


def test_a_hub_is_read_through_its_heaviest_edges(monkeypatch):
    monkeypatch.setattr(votes, "_MAX_NEIGHBOURS", 2)
    edges = sparse.csr_array([[0, 1, 5, 2, 3], [0, 0, 0, 0, 0], [7, 0, 0, 0, 0.0]])
    near, neighbours = votes._strongest(edges)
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
    shares = np.array([[0.7, 0.3, 0, 0], [0, 0, 0, 0]], np.float32)
    evidence = {"text": text, "votes/share": shares, "votes/two_hops": 0 * shares}
    blend = Blend(["text"], np.ones(1))
    shortlist = candidates.make_shortlist(blend, evidence, ["text"], 2)
    assert np.sort(shortlist.classes).tolist() == [[0, 3], [2, 3]]


def test_a_new_row_with_an_old_rows_text_and_edges_gets_its_scores(trained, rows, edges):
    model = shorttext_jax.load(trained("gr_gcn_plus"))
    copied = edges[(edges.source == "135") | (edges.target == "135")].replace("135", "new")
    found = model.predict_proba([rows.text[135]], ids=["new"], edges=copied)
    np.testing.assert_allclose(found, model.predict_proba(rows[135:136]), atol=1e-5)


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_class_is_found_by_its_name_only_with_label_sharing(name, fit, rows):
    rare = pd.DataFrame([["x", "the new", "garden hoses", "", "train"]], columns=rows.columns)
    table = pd.concat([rows, rare], ignore_index=True)
    chances = [
        fit(name, table, settings={"label_sharing": on}).predict_proba(["garden hose new"])
        for on in (True, False)
    ]
    assert chances[0][0, 1] > 1.5 * chances[1][0, 1]


def test_votes_are_trusted_only_where_edges_stay_within_a_class():
    labels = sparse.csr_array(np.eye(2)[[0, 0, 1, 1]])
    within, across = (sparse.csr_array(np.eye(4)[ends]) for ends in ([1, 0, 3, 2], [2, 3, 0, 1]))
    assert (votes.Votes.on(within, labels).trust > 1).all()
    assert not votes.Votes.on(across, labels).trust.any()
