"""Unlabelled rows, their contexts and their edges, as the `_plus` models and `pacs` use them."""

import collections

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shorttext_jax
from pacs_jax.plus import teacher
from shorttext_jax.data.dataset import Query
from shorttext_jax.training.loop import Progress
from shorttext_jax.util.balancing import balanced
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

# The encoder knows these words, but nothing of their topics.
VAGUE = {"food": "red", "space": "toy", "sport": "cafe"}


def beliefs(rows=60, classes=4):
    return np.random.default_rng(0).dirichlet([3, 1, 1, 0.3][:classes], rows).astype(np.float32)


def test_balancing_brings_the_classes_near_their_shares():
    before, shares = beliefs(400), np.full(4, 0.25)
    after = balanced(before, shares)
    np.testing.assert_allclose(after.sum(axis=1), 1, atol=1e-5)
    assert abs(before.mean(axis=0) - shares).max() > 0.25 > 0.06 > abs(after.mean(0) - shares).max()


def test_the_surest_are_taken_class_by_class():
    table = pd.DataFrame({"label": beliefs().argmax(axis=1), "sure": beliefs().max(axis=1)})
    ranks = table.groupby("label").sure.rank(ascending=False) - 1
    wanted = np.flatnonzero(ranks < 0.6 * table.groupby("label").sure.transform("size"))
    assert teacher.surest(beliefs(), 0.6).tolist() == wanted.tolist()


def test_propagation_nears_its_closed_form():
    start, among = beliefs(20), np.random.default_rng(1).dirichlet(np.ones(20), 20)
    found = teacher.propagated(start, sparse.csr_array(among), np.zeros_like(start))
    np.testing.assert_allclose(
        found, 0.4 * np.linalg.solve(np.eye(20) - 0.6 * among, start), atol=0.01
    )


@pytest.fixture(scope="module")
def pile():
    """Two labelled rows a class, and unlabelled ones of which half have only a vague word."""
    rng, found = np.random.default_rng(0), []
    for number in range(186):
        topic = sorted(TOPICS)[number % 3]
        text, context = (" ".join(rng.choice(TOPICS[topic].split(), n)) for n in (4, 12))
        vague = number >= 96
        text = " ".join([VAGUE[topic]] * 3) + "." * (number // 3 % 2) if vague else text
        found.append((f"n{number}", text, context, topic, topic if number < 6 else None))
    table = pd.DataFrame(found, columns=["id", "text", "context", "topic", "label"])
    # Texts must differ, since equal ones count once. Unknown letters change a vector little.
    return table.assign(text=table.text + " q" + table.id)


def taught_labels(model, texts):
    scorer = model._model.scorer
    evidence = next(scorer.evidence(Query(texts)))
    return model.classes_[evidence["taught/close"].argmax(axis=1)].tolist()


@pytest.mark.parametrize("turn", [0, 1])
def test_contexts_teach_what_a_vague_text_means(pile, topical, turn):
    """The same texts take other labels when their contexts say so."""
    words = dict(zip(VAGUE.values(), np.roll(list(VAGUE.values()), turn), strict=True))
    texts = [" ".join(words.get(word, word) for word in text.split()) for text in pile.text]
    model = shorttext_jax.create("pacs_plus", encoder=topical, embedding_size=8)
    model.fit(texts, pile.label, context=pile.context)
    asked = [f"{words[word]} {words[word]} {words[word]} qx" for word in VAGUE.values()]
    assert taught_labels(model, asked) == list(VAGUE)


def test_shuffled_contexts_are_passed_over(pile, topical):
    shuffled = np.random.default_rng(0).permutation(pile.context)
    # The vague texts' contexts name another topic than the one that the teacher would guess.
    turned = pile.context.where(pile.index < 96, np.roll(pile.context, 1))
    model = shorttext_jax.create("pacs_plus", encoder=topical, embedding_size=8)
    experts = [
        model.fit(pile.text, pile.label, context=context)._model.scorer.experts["taught"]
        for context in (None, shuffled, turned)
    ]
    plain, passed_over, read = (expert.kernel.means for expert in experts)
    np.testing.assert_allclose(passed_over, plain, atol=1e-3)
    assert abs(plain - read).max() > 0.02


def test_unlabelled_neighbours_vote_with_the_teachers_labels(pile, topical, tmp_path):
    edges = pd.DataFrame({"source": pile.id, "target": np.roll(pile.id, 3)})
    model = shorttext_jax.create("gr_gcn_plus", encoder=topical, embedding_size=8)
    model.fit(pile[["id", "text"]], pile.label, edges=edges, context=pile.context).save(tmp_path)
    new = pd.DataFrame({"id": list(VAGUE), "text": "car"})
    unlabelled = pile[30:90]
    links = pd.DataFrame({"source": unlabelled.topic, "target": unlabelled.id})
    assert shorttext_jax.load(tmp_path).predict(new, edges=links).tolist() == list(VAGUE)


@pytest.mark.slow
@pytest.mark.parametrize("on", [True, False])
def test_pacs_takes_the_context_loss_alone_on_unlabelled_rows(rows, fit, monkeypatch, on):
    table = rows.assign(label=rows.label.mask(rows.index.isin(range(30, 99))))
    counted, count_step = collections.Counter(), Progress.count_step

    def recorded(progress, terms):
        counted.update({name: int(term.rows) for name, term in terms.items()})
        count_step(progress, terms)

    monkeypatch.setattr(Progress, "count_step", recorded)
    fit("pacs", table, settings={"epochs": 1, "unlabelled_context": on})
    assert (counted["class"], counted["context"]) == (
        30,
        sum(rows.context[: 99 if on else 30] != ""),
    )
