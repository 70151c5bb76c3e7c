"""Explanations beside predictions, and the counts of what a server has answered."""

import gc
import json
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import shorttext_jax
from shorttext_jax.data.dataset import Query
from shorttext_jax.inference import explanation
from shorttext_jax.inference.labeller import Choice
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.serving import answers_process
from shorttext_jax.serving.figures import Figures
from shorttext_jax.serving.limits import Limits
from tests.serving import eventually, figures

STUDENT = Path(__file__).parents[2] / "saved/format_4/student"
LONG = " ".join(f"soup{number}" for number in range(400))


def sent_by_hand(client, text):
    """Returns an open connection that has asked for an explanation."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port))
    body = json.dumps({"text": text})
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    connection.sendall(f"POST /explain HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    return connection


def test_an_explanation_holds_up_no_prediction_and_stops_with_its_client(serve, monkeypatch):
    client, steps, free = serve(STUDENT, max_requests=4), [], threading.Event()
    log_odds = explanation._log_odds

    def held(*arguments):
        steps.append(free.is_set())
        assert free.wait(60)
        return log_odds(*arguments)

    monkeypatch.setattr(explanation, "_log_odds", held)
    with sent_by_hand(client, LONG), sent_by_hand(client, LONG):
        eventually(lambda: steps)
        assert client.post("/predict", json={"texts": ["soup"]}).status_code == 200
        assert client.post("/explain", json={"text": "soup"}).status_code == 503
    for _ in range(3):  # The server reads of the closed connections while it answers these.
        client.get("/health")
    free.set()
    eventually(lambda: figures(client).get(("shorttext_requests_total", "/explain", "499")) == 2)
    assert steps == [False]
    assert client.post("/explain", json={"text": LONG}).json()["warnings"]
    assert len(steps) > 30


def test_an_explanation_stops_in_another_process_too(monkeypatch):
    monkeypatch.setattr(answers_process, "_STOP_CHECK_SECONDS", 0)
    answers = answers_process.AnswersInNewProcess(load_model(STUDENT), Choice(), Limits())
    with pytest.raises(explanation.Stopped):
        answers.explanation(Query([LONG * 100]), lambda: True)
    assert answers.explanation(Query(["soup"]))["understood"]
    process = answers.started().handle
    del answers
    assert eventually(lambda: (gc.collect(), process.poll())[1] is not None)


def test_the_size_of_a_step_changes_no_effect(trained, monkeypatch):
    model, query = load_model(trained("gr_gcn_plus")), Query(["soup rocket the goal"], ["000"])
    whole = explanation.explain(model, query)
    monkeypatch.setattr(explanation, "_CHARACTERS_PER_STEP", 1)
    in_steps = explanation.explain(model, query)
    for part in ("words", "neighbours"):
        first, second = ({x[0]: x.effect for x in getattr(why, part)} for why in (whole, in_steps))
        assert len(first) == 4 and first == pytest.approx(second, abs=1e-3)


def test_metrics_count_what_was_answered(trained, rows):
    client = TestClient(shorttext_jax.create_app(trained("student"), threshold=0.6))
    assert figures(client)["shorttext_labels_total", "food"] == 0
    found = client.post("/predict", json={"texts": [*rows.text[:20], "zzz", ""]}).json()
    client.post("/explain", json={"text": "soup"})
    labels = [row["label"] for row in found["predictions"]]
    chances = np.array([row["probability"] for row in found["predictions"]])
    counts = figures(client)
    assert counts["shorttext_texts_total",] == 22
    assert counts["shorttext_abstentions_total",] == labels.count(None) >= 2
    for name in ("food", "space", "sport"):
        assert counts["shorttext_labels_total", name] == labels.count(name) > 0
    assert counts["shorttext_probability_bucket", "0.5"] == np.sum(chances <= 0.5)
    assert counts["shorttext_probability_sum",] == pytest.approx(chances.sum())


def test_many_classes_have_a_bounded_number_of_series():
    counts = Figures()

    def series():
        samples = (sample for family in counts.registry.collect() for sample in family.samples)
        return [s.labels["label"] for s in samples if s.name == "shorttext_labels_total"]

    counts.note_model("run", "a", classes := [str(number) for number in range(40_000)])
    counts.count_predictions([{"label": classes[:2000], "probability": [0.9] * 2000}])
    counts.count_predictions([{"label": [], "probability": []}])
    assert series() == classes[:500]
    assert counts.registry.get_sample_value("shorttext_other_labels_total") == 1500
    assert counts.registry.get_sample_value("shorttext_abstentions_total") == 1
    counts.note_model("run", "b", ["7", "new"])
    assert series() == ["7", "new"]
