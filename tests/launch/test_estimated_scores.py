"""The estimate and the promises rest only on labels that owe nothing to the model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from pacs_jax.plus.teacher import Pool
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.rounds import read_rounds
from shorttext_jax.runs.verdict import Verdict
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")]


@pytest.fixture
def run(launch, topical, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(name, *flags, status=0):
        flags = [f"--encoder={topical}", "--embedding_size=8"] * (name == "train") + [*flags]
        found, output, messages = launch(name, "--data=rows.csv", "--workdir=run", *flags)
        assert found == status, messages
        return output + messages

    return command


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


def answer(run, rows, name, *flags):
    """Writes a review, labels its unlabelled rows truthfully, and trains with it."""
    run("review", f"--output={name}", *flags)
    review = pd.read_csv(name, dtype=str)
    review.assign(label=review.text.map(rows.set_index("text").label)).to_csv(name, index=False)
    return review, run("train", "--classes=c.csv", f"--corrections={name}")


@pytest.fixture
def pile(run):
    """Trains from class names on unlabelled rows, and returns those with their true labels."""
    (rows := drawn(600, noise=0.15))[["text"]].to_csv("rows.csv", index=False)
    pd.DataFrame({"label": list(TOPICS), "description": TOPICS.values()}).to_csv("c.csv")
    assert "30 random rows would give" in run("train", "--classes=c.csv")
    assert "estimate" not in metrics()
    return rows


def test_rows_that_the_model_chose_teach_but_only_audit_rows_judge(run, pile):
    answer(run, pile, "1.csv", "--reason=informative")
    assert not {"estimate", "validation", "test"} & metrics().keys()
    assert "--reason=audit" in run("predict", "--output=-", "--target_precision=0.5", status=2)

    review, _ = answer(run, pile, "2.csv")
    audit = review[review.reason == "audit"]
    assert (len(audit), audit.suggested_label.any(), audit.probability.any()) == (45, False, False)
    assert "45 audit rows" in metrics()["estimate_basis"]
    assert len(load_model(Path("run")).calibration.correct) == 45

    _, printed = answer(run, pile, "3.csv", "--reason=audit")
    estimate, new = metrics()["estimate"], drawn(2000, 1, noise=0.15)
    assert estimate["low"] < shorttext_jax.load("run").score(new.text, new.label) < estimate["high"]
    assert f"on new rows: {estimate['accuracy']:.1%}" in printed
    assert "The last round" in printed
    assert [each.accuracy is None for each in read_rounds(Path("run"))] == [True] * 2 + [False] * 2


def test_skipped_audit_rows_are_named_and_come_back(run, pile):
    run("review", "--output=1.csv", "--reason=audit", "--rows=30")
    review = pd.read_csv("1.csv", dtype=str)
    review.assign(label=review.text[:25].map(pile.set_index("text").label)).to_csv("1.csv")
    assert "5 of its 30 audit rows" in run("train", "--classes=c.csv", "--corrections=1.csv")
    run("review", "--output=2.csv", "--reason=audit", "--rows=5")
    assert pd.read_csv("2.csv").text.tolist() == review.text[25:].tolist()


def test_an_audit_row_that_is_answered_by_name_is_not_skipped(run, pile):
    names = {"label": ["1", "2", "3"], "name": list(TOPICS), "description": TOPICS.values()}
    pd.DataFrame(names).to_csv("c.csv")
    run("train", "--classes=c.csv", "--overwrite")
    run("review", "--output=1.csv", "--reason=audit", "--rows=30")
    review = pd.read_csv("1.csv", dtype=str)
    truth = review.text.map(pile.set_index("text").label)
    review.assign(label=truth[:15], name=truth[15:25]).to_csv("1.csv")
    assert "leaves 5 of its 30" in run("train", "--classes=c.csv", "--corrections=1.csv")


def test_a_threshold_says_when_no_label_has_checked_the_probabilities(run, pile):
    flags = "predict", "--output=-", "--threshold=0.5"
    assert "only a guide" in run(*flags)
    answer(run, pile, "1.csv", "--reason=audit")
    assert "only a guide" not in run(*flags)


def test_an_added_class_is_doubted_in_every_later_run_until_it_has_rows(run, launch, topical):
    (rows := drawn(400, topics=("food", "space")))[["text"]].to_csv("rows.csv", index=False)
    classes = pd.DataFrame({"label": list(TOPICS), "description": TOPICS.values()})
    classes[classes.label != "sport"].to_csv("c.csv")
    classes.to_csv("more.csv")
    run("train", "--classes=c.csv")
    answer(run, rows, "1.csv", "--reason=audit", "--rows=60")

    def is_doubted(earlier, later, month, *flags):
        month.to_csv(f"{later}.csv", index=False)
        files = f"--data={later}.csv", f"--init_from={earlier}", f"--workdir={later}"
        assert launch("train", *files, *flags)[0] == 0
        return "Nothing shows" in metrics(later)["estimate_basis"]

    assert is_doubted("run", "second", drawn(300, 1)[["text"]], "--classes=more.csv")
    assert is_doubted("second", "third", drawn(300, 2)[["text"]])
    assert metrics("third")["estimate"]["low"] < 0.7
    assert not is_doubted("third", "fourth", drawn(90, 3))


def test_a_student_is_judged_by_all_of_its_teachers_audit_rows(run, pile, launch):
    answer(run, pile, "1.csv", "--reason=audit", "--rows=80")
    assert launch("distill", "--teacher=run", "--data=rows.csv", "--workdir=small")[0] == 0
    teacher, student = (load_model(Path(name)).calibration.correct for name in ("run", "small"))
    assert len(student) == len(teacher) == 80
    assert 0.7 < student.mean() <= teacher.mean() + 0.03
    new = drawn(2000, 1, noise=0.15)
    model = shorttext_jax.load("small")
    assert (
        abs(model.predict_proba(new.text).max(1).mean() - model.score(new.text, new.label)) < 0.08
    )


@pytest.mark.parametrize("clears", [False, True])
def test_accepting_suggestions_or_clearing_doubted_labels_raises_no_score(run, clears):
    drawn(400, noise=0.3).to_csv("rows.csv", index=False)
    run("train")
    before = metrics()["estimate"]
    run("review", "--output=review.csv")
    review = pd.read_csv("review.csv", dtype=str)
    assert len(review) > 40
    review.assign(label="" if clears else review.suggested_label).to_csv("review.csv", index=False)
    run("train", "--corrections=review.csv")
    assert metrics()["estimate"]["accuracy"] == pytest.approx(before["accuracy"], abs=0.02)
    assert "earlier label" in metrics()["estimate_basis"]
    assert "No threshold" in run("predict", "--output=-", "--target_precision=0.92", status=2)


@pytest.mark.parametrize("named_split", [False, True])
@pytest.mark.parametrize("endings", [(" - Red", " - Blue", " - Green"), ".!?"])
def test_near_copies_flatter_no_figure(run, endings, named_split):
    rng = np.random.default_rng(0)
    texts = [" ".join("".join(rng.choice(list("abcdefg"), 6)) for _ in "123") for _ in range(150)]
    titles = pd.DataFrame({"text": texts, "label": rng.choice(list("ABCD"), 150)})
    rows = pd.concat(titles.assign(text=titles.text + ending) for ending in endings)
    split = {"split": rng.choice(["train"] * 3 + ["validation", "test"], len(rows))}
    rows.assign(**split if named_split else {}).to_csv("rows.csv", index=False)
    run("train")
    assert metrics()["estimate"]["accuracy"] < 0.4
    assert load_model(Path("run")).calibration.correct.mean() < 0.4


def test_a_class_with_only_a_name_is_found_and_is_covered_by_the_scores(run):
    rows = drawn(160, topics=("food", "space"))
    rows.to_csv("rows.csv", index=False)
    described = [words.split()[0] for words in TOPICS.values()]
    pd.DataFrame({"label": list(TOPICS), "description": described}).to_csv("c.csv")
    assert "further folds" in run("train", "--classes=c.csv")
    sport = drawn(100, 1, topics=("sport",))
    assert shorttext_jax.load("run").score(sport.text, sport.label) > 0.85
    assert "classes with no rows" in metrics()["estimate_basis"]
    assert "how it does on <b><bdi>sport" in Path("run/report.html").read_text()
    # One stand-in for every two rows, since one class in three has no row.
    assert 215 < len(load_model(Path("run")).calibration.correct) <= 240

    refusal = run("predict", "--output=-", "--target_precision=0.5", status=2)
    assert "classes have no labelled row" in refusal
    run("train", "--classes=c.csv", "--overwrite", "--fine_tune_layers=1", "--fine_tune_epochs=1")
    assert metrics()["estimate"]["low"] < 0.7


def test_a_serial_number_in_a_sorted_file_changes_no_prediction():
    rows, new = drawn(200, noise=0.3).sort_values("label"), drawn(50, 1, noise=0.3)
    plain, with_serial = (
        shorttext_jax.create("pacs_plus", encoder="none", embedding_size=8, feature_columns=names)
        .fit(rows.assign(sku=range(200)), rows.label)
        .predict_proba(new.assign(sku=range(200, 250)))
        for names in ("", "sku")
    )
    np.testing.assert_allclose(with_serial, plain, atol=1e-5)


def test_evaluate_counts_near_copies_apart_and_offers_its_own_threshold(run, launch):
    (rows := drawn(20)).to_csv("rows.csv", index=False)
    run("train")
    copies = rows.assign(text=rows.text + "!")
    pd.concat([drawn(300, 1, noise=0.1), copies]).to_csv("new.csv", index=False)
    flags = "--workdir=run", "--data=new.csv", "--target_precision=0.88"
    status, output, messages = launch("evaluate", *flags)
    found = json.loads(output)
    assert (status, found["rows"], found["near_copies"]["rows"]) == (0, 300, 20)
    assert found["estimate"]["accuracy"] == pytest.approx(found["accuracy"])
    # The run's 20 rows assure nothing, but these 300 do.
    allowed = found["allowed_by_these_rows"]
    assert ("threshold" in found, allowed["precision"] > 0.88) == (False, True)
    assert f"--threshold={allowed['threshold']}" in messages


def test_the_unlabelled_rows_of_an_estimate_have_taught_the_model_nothing(topical, monkeypatch):
    rows, pools, claimed = drawn(1500, noise=0.2), [], []
    pool_of, of_run = Pool.of, Verdict.of_run
    monkeypatch.setattr(Pool, "of", lambda fold: pools.append(pool_of(fold)) or pools[-1])
    monkeypatch.setattr(
        Verdict, "of_run", lambda *given: claimed.extend(given[2].texts) or of_run(*given)
    )
    model = shorttext_jax.create("pacs_plus", encoder=topical, embedding_size=8)
    model.fit(rows.text, rows.label.where(rows.index < 60))
    assert f"{len(claimed)} unlabelled rows" in model.metrics_["estimate_basis"]
    assert sorted([*claimed, *rows.text[pools[0].rows]]) == sorted(rows.text[60:])
