import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax import InputError


def test_removing_the_top_word_costs_more_than_removing_a_random_one(name, trained, rows):
    model, rng = shorttext_jax.load(trained(name)), np.random.default_rng(0)
    costs = []
    for text in rows.text[120:132]:
        why = model.explain(text)
        assert why.label == model.predict([text])[0]
        removed = why.words[0].word, rng.choice(text.split())
        shorter = [" ".join(word for word in text.split() if word != gone) for gone in removed]
        column = model.classes_.tolist().index(why.label)
        costs.append(why.probability - model.predict_proba(shorter)[:, column])
    top, random = np.transpose(costs)
    assert (top >= random - 1e-6).all()
    assert top.mean() > random.mean()


@pytest.mark.parametrize("name", ["pacs", "pacs_plus"])
def test_the_generated_context_is_on_the_texts_topic(name, trained, rows):
    context = shorttext_jax.load(trained(name)).explain("Rocket orbit, planet").context
    topic = set(" ".join(rows.context[rows.label == "space"]).split())
    assert len(topic.intersection(context[:5])) >= 4


def test_words_that_every_context_has_do_not_crowd_out_the_topic(fit, rows):
    wordy = rows.assign(context=rows.context + " of a to and" * 3)
    context = fit("pacs", wordy, settings={"epochs": 8}).explain("Rocket orbit, planet").context
    assert len(set(context[:5]) - {"of", "a", "to", "and"}) >= 4


@pytest.mark.parametrize("name", ["gr_gcn", "gr_gcn_plus"])
def test_the_neighbours_that_agree_come_first(name, trained):
    edges = pd.DataFrame({"source": "new", "target": ["001", "000", "003", "006"]})
    why = shorttext_jax.load(trained(name)).explain("the", id="new", edges=edges)
    assert (why.label, bool(why.context)) == ("food", "plus" in name)
    assert [neighbour.effect > 0 for neighbour in why.neighbours[:3]] == [True] * 3
    assert why.neighbours[-1].id == "001"


@pytest.mark.filterwarnings("error::shorttext_jax.InputWarning")
def test_the_edges_of_other_new_rows_are_passed_over_in_silence(trained):
    edges = pd.DataFrame({"source": ["new", "other"], "target": "000"})
    why = shorttext_jax.load(trained("gr_gcn_plus")).explain("the", id="new", edges=edges)
    assert [neighbour.id for neighbour in why.neighbours] == ["000"]


def test_odd_input(trained):
    model = shorttext_jax.load(trained("pacs_plus"))
    assert model.explain("").words == []
    assert {word for word, _ in model.explain("Soup, soup! 北京").words} == {"soup", "北", "京"}
    with pytest.raises(InputError, match="one string"):
        model.explain(["soup"])


def test_the_launcher_prints_words_and_neighbours(launch, trained, rows):
    flags = f"--workdir={trained('gr_gcn_plus')}", f"--text={rows.text[0]}"
    status, output, _ = launch("explain", *flags, "--id=000")
    assert status == 0
    assert output.splitlines()[1].startswith("food (")
    assert f"003  {rows.text[3]}" in output
    assert "Neighbours" not in launch("explain", *flags)[1]


def test_a_new_row_is_explained_as_it_was_predicted(launch, trained, tmp_path):
    (tmp_path / "new.csv").write_text("id,text\na,the\nb,soup bread\nc,goal\nd,new\n")
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,000\n")
    flags = f"--workdir={trained('gr_gcn_plus')}", f"--edges={tmp_path / 'edges.csv'}"
    whole = *flags, f"--data={tmp_path / 'new.csv'}"
    *_, label, probability = launch("predict", *whole, "--output=-")[1].splitlines()[1].split(",")
    output = launch("explain", *whole, "--id=a")[1]
    assert output.splitlines()[1] == f"{label} ({float(probability):.1%})"
    assert "b  soup bread" in output

    for alone in ([*whole, "--id=c"], [*flags, "--text=the", "--id=a"]):
        status, _, messages = launch("explain", *alone)
        assert (status, "has no neighbours" in messages) == (0, True)
    for mistake in ([*whole, "--id=z"], whole, flags[:1]):
        assert launch("explain", *mistake)[0] == 2
