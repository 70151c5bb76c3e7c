"""The application inside a user's own, and the command's socket."""

import concurrent.futures
import socket
import threading
from pathlib import Path

import fastapi
import pytest
from fastapi.testclient import TestClient

import shorttext_jax
from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.serving import app as app_module
from shorttext_jax.serving.answers import Answers
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import warn

STUDENT = Path(__file__).parents[2] / "saved/format_3/student"


def test_metrics_name_their_paths_under_a_prefix():
    app = fastapi.FastAPI()
    app.mount("/models/news", shorttext_jax.create_app(STUDENT))
    client = TestClient(app)
    client.post("/models/news/predict", json={"texts": ["soup"]})
    client.get("/models/news/secret")
    metrics = client.get("/models/news/metrics").text
    assert 'requests_total{path="/predict",status="200"} 1' in metrics
    assert 'requests_total{path="other",status="404"} 1' in metrics


@pytest.mark.parametrize(
    "hosts", ["api.example.com,::1", ["API.Example.com:8443", "[::1]:80"], "::1, api.example.com."]
)
def test_a_host_matches_by_its_whole_name_alone(hosts):
    client = TestClient(shorttext_jax.create_app(STUDENT, hosts=hosts))
    allowed = ["api.example.com", "Api.Example.COM:8443", "api.example.com.", "[::1]:8000"]
    refused = ["example.com", "api", "", "api.example.com.example.org", "["]
    statuses = [
        client.get("/health", headers={"Host": host}).status_code for host in allowed + refused
    ]
    assert statuses == [200] * len(allowed) + [400] * len(refused)


@pytest.mark.parametrize("host", ["https://api.example.com", "*.example.com"])
def test_a_host_that_could_never_match_is_refused(host):
    with pytest.raises(shorttext_jax.InputError, match="hosts takes names"):
        shorttext_jax.create_app(STUDENT, hosts=[host])


@pytest.mark.filterwarnings("error::shorttext_jax.InputWarning")
def test_a_warning_reaches_only_the_request_that_caused_it(monkeypatch):
    clients = [TestClient(shorttext_jax.create_app(STUDENT)) for _ in range(2)]
    answers = Answers(load_model(STUDENT), Choice(), Limits())
    meeting, table = threading.Barrier(2, timeout=60), Labeller.table

    def warning_table(labeller, query):
        meeting.wait()
        warn(*query.texts)
        meeting.wait()
        return table(labeller, query)

    def warnings(client, text):
        return client.post("/predict", json={"texts": [text]}).json()["warnings"]

    monkeypatch.setattr(Labeller, "table", warning_table)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(warnings, clients, "ab")) == [["a"], ["b"]]
    meeting = threading.Barrier(1)
    batch = answers.predictions(Choice(), [Query(["a"]), Query(["b"])])
    assert [answer["warnings"] for answer in batch] == [["a"], ["b"]]


def test_a_port_that_is_taken_while_the_model_loads_is_reported(launch, monkeypatch):
    app_of = app_module.app_of
    with socket.socket() as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(("127.0.0.1", 0))
        monkeypatch.setattr(app_module, "app_of", lambda *given: other.listen() or app_of(*given))
        monkeypatch.setattr("signal.signal", lambda *_: None)
        port = other.getsockname()[1]
        status, _, messages = launch("serve", f"--workdir={STUDENT}", f"--port={port}")
    assert (status, f"Cannot listen on 127.0.0.1:{port}" in messages) == (2, True)
