"""`ask`, and what becomes of a language model's labels."""

import contextlib
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from benchmarks.chat_server import Failure, chat_server, row_of
from launch import train
from shorttext_jax.llm import asking, questions
from shorttext_jax.runs.training_rows import training_rows
from tests.catalogue import catalogue, joined
from tests.serving import eventually
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

ROWS = drawn(400).assign(context=lambda rows: "more about " + rows.text, private="not sent")
TRUTH = dict(zip(ROWS.text, ROWS.label, strict=True))
WRONG = {"food": "space", "space": "sport", "sport": "food"}


def truthful(request):
    return json.dumps({"label": TRUTH[row_of(request)["text"]]})


def mistaken(request):
    return json.dumps({"label": WRONG[TRUTH[row_of(request)["text"]]]})


@pytest.fixture(scope="module")
def named(topical, tmp_path_factory):
    """A folder with unlabelled rows, and a run that knows only the classes' descriptions."""
    folder = tmp_path_factory.mktemp("named")
    ROWS.drop(columns="label").to_csv(folder / "rows.csv", index=False)
    pd.DataFrame({"label": list(TOPICS), "description": TOPICS.values()}).to_csv(folder / "c.csv")
    flags = [
        f"--{flag}={folder / name}"
        for flag, name in [("data", "rows.csv"), ("classes", "c.csv"), ("workdir", "run")]
    ]
    assert train.COMMAND.main([*flags, f"--encoder={topical}", "--embedding_size=8"]) == 0
    return folder


@pytest.fixture
def run(launch, named, topical, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named, tmp_path / "work"))
    with contextlib.ExitStack() as stack:

        def command(name, *flags, answer=truthful, status=0):
            if name == "ask":
                command.server = stack.enter_context(chat_server(answer))
                flags = "--llm=big", f"--llm_url={command.server.url}", "--output=a.csv", *flags
            if name == "train":
                flags = f"--encoder={topical}", "--embedding_size=8", "--classes=c.csv", *flags
            found, output, messages = launch(name, "--data=rows.csv", "--workdir=run", *flags)
            assert found == status, messages
            return output + messages

        yield command


def metrics():
    return json.loads(Path("run/metrics.json").read_text())


def asked(server):
    return [row_of(request)["text"] for request in server.requests]


def test_its_labels_teach_but_never_judge_and_no_key_is_kept(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    said = run("ask", "--rows=120")
    assert "Sending 120 rows, about" in said
    assert "badly" not in said
    answers = pd.read_csv("a.csv")
    assert sorted(asked(run.server)) == sorted(answers.text)
    assert (answers.label == answers.text.map(TRUTH)).all()
    assert answers.text.nunique() == 120
    assert set(answers.label_source) == {"llm:big"}

    assert "120 labels came from a model" in run("train", "--corrections=a.csv")
    assert "estimate" not in metrics()
    assert "test" not in metrics()
    assert run("predict", "--output=p.csv", "--target_precision=0.8", status=2)
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"sk-not-a-real-key" not in stored + said.encode()

    run("ask", "--rows=10", "--output=b.csv")
    assert not set(asked(run.server)) & set(answers.text)
    shutil.copy("a.csv", "rows.csv")
    assert "120 labels came from a model" in run("train", "--workdir=pasted")
    assert "estimate" not in json.loads(Path("pasted/metrics.json").read_text())


def test_a_request_has_one_row_and_a_dry_run_sends_nothing(run):
    ROWS.assign(label=ROWS.label[:30]).to_csv("rows.csv", index=False)
    request = json.JSONDecoder().raw_decode(run("ask", "--dry_run"))[0]
    assert (run.server.requests, Path("a.csv").exists()) == ([], False)
    row, task = row_of(request), request["messages"][0]["content"]
    assert row == {"text": row["text"], "context": f"more about {row['text']}"}
    choices = request["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]
    assert choices == [*TOPICS, "none of these"]
    assert TOPICS["food"] in task
    assert sum(text in task for text in ROWS.text[:30]) == 6

    assert "agrees on 15 of 15 rows that a person labelled" in run("ask", "--rows=80")
    assert {request["messages"][0]["content"] for request in run.server.requests} == {
        run.server.requests[0]["messages"][0]["content"]
    }
    task = run.server.requests[0]["messages"][0]["content"]
    assert not any(text in task for text in asked(run.server))


def test_what_is_no_label_is_counted_and_only_an_unanswered_row_is_asked_again(run):
    faults = ["no idea", '{"label": "none of these"}', {"message": {"refusal": "No."}}]
    faults += [{"message": {"content": '{"la'}, "finish_reason": "length"}]
    faults += [Failure(500, headers={"x-should-retry": "false"})]
    said = run(
        "ask",
        "--rows=30",
        "--llm_requests=1",
        answer=lambda r: faults.pop() if faults else truthful(r),
    )
    for words in (
        "25 of 30",
        "1 refused",
        "1 cut off",
        "1 none of these",
        "1 not one",
        "1 no answer",
    ):
        assert words in said
    assert pd.read_csv("a.csv").label.isna().sum() == 4
    assert "26 of 30" in run("ask", "--rows=30")
    assert len(run.server.requests) == 1
    Path("a.csv").write_text(Path("a.csv").read_text().replace("food", "space"))
    assert "--overwrite" in run("ask", "--rows=30", status=2)


def test_a_killed_run_repeats_no_answered_request(run, spawn):
    never = threading.Event()
    with chat_server(
        lambda r: truthful(r) if len(first.requests) <= 25 else str(never.wait(60))
    ) as first:
        flags = f"--data={Path.cwd()}/rows.csv", f"--workdir={Path.cwd()}/run", "--rows=60"
        flags += "--llm=big", f"--llm_url={first.url}", f"--output={Path.cwd()}/a.csv"
        process = spawn("-m", "launch.ask", *flags, "--llm_requests=1")
        eventually(lambda: len(first.requests) > 25)
        process.kill()
        never.set()
    run("ask", "--rows=60")
    assert len(run.server.requests) == 35
    assert set(pd.read_csv("a.csv").text) == {*asked(first)[:25], *asked(run.server)}


def test_a_persons_label_prevails_and_review_shows_the_disagreements(run):
    def answer(request):
        return mistaken(request) if len(run.server.requests) % 20 == 0 else truthful(request)

    run("ask", "--rows=200", "--llm_requests=1", answer=answer)
    run("train", "--corrections=a.csv")
    answers = pd.read_csv("a.csv")
    errors = set(answers.text[answers.label != answers.text.map(TRUTH)])
    run("review", "--output=r.csv")
    review = pd.read_csv("r.csv", dtype=str)
    audit = review[review.reason == "audit"]
    assert audit.label.isna().all()
    assert 10 < audit.text.isin(answers.text).sum() < 35
    assert errors <= set(review.text[review.reason != "informative"])

    review.assign(label=review.text.map(TRUTH), checked="x").to_csv("r.csv", index=False)
    run("train", "--corrections=r.csv")
    rows = training_rows(Path("run"), None)
    learnt = {rows.texts[r]: rows.classes[c] for r, c in zip(*rows.labels.nonzero(), strict=True)}
    assert learnt == {text: TRUTH[text] for text in {*answers.text, *review.text}}
    found = metrics()["machine_labels"]
    assert 10 < found["compared"] <= audit.text.isin(answers.text).sum()
    assert 0.8 < found["agreement"] <= found["weight"]
    assert f"{len(audit)} audit rows" in metrics()["estimate_basis"]


def test_a_poor_model_is_named_and_a_persons_rows_undo_its_harm(run):
    assert "seems to label these rows badly" in run("ask", "--rows=200", answer=mistaken)
    others = ROWS[~ROWS.text.isin(pd.read_csv("a.csv").text)]
    others[:60][["text", "label"]].to_csv("a_person.csv", index=False)
    assert "They are left out" in run("train", "--corrections=a*.csv")
    run("train", "--corrections=a_person.csv", "--workdir=without")
    with_them, without = (
        shorttext_jax.load(f).predict_proba(ROWS.text) for f in ("run", "without")
    )
    np.testing.assert_allclose(with_them, without, atol=1e-4)


def test_a_model_that_gets_only_the_plainest_rows_right_is_named_too(run, monkeypatch):
    monkeypatch.setattr(asking, "_CLASSES_FOR_A_TOP_FIVE", [3])

    def answer(request):
        return truthful(request) if len(run.server.requests) <= 12 else "none of these"

    said = run("ask", "--rows=60", "--llm_requests=1", answer=answer)
    for words in ("agrees on 12 of 12", "For 0 of 48 rows", "seems to label these rows badly"):
        assert words in said


def test_in_python_with_a_graph_columns_and_a_shortlist(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "_MOST_CLASSES", 5)
    monkeypatch.setattr(questions, "_SHORTLIST", 4)
    shop = catalogue(200).drop_duplicates("text")
    truth, labels, edges = (
        dict(zip(shop.text, shop.label, strict=True)),
        shop.label.where(shop.index < 100),
        joined(shop),
    )
    settings = {"encoder": "none", "embedding_size": 8, "feature_columns": "brand"}
    model = shorttext_jax.create("gr_gcn_plus", **settings)
    model.fit(shop, labels, edges=edges, workdir=tmp_path)
    with chat_server(
        lambda request: json.dumps({"label": truth[row_of(request)["text"]]})
    ) as server:
        llm = {"llm": "big", "llm_url": server.url}
        answers = shorttext_jax.ask(shop, labels, workdir=tmp_path, rows=70, edges=edges, **llm)
    assert row_of(server.requests[0])["columns"].keys() == {"brand"}
    assert all(r["messages"][0]["content"].count('{"label"') == 5 for r in server.requests)
    model.fit(shop, labels, edges=edges, corrections=answers)
    assert model.metrics_["machine_labels"]["rows"] > 40
