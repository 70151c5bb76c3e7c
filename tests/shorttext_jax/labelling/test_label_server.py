"""The labelling page's server: what it keeps, whom it lets in, and what `train` makes of it."""

import io
import json
import re
import shutil
import uuid
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.data.aliases import Aliases
from shorttext_jax.experts import plan
from shorttext_jax.labelling.class_index import ClassIndex, Entry
from shorttext_jax.runs.training_rows import training_rows
from tests.serving import eventually
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

ROWS = drawn(300)


@pytest.fixture
def named(open_page):
    """Returns a function that starts a page on unlabelled rows and listed classes."""
    ROWS[["text"]].assign(shop="north").to_csv("rows.csv", index=False)
    pd.DataFrame({"label": list(TOPICS), "description": TOPICS.values()}).to_csv("c.csv")
    return lambda *flags, **more: open_page("--classes=c.csv", *flags, **more)


def post(client, path, status=200, **body):
    response = client.post(f"api/{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def state(client):
    found = client.get("api/state").json()
    assert found["problem"] == ""
    return found


def learnt(client):
    eventually(
        lambda: (now := state(client))["learnt_version"] == now["version"] == now["queue_version"]
    )


def answer(client, rows, labels, reason="informative", seen=10**9, request=None, status=200):
    body = {"rows": rows, "labels": labels, "reason": reason, "seen": seen}
    body |= {"request": request or uuid.uuid4().hex, "rows_digest": state(client)["rows_digest"]}
    return post(client, "answer", status, **body) | body


def next_card(client, tab="one", **more):
    return post(client, "next", tab=tab, **more)["cards"][0]


def download(client):
    response = client.post("api/download", json={})
    assert response.status_code == 200, response.text
    return pd.read_csv(io.BytesIO(response.content))


def labels_in(folder):
    rows = training_rows(Path(folder), None)
    names = rows.classes + rows.unseen_classes
    return {rows.texts[row]: names[c] for row, c in zip(*rows.labels.nonzero(), strict=True)}


def test_a_session_of_labelling_ends_in_the_model_that_train_gives(named, launch, topical):
    client, before = named(), Path("rows.csv").read_bytes()
    learnt(client)
    cards = []
    for _ in range(110):
        cards.append(card := next_card(client))
        answer(client, [card["row"]], [ROWS.label[card["row"]]], card["reason"])
    audits = [card for card in cards if card["reason"] == "audit"]
    assert (len(audits), len({card["row"] for card in cards})) == (22, 110)
    assert not any(card["suggestions"] for card in audits)
    assert cards[0]["columns"] == [["shop", "north"]]
    assert cards[0]["suggestions"][0]["label"] == ROWS.label[cards[0]["row"]]

    found = download(client)
    assert found.text.tolist() == ROWS.text.tolist()
    assert (found.label == ROWS.label).mean() > 0.98
    counts = {"model": 190, "person:suggested": 88, "person:audit": 22}
    assert found.label_source.value_counts().to_dict() == counts
    assert "22 audit rows" in state(client)["basis"]
    assert state(client)["estimate"] == json.loads(Path("run/metrics.json").read_text())["estimate"]
    client.stop()

    shutil.rmtree("run/stages")
    flags = "--data=rows.csv", f"--encoder={topical}", "--embedding_size=8"
    assert launch("train", *flags, "--workdir=run")[0] == 0
    guessed = found[found.label_source == "model"]
    again = shorttext_jax.load("run").predict_proba(guessed.text).max(axis=1)
    np.testing.assert_allclose(again, guessed.probability, atol=1e-3)
    assert Path("rows.csv").read_bytes() == before

    # The download trains a model too, which only the audit rows judge.
    found.to_csv("labelled.csv", index=False)
    assert (
        "22 audit rows" in launch("train", *flags[1:], "--data=labelled.csv", "--workdir=other")[1]
    )


def test_review_and_init_from_take_the_labels_and_an_undo_reaches_them(named, launch):
    client = named()
    first = answer(client, [0], ["food"])
    answer(client, [1], ["food"])
    answer(client, [1], ["space"], "likely wrong")
    answer(client, [2], None)
    download(client)
    assert labels_in("run") == {ROWS.text[0]: "food", ROWS.text[1]: "space"}
    post(client := named(), "undo", request=first["request"])
    assert state(client)["labelled"] == 1
    answer(client, [3], ["sport"])
    client.stop()

    status, _, said = launch("review", "--data=rows.csv", "--workdir=run", "--output=r.csv")
    assert (status, "2 labels changed or added" in said) == (0, True)
    pd.DataFrame({"text": ROWS.text[:20]}).to_csv("more.csv", index=False)
    flags = "--data=more.csv", "--init_from=run", "--workdir=next", "--classes=c.csv"
    assert "has not learnt the last changes" in launch("train", *flags)[2]
    assert launch("train", "--flagfile=run/config.flags", "--workdir=run")[0] == 0
    assert "has not learnt" not in launch("train", *flags, "--overwrite")[2]
    assert labels_in("next") == {ROWS.text[1]: "space", ROWS.text[3]: "sport"}


def test_two_tabs_get_other_rows_and_do_not_undo_each_other(named):
    client = named()
    mine, theirs = next_card(client), next_card(client, "two")
    assert mine["row"] != theirs["row"]
    row = mine["row"]
    first = answer(client, [row], ["food"], seen=mine["seen"])
    late = answer(client, [row, theirs["row"]], ["space"], "", seen=theirs["seen"])
    assert late["taken"] == [{"row": row, "labels": ["food"]}]
    answer(client, [row], ["sport"])
    post(client, "undo", request=first["request"])
    answer(client, [row], ["food"], request=first["request"])  # A repeat, as after a lost reply.
    for labels in (client.desk.ledger.labels, named().desk.ledger.labels):
        assert (labels[row], labels[theirs["row"]]) == (("sport",), ("space",))


def test_classes_are_added_renamed_merged_and_retired(open_page, launch):
    ROWS[["text"]].to_csv("rows.csv", index=False)
    client = open_page()
    groups = eventually(lambda: post(client, "groups")["groups"])
    assert sum(group["size"] for group in groups) > 290
    answer(client, [0], ["a"], status=409)
    post(client, "classes/add", classes={"a": "", "b": "rocket", "c": "", "d": "", "empty": "soup"})
    for row, label in enumerate("abcd"):
        answer(client, [row], [label])
    download(client)
    for old, new in [("a", "x"), ("x", "a"), ("b", "y"), ("c", "Y"), ("d", ""), ("d", "")]:
        post(client, "classes/change", old=old, new=new)
    assert "has become" in post(client, "classes/add", 409, classes={"b": ""})["detail"]
    answer(client, [4], ["b"])  # From a tab that has not heard of the change.
    answer(client, [5], ["d"], status=409)
    assert client.desk.ledger.labels[:6] == [("a",), ("y",), ("y",), None, ("y",), None]
    client.stop()

    for folder in ("run", "repeat"):
        assert launch("train", "--flagfile=run/config.flags", f"--workdir={folder}")[0] == 0
        assert shorttext_jax.load(folder).classes_.tolist() == ["a", "empty", "y"]
        assert labels_in(folder) == dict(zip(ROWS.text[[0, 1, 2, 4]], "ayyy", strict=True))
    post(client := open_page(), "classes/add", classes={"d": ""})
    assert client.desk.ledger.labels[3] == ("d",)


def test_the_doubted_labels_have_a_queue_and_a_change_raises_no_score(open_page):
    noisy = ROWS.assign(label=ROWS.label[:150])
    noisy.loc[:2, "label"] = noisy.label[:3].map(
        {"food": "space", "space": "sport", "sport": "food"}
    )
    noisy.to_csv("rows.csv", index=False)
    download(client := open_page())
    before = state(client)["estimate"]["accuracy"]
    cards = eventually(lambda: post(client, "next", tab="one", count=5, doubts=True)["cards"])
    assert {card["row"] for card in cards} == {0, 1, 2}
    for card in cards:
        offered = [entry["label"] for entry in card["suggestions"]]
        assert offered[:2] == [noisy.label[card["row"]], ROWS.label[card["row"]]]
        answer(client, [card["row"]], offered[1:2], card["reason"])
    assert post(client, "next", tab="one", doubts=True)["cards"] == []
    assert (download(client).label[:150] == ROWS.label[:150]).all()
    assert state(client)["estimate"]["accuracy"] <= before + 0.005


def test_other_rows_and_a_second_server_are_refused(named, launch):
    download(named())
    assert "has a page already" in launch("label", "--workdir=run", "--port=0")[2]
    ROWS[["text"]][:100].to_csv("rows.csv", index=False)
    with pytest.raises(InputError, match="--init_from"):
        named()


def test_it_lets_in_no_other_site_and_no_one_without_the_token(named):
    client = named()
    body = {"classes": {"intruder": ""}}
    for headers in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.post("api/classes/add", json=body, headers=headers).status_code == 403
    assert client.post("api/classes/add", content=json.dumps(body)).status_code == 415
    assert client.get("api/state", headers={"Host": "rebound.example"}).status_code == 400
    assert state(client)["classes"] == 3

    client = named(token="secret")
    for path in ("", "api/state", "api/state?token=wrong", "api/search?token=é"):
        assert client.get(path).status_code == 401
    assert "HttpOnly" in client.get("?token=secret").headers["set-cookie"]
    assert state(client)["rows"] == 300


def test_a_saved_label_survives_a_kill_and_train_runs_behind(named, spawn, topical):
    flags = [
        f"--{flag}={Path.cwd() / name}"
        for flag, name in [("data", "rows.csv"), ("classes", "c.csv"), ("workdir", "run")]
    ]
    flags += [f"--encoder={topical}", "--embedding_size=8", "--port=0"]

    def start(*more):
        process = spawn("-m", "launch.label", *flags, *more)
        url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        client = httpx.Client(base_url=url.partition("?")[0], timeout=300, trust_env=False)
        return process, url, client

    process, url, client = start()
    with client:
        assert "token" not in url
        answer(client, [7], ["sport"])
    process.kill()
    process.wait()
    process, url, client = start("--allowed_hosts=labels.example")
    with client:
        assert client.get("api/state").status_code == 401
        client.get(url)
        assert download(client).loc[7, ["label", "label_source"]].tolist() == [
            "sport",
            "person:suggested",
        ]
    assert labels_in("run") == {ROWS.text[7]: "sport"}
    process.terminate()
    assert process.wait() == 0


def test_a_class_is_found_by_its_code_or_by_any_words_of_its_name():
    entries = [Entry(f"{n:05}", f"Trade number {n}") for n in range(40_000)]
    entries += [
        Entry("X1", "Pâtissier, head", "bakes"),
        Entry("X2", "Assistant to a head patissier"),
    ]
    index = ClassIndex({entry.label: entry for entry in entries}, Aliases())
    assert index.matching("00123", 3)[0] == "00123"
    assert index.matching("HEAD patiss", 3) == ["X1", "X2"]
    assert index.matching("bakes", 3) == ["X1"]


def test_a_code_book_with_a_shortlist_is_labelled_by_name_and_downloaded_with_both(
    open_page, monkeypatch
):
    monkeypatch.setattr(plan, "CLASSES_FOR_A_SHORTLIST", 20)
    words = " ".join(TOPICS.values()).split()
    book = pd.DataFrame({"label": [f"{n:03}" for n in range(len(words))], "name": words})
    book.to_csv("book.csv", index=False)
    pd.DataFrame({"text": [f"{words[n % 24]} item{n}" for n in range(120)]}).to_csv(
        "rows.csv", index=False
    )
    learnt(client := open_page("--classes=book.csv"))
    card = next_card(client)
    assert card["suggestions"][0]["name"] == card["text"].split()[0]
    assert client.get("api/classes?typed=come").json()["classes"][0]["label"] == "011"
    answer(client, [11], ["comet"])
    found = download(client)
    assert found.loc[11, ["label", "name", "label_source"]].tolist() == [
        11,
        "comet",
        "person:suggested",
    ]
    assert found.name.tolist() == [words[code] for code in found.label]
    assert (found.label // 8 == found.index % 24 // 8).all()  # The encoder tells only topics apart.
    assert shorttext_jax.drift(found.text[::2], "run")["drift"] is False
