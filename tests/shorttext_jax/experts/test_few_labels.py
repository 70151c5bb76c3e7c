"""Classes as evidence, texts that are like no class, and contrastive fine-tuning."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import special

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.experts.contrastive import contrastive_loss
from shorttext_jax.experts.familiarity import Familiarity, towards_even_odds
from shorttext_jax.util.balancing import without_noise
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

DESCRIBED = {topic: " ".join(words.split()[:3]) for topic, words in TOPICS.items()}


@pytest.fixture
def model(topical):
    return shorttext_jax.create("pacs_plus", encoder=topical, embedding_size=8)


def test_descriptions_alone_make_a_model_that_says_it_is_uncalibrated(model, rows):
    with pytest.warns(shorttext_jax.InputWarning, match="uncalibrated"):
        model.fit(classes=DESCRIBED)
    assert set(model.metrics_) == {"model", "devices", "estimate_basis"}
    assert model.score(rows.text, rows.label) > 0.9
    with pytest.raises(InputError, match="needs validation rows"):
        model.predict(rows.text, target_precision=0.8)


def test_names_are_read_as_words_without_an_encoder():
    model = shorttext_jax.create("pacs_plus", encoder="none")
    model.fit(classes=["card_arrival", "lost_phone"])
    assert model.predict(["I lost my phone", "no card yet"]).tolist() == [
        "lost_phone",
        "card_arrival",
    ]


@pytest.mark.parametrize("with_encoder", [False, True])
def test_codes_are_learnt_from_their_names_and_synonyms(topical, with_encoder):
    (first, second), codes = (TOPICS[topic].split() for topic in sorted(TOPICS)[:2]), ["A1", "B2"]
    model = shorttext_jax.create("pacs_plus", encoder=topical if with_encoder else "none")
    book = pd.DataFrame({"label": codes, "name": [first[0], second[0]]})
    assert model.fit(classes=book).predict([first[0], second[0]]).tolist() == codes
    model.fit(classes=codes, synonyms={"B2": first[:2], "A1": second[:2]})
    assert model.predict([second[1], first[1]]).tolist() == codes


def test_names_alone_give_about_one_of_several_labels(model, rows):
    model.set_params(multi_label=True).fit(rows.text, classes=DESCRIBED)
    found = model.predict(rows.text)
    assert (
        np.mean([labels == [label] for labels, label in zip(found, rows.label, strict=True)]) > 0.7
    )
    assert max(map(len, found)) <= 2


def test_a_listed_class_without_rows_is_predicted_beside_the_others(model, rows):
    others = rows[rows.label != "sport"][:12]
    model.fit(others.text, others.label, classes=DESCRIBED)
    sport = rows[rows.label == "sport"]
    assert model.score(sport.text, sport.label) > 0.8
    assert model.score(rows.text, rows.label) > 0.9


def test_listed_numbers_come_back_as_numbers(model, rows):
    model.fit(rows.text, classes=dict(enumerate(DESCRIBED.values())))
    assert model.predict(["soup dinner", "coach goal"]).tolist() == [0, 2]


def test_names_that_say_nothing_are_no_examples(model, rows):
    def examples(names):
        labels = rows.label[:30].map(dict(zip(sorted(TOPICS), names, strict=True)))
        return len(model.fit(rows.text[:30], labels)._model.scorer.experts["kernel"].anchors)

    assert examples(["bread", "rocket", "match"]) == 33
    assert examples(["c0", "c1", "c17"]) == 30


@pytest.mark.parametrize("with_rows", [False, True])
def test_from_the_command_with_no_labels(launch, topical, rows, tmp_path, with_rows):
    classes, data, run = tmp_path / "classes.csv", tmp_path / "rows.csv", tmp_path / "run"
    pd.DataFrame(DESCRIBED.items(), columns=["label", "description"]).to_csv(classes, index=False)
    rows[["text"]].to_csv(data, index=False)
    flags = [f"--classes={classes}", f"--encoder={topical}", f"--workdir={run}"]
    flags += [f"--data={data}"] * with_rows
    status, output, messages = launch("train", *flags)
    assert (
        status == 0 and "uncalibrated" in messages and "no estimate" in output and "%" not in output
    )
    assert "test" not in json.loads((run / "metrics.json").read_text())
    assert shorttext_jax.load(run).score(rows.text, rows.label) > 0.9
    assert launch("train", f"--flagfile={run}/config.flags", f"--workdir={run}")[0] == 0
    assert launch("predict", f"--workdir={run}", f"--data={data}", f"--output={classes}")[0] == 2

    small = f"--teacher={run}", f"--data={data}", f"--workdir={tmp_path}/small", "--epochs=2"
    assert launch("distill", *small)[0] == 0
    assert shorttext_jax.load(tmp_path / "small").score(rows.text, rows.label) > 0.9

    classes.write_text(classes.read_text().replace("bread", "spice"))
    status, _, messages = launch("train", *flags)
    assert status == 2 and "listed classes differ" in messages


@pytest.mark.parametrize(
    "settings", [{"model": "pacs"}, {"model": "pacs_plus", "label_sharing": False}]
)
def test_a_model_that_cannot_read_the_classes_refuses_them(settings, rows):
    with pytest.raises(InputError, match="classes"):
        shorttext_jax.create(**settings).fit(rows.text, rows.label, classes=DESCRIBED)


def test_a_text_like_no_class_is_left_unlabelled(model, rows):
    known = rows[rows.label != "sport"]
    model.fit(known.text[:40], known.label[:40])
    ordinary, other = known.text[40:], rows.text[rows.label == "sport"]
    assert np.mean(model.predict(ordinary, threshold=0.8) == known.label[40:]) > 0.95
    assert np.mean(pd.isna(model.predict(other, threshold=0.8))) > 0.8


def test_that_holds_with_too_few_rows_to_hold_out(model, rows, tmp_path):
    known = rows[rows.label != "sport"][:8]
    model.fit(classes={name: DESCRIBED[name] for name in set(known.label)}).save(tmp_path)
    model.fit(known.text, known.label, init_from=tmp_path)
    assert model.predict(["soup bread", "coach goal"], threshold=0.8).tolist() == ["food", None]


def test_labels_may_be_in_the_test_rows_alone(launch, topical, rows, tmp_path):
    rows[["text", "label"]].to_csv(test := tmp_path / "test.csv")
    (classes := tmp_path / "classes.txt").write_text("food\nspace\nsport")
    flags = f"--classes={classes}", f"--test_data={test}", f"--encoder={topical}"
    status, output, _ = launch("train", *flags, f"--workdir={tmp_path}/run")
    assert (status, "test, 150 rows" in output) == (0, True)


def test_familiarity_bounds_the_best_probability_and_keeps_the_order():
    rng = np.random.default_rng(0)
    logits, shares = 3 * rng.normal(size=(50, 7)), rng.uniform(0.05, 1, 50)
    found = np.exp(towards_even_odds(logits, shares))
    bounded = np.minimum(special.softmax(logits, axis=1).max(axis=1), shares + (1 - shares) / 7)
    np.testing.assert_allclose(found.max(axis=1), bounded, atol=1e-8)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(towards_even_odds(logits, 0 * shares).argsort(), logits.argsort())


def test_rows_from_one_template_leave_room_for_others():
    familiarity = Familiarity.fit(np.tile([10.0, 0, 0], (30, 1)))
    weaker, nothing = familiarity.of(np.array([[5.0, 0, 0], [2, 2, 2]]))
    assert weaker > 0.8 > 0.1 > nothing


def test_the_contrastive_loss_is_its_formula():
    vectors, labels = np.random.default_rng(0).normal(size=(6, 5)), np.array([0, 0, 0, 1, 1, 2])
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = []
    for row in range(6):
        terms = {other: np.exp(unit[row] @ unit[other] / 0.1) for other in range(6) if other != row}
        own = [
            np.log(t / sum(terms.values())) for o, t in terms.items() if labels[o] == labels[row]
        ]
        expected.append(-np.mean(own) if own else 0)
    found = contrastive_loss(jnp.asarray(vectors), jnp.asarray(labels[:, None] == labels))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.slow
def test_fine_tuning_on_few_rows_draws_a_class_together(model, bert, rows, tmp_path):
    """One class joins two topics, which the frozen encoder keeps apart."""
    labels = rows.label.replace("space", "food")
    model.set_params(encoder=bert)

    def nearness():
        food, space = model.transform(["soup dinner", "lunar orbit"])[:, -16:]
        return food @ space

    model.fit(rows.text, labels)
    frozen = nearness()
    model.set_params(fine_tune_layers=1, fine_tune_epochs=2, fine_tune_rate=0.01, batch_size=8)
    model.fit(rows.text, labels, workdir=tmp_path)
    assert nearness() > (1 + frozen) / 2
    stages = pd.read_json(tmp_path / "history.jsonl", lines=True).stage.unique().tolist()
    assert stages == ["contrastive", "contrastive_on_all_rows"]
    np.testing.assert_allclose(
        shorttext_jax.load(tmp_path).predict_proba(rows.text), model.predict_proba(rows.text)
    )


def test_chance_differences_between_the_sizes_of_classes_are_evened_out():
    rng = np.random.default_rng(0)
    by_chance, real = rng.poisson(2, 500).astype(float), rng.poisson([200, 40, 2]).astype(float)
    assert without_noise(by_chance).std() < 0.15 * by_chance.std()
    assert without_noise(by_chance).sum() == pytest.approx(by_chance.sum())
    np.testing.assert_allclose(without_noise(real), real, atol=1.5)


def test_a_few_random_labels_do_not_shut_out_the_classes_that_they_missed():
    words = [f"{a}{b}{a}{b}word" for a in "bcdfgh" for b in "aeiou"]
    labels = np.random.default_rng(0).choice(words, 40)
    texts = [f"{label} number {'xyz'[row % 3] * (row + 1)}" for row, label in enumerate(labels)]
    model = shorttext_jax.create("pacs_plus", encoder="none").fit(texts, labels, classes=words)
    sizes = model._model.scorer.experts["sizes"].sizes
    assert sizes.max() < 2 * sizes.min()
    assert model.predict(words).tolist() == words


def test_a_department_with_no_rows_takes_only_texts_that_fit_nothing_below_it():
    kinds = {"Garden": ["spade", "rake"], "Kitchen": ["pan", "knife"]}
    rows = [
        (f"{word} {kind}", f"{department} > {kind}s")
        for department, own in kinds.items()
        for kind in own
        for word in ("steel", "long", "small", "heavy")
    ]
    texts, labels = map(list, zip(*rows, strict=True))
    model = shorttext_jax.create("pacs_plus", encoder="none", embedding_size=8)
    model.fit(texts, labels, classes=sorted({*kinds, *labels}))
    found = model.predict(["small garden spade", "garden rake", "kitchen pan", "garden hose"])
    assert found.tolist() == ["Garden > spades", "Garden > rakes", "Kitchen > pans", "Garden"]
    assert not model._model.refusal
