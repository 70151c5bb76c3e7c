"""`discover`, and `evaluate` on rows that have no labels."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import shorttext_jax
from benchmarks.chat_server import chat_server, row_of
from shorttext_jax.runs import discovering
from tests.browser import assert_fits, new_tab
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

KNOWN = "food", "space"
MARKUP = "<script>alert(1)</script> rocket orbit planet"


@pytest.fixture
def run(launch, topical, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(name, *flags, status=0):
        needs_one = name == "train" or (name == "discover" and "--workdir" not in str(flags))
        found, output, messages = launch(name, *[f"--encoder={topical}"] * needs_one, *flags)
        assert found == status, messages
        return output if name == "evaluate" and not status else output + messages

    return command


@pytest.fixture(scope="module")
def two_topics(topical, tmp_path_factory):
    """The run of a model that has never seen a row about sport."""
    folder, rows = tmp_path_factory.mktemp("two") / "run", drawn(200, topics=KNOWN)
    model = shorttext_jax.create("pacs_plus", encoder=topical, embedding_size=8)
    model.fit(rows.text, rows.label, workdir=folder)
    return folder


def test_train_takes_the_classes_as_they_are_and_the_groups_never_judge(run, page):
    rows = drawn(240).assign(id=lambda table: [f"{n:04}" for n in table.index], url="x")
    rows.loc[:1, "text"], rows.loc[1, "label"] = ["", MARKUP], "space"
    rows.drop(columns="label").to_csv("rows.csv", index=False)
    assert "Found 3 groups" in run("discover", "--data=rows.csv", "--output=found", "--groups=3")
    found, classes = pd.read_parquet("found/rows.parquet"), pd.read_csv("found/classes.csv")
    assert found[["text", "id", "url"]].equals(rows[["text", "id", "url"]])
    assert found.label.isna().tolist() == [True] + [False] * 239
    assert adjusted_rand_score(rows.label[1:], found.label[1:]) == 1
    assert classes.set_index("label").rows.to_dict() == found.label.value_counts().to_dict()

    run("train", "--data=rows.csv", "--classes=found/classes.csv", "--workdir=named")
    assert (shorttext_jax.load("named").predict(rows.text[1:]) == found.label[1:]).mean() > 0.95
    assert "no row can judge" in run("train", "--data=found/rows.parquet", "--workdir=grouped")
    assert "drift" in json.loads(run("evaluate", "--data=found/rows.parquet", "--workdir=named"))

    with new_tab(page, "file:") as tab:
        tab.goto(Path("found/report.html").absolute().as_uri())
        assert tab.locator("#map circle").count() == 239
        assert tab.locator(".group").count() == 3
        assert MARKUP in tab.locator("#map").text_content()
        assert_fits(tab, "h1")


@pytest.mark.parametrize(
    ("copies", "context", "is_large"),
    [(20, "", True), (20, "orbit " * 50, False), (1, "orbit " * 9000, True), (300, "", False)],
    ids=["small", "contexts count", "only their starts count", "many rows"],
)
def test_only_a_small_file_gets_the_large_encoder(copies, context, is_large, topical, monkeypatch):
    asked, texts = [], list(drawn(100).text) * copies
    monkeypatch.setattr(
        discovering, "choose_encoder", lambda _, large: asked.append(large) or topical
    )
    shorttext_jax.discover(texts, context=[context] * len(texts), groups=3)
    assert asked == [is_large]


def test_an_edited_list_is_not_replaced_and_bad_requests_are_refused(run):
    drawn(40)[["text"]].to_csv("rows.csv", index=False)
    flags = "discover", "--data=rows.csv", "--output=found"
    run(*flags, "--encoder=none")
    Path("found/classes.csv").write_text("label\nmine\n")
    assert "--overwrite" in run(*flags, status=2)
    assert "fewer --groups" in run(*flags, "--overwrite", "--groups=30", status=2)
    assert "--groups must be" in run(*flags, "--overwrite", "--groups=1", status=2)
    assert "needs --workdir" in run(*flags, "--overwrite", "--split_class=a", status=2)
    assert "no default" in run(*flags, "--overwrite", "--llm=some", status=2)
    assert Path("found/classes.csv").read_text() == "label\nmine\n"


def test_with_a_run_only_the_missing_class_is_found(run, two_topics):
    (rows := drawn(300, seed=1))[["text"]].to_csv("rows.csv", index=False)
    run("discover", "--data=rows.csv", f"--workdir={two_topics}", "--output=new")
    grouped = pd.read_parquet("new/rows.parquet").label.notna()
    assert (grouped == (rows.label == "sport")).mean() > 0.97
    assert shorttext_jax.discover(drawn(200, 2, topics=KNOWN).text, workdir=two_topics).groups == []
    shutil.copytree(two_topics / "model", "alone")
    assert shorttext_jax.discover(drawn(200, 2, topics=KNOWN).text, workdir="alone").groups == []


def test_a_class_splits_into_the_kinds_that_it_has(run):
    rows = drawn(240)
    merged = rows.assign(label=rows.label.replace({"sport": "other", "space": "other"}))
    merged.assign(label=merged.label[:120]).to_csv("rows.csv", index=False)
    run("train", "--data=rows.csv", "--workdir=run")
    flags = "discover", "--data=rows.csv", "--workdir=run", "--output=parts", "--groups=2"
    assert "has no class 'others'" in run(*flags, "--split_class=others", status=2)
    run(*flags, "--split_class=Other")
    found = pd.read_parquet("parts/rows.parquet")
    assert adjusted_rand_score(rows.label, found.label.fillna("")) > 0.95
    assert found.input_label[:120].tolist() == merged.label[:120].tolist()


def test_a_language_model_names_the_groups_and_a_bad_name_is_passed_over(topical):
    def answer(request):
        topic = next(t for t, words in TOPICS.items() if row_of(request)["words"][0] in words)
        name = {"food": "Cooking > meals", "space": "=1+1", "sport": "Sport"}[topic]
        return json.dumps({"name": name, "description": f"About {topic}."})

    with chat_server(answer) as server, pytest.warns(match="no usable name for 1 group"):
        settings = {"encoder": topical, "llm": "stand-in", "llm_url": server.url}
        found = shorttext_jax.discover(drawn(150).text, groups=3, **settings)
    (own,) = found.classes.keys() - {"Cooking meals", "Sport"}
    assert own.split()[0] in TOPICS["space"]
    assert found.classes["Sport"].startswith("About sport.")
    assert set(found.labels) == found.classes.keys()


@pytest.mark.parametrize("whole_run", [True, False], ids=["the run", "the model alone"])
def test_evaluate_notices_a_new_kind_of_row_but_not_other_shares(run, two_topics, whole_run):
    folder = two_topics if whole_run else shutil.copytree(two_topics / "model", "alone")

    def evaluated(rows, *flags):
        rows[["text"]].to_csv("month.csv", index=False)
        return json.loads(run("evaluate", "--data=month.csv", f"--workdir={folder}", *flags))

    calm = evaluated(drawn(300, 3, topics=("food",) * 9 + ("space",)), "--threshold=0.5")
    assert calm["drift"] is False
    assert calm["class_shares"] == pytest.approx({"food": 0.9, "space": 0.1}, abs=0.04)
    assert calm["training_class_shares"]["food"] == pytest.approx(0.5, abs=0.1)
    assert "food from" in calm["verdict"]
    assert calm["coverage"] == 1
    changed = evaluated(month := drawn(300, 4), "--output=month.html")
    assert changed["drift"] is True
    assert not re.search(r"(food|space) from \d+% to [6-9]", changed["verdict"])
    assert changed["unfamiliar_share"] == pytest.approx(1 / 3, abs=0.15)
    assert shorttext_jax.drift(month.text, folder) == changed
    assert ('class="group"' in Path("month.html").read_text()) or not whole_run


def test_a_partly_labelled_file_is_scored_and_checked(run, two_topics):
    rows = drawn(200, 5)
    rows.assign(label=rows.label[:60]).to_csv("month.csv", index=False)
    flags = "evaluate", "--data=month.csv", f"--workdir={two_topics}"
    found = json.loads(run(*flags, "--output=month.html"))
    assert (found["rows"], found["drift"]) == (60, True)
    assert 'id="shares"' in Path("month.html").read_text()
    assert "kind" in run(*flags, "--label_column=kind", status=2)
    rows[["text"]][:9].to_csv("month.csv", index=False)
    assert "too few" in run(*flags, status=2)


@pytest.mark.parametrize("model", ["gr_gcn_plus", "pacs"])
def test_other_models_are_checked_too(model, trained, rows):
    found = shorttext_jax.drift(rows.text[::-1], trained(model))
    assert found["drift"] is False
    assert sum(found["class_shares"].values()) == pytest.approx(1)
