import asyncio
import concurrent.futures
import json
import logging
import signal
import socket
import threading
import time

import httpx
import jax
import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax.inference.labeller import Labeller
from shorttext_jax.serving.batcher import Batcher
from tests.catalogue import catalogue
from tests.serving import figures

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

JSON = {"Content-Type": "application/json"}


def assert_as_predict(answer, launch, *flags):
    expected = list(
        map(
            json.loads,
            launch("predict", *flags, "--output=-", "--output_format=jsonl")[1].splitlines(),
        )
    )
    rows = [pytest.approx({k: v for k, v in row.items() if k != "text"}) for row in expected]
    assert rows and answer.json()["predictions"] == rows


def test_every_model_answers_as_predict_and_compiles_nothing_once_warm(
    name, trained, serve, launch, rows, files
):
    jax.clear_caches()
    client, compiled, rng = serve(trained(name), top_k=2), [], np.random.default_rng(0)

    def listener(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        for count in (1, 3, 20, 300, 1000):
            texts = [" ".join(rng.choice(rows.text, rng.geometric(0.2))) for _ in range(count)]
            assert client.post("/predict", json={"texts": texts}).status_code == 200
        assert client.post("/explain", json={"text": "the rocket", "id": "001"}).json()["label"]
        body = {"texts": list(rows.text), "ids": list(rows.id), "threshold": 0.6}
        answer = client.post("/predict", json=body)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert compiled == []
    flags = f"--workdir={trained(name)}", f"--data={files}/rows.csv", "--top_k=2", "--threshold=0.6"
    assert_as_predict(answer, launch, *flags)


def test_new_rows_of_a_graph_are_joined_by_the_requests_edges(trained, serve, launch, tmp_path):
    edges = [{"source": 7000, "target": own, "weight": 2} for own in ("001", "004", "absent")]
    pd.DataFrame(edges).to_csv(tmp_path / "edges.csv")
    (tmp_path / "new.csv").write_text("id,text\n7000,the\n")
    client = serve(folder := trained("gr_gcn_plus"))
    answer = client.post("/predict", json={"texts": ["the"], "ids": [7000], "edges": edges})
    files = f"--data={tmp_path}/new.csv", f"--edges={tmp_path}/edges.csv"
    assert_as_predict(answer, launch, f"--workdir={folder}", *files)
    assert (answer.json()["predictions"][0]["label"], len(answer.json()["warnings"])) == (
        "space",
        1,
    )
    found = client.post("/explain", json={"text": "the", "id": 7000, "edges": edges}).json()
    assert {own["id"] for own in found["neighbours"]} == {"001", "004"}


def test_columns_and_backing_off(small, serve, launch, tmp_path):
    table, settings = catalogue(), small["pacs_plus"] | {"feature_columns": "brand,price"}
    shorttext_jax.create("pacs_plus", **settings).fit(table, table.label).save(tmp_path / "shop")
    (new := catalogue(20, 1)[["text", "brand", "price"]]).to_csv(tmp_path / "new.csv", index=False)
    client = serve(tmp_path / "shop", target_precision=0.5)
    body = {"texts": list(new.text), "threshold": 0.97, "back_off": True}
    answer = client.post(
        "/predict", json=body | {"columns": new[["brand", "price"]].to_dict("list")}
    )
    flags = (
        f"--workdir={tmp_path}/shop",
        f"--data={tmp_path}/new.csv",
        "--threshold=0.97",
        "--back_off",
    )
    assert_as_predict(answer, launch, *flags)
    assert "'brand'" in client.post("/predict", json=body).json()["detail"]


def test_a_bad_request_names_its_field_and_nothing_is_logged(trained, serve, caplog, capfd):
    client = serve(trained("student"), max_texts=3, hosts={"127.0.0.1"})
    caplog.set_level(logging.WARNING)
    caplog.clear()  # of the training, if this test was the first to ask for the model
    capfd.readouterr()
    cases = {
        '{"text": "secret"}': "text",
        '{"texts": "secret"}': "texts:",
        '{"texts": ["secret", 7]}': "texts.1:",
        '{"texts": ["secret \\ud83d"]}': "texts.0:",
        '{"texts": [], "\\ud83d": 1}': "",
        '{"texts": ["secret"], "top_k": 0}': "top_k:",
        '{"texts": ["secret"], "threshold": NaN}': "threshold:",
        '{"texts": ["secret"], "target_precision": 1}': "target_precision",
        '{"texts": ["secret"], "back_off": true}': "back_off",
        '{"texts": ["secret"], "ids": [1, 2]}': "ids:",
        '{"texts": ["secret"], "ids": [[]]}': "ids.0",
        '{"texts": ["secret"], "columns": {"brand": ["a"]}}': "columns:",
        '{"texts": ["secret"], "edges": [{"source": 1}]}': "edges.0.target:",
        '{"texts": ["secret"], "edges": [{"source": 1, "target": 2}]}': "edges:",
        '{"texts": ["a", "b", "c", "d"]}': "texts:",
        '{"texts": ["secret': "body:",
        "": "body:",
        "[" * 100_000: "body",
    }
    for body, field in cases.items():
        answer = client.post("/predict", content=body, headers=JSON)
        assert (answer.is_client_error, field in answer.json()["detail"]) == (True, True), body[:60]
        assert "secret" not in answer.text
    assert client.post("/predict", data={"texts": "a"}).status_code == 415
    assert client.get("/health", headers={"Host": "another.example"}).status_code == 400
    assert client.post("/predict", json={"texts": []}).json() == {"predictions": []}
    assert (caplog.text, capfd.readouterr().err) == ("", "")
    assert set(client.get("/openapi.json").json()["paths"]) >= {"/predict", "/explain", "/health"}


@pytest.mark.parametrize("framing", ["Content-Length: 5000", "Transfer-Encoding: chunked"])
def test_a_large_request_is_refused_before_it_has_arrived(framing, trained, serve):
    client = serve(trained("student"), max_bytes=100)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        start = f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n"
        connection.sendall((start + f"fff\r\n{'x' * 200}" * ("chunked" in framing)).encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("limit", ["max_requests", "max_waiting_texts"])
def test_requests_that_wait_are_batched_and_too_many_get_503(limit, trained, serve, monkeypatch):
    client, free, table = serve(trained("student"), **{limit: 6}), threading.Event(), Labeller.table
    monkeypatch.setattr(Labeller, "table", lambda *own: free.wait(60) and table(*own))
    words = {"soup": "food", "rocket": "space", "goal": "sport"}
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(client.post, "/predict", json={"texts": [w]}) for w in [*words] * 2]
        while figures(client)["shorttext_waiting_texts",] < 6:
            time.sleep(0.01)
        refused, health = client.post("/predict", json={"texts": ["a"]}), client.get("/health")
        free.set()
    assert (refused.status_code, refused.headers["Retry-After"], health.status_code) == (
        503,
        "1",
        200,
    )
    assert [own.result().json()["predictions"][0]["label"] for own in answers] == [
        *words.values()
    ] * 2
    found = figures(client)
    assert found["shorttext_batch_texts_count",] <= 2
    assert (
        found["shorttext_requests_total", "/predict", "200"]
        == found["shorttext_batch_texts_sum",]
        == 6
    )


def test_one_request_that_fails_does_not_fail_its_batch():
    async def outcomes():
        batcher, work = Batcher(8, 8), lambda values: [1 / value for value in values]
        asked = (batcher.submit(work, "same", value, 1) for value in (1, 0, 2))
        return await asyncio.gather(*asked, return_exceptions=True), batcher.rows

    with concurrent.futures.ThreadPoolExecutor(1) as pool:  # Playwright has this thread's loop
        (first, failed, last), rows = pool.submit(asyncio.run, outcomes()).result()
    assert (first, type(failed), last, rows) == (1, ZeroDivisionError, 0.5, 0)


def test_a_failure_is_logged_without_its_text(trained, serve, monkeypatch, caplog):
    client = serve(trained("student"))
    monkeypatch.setattr(Labeller, "table", lambda _, query: {}[query.texts[0]])
    monkeypatch.setattr(logging.getLogger("shorttext_jax"), "propagate", True)
    assert client.post("/predict", json={"texts": ["SECRET".lower()]}).status_code == 500
    assert ("KeyError" in caplog.text, "secret" in caplog.text) == (True, False)


def test_the_command_keeps_to_loopback_and_sigterm_lets_a_request_finish(trained, spawn, launch):
    flag = f"--workdir={trained('student')}"
    process = spawn("-m", "launch.serve", flag, "--port=0")
    url = httpx.URL(process.stdout.readline().split()[-1])
    assert url.host == "127.0.0.1"
    status, _, messages = launch("serve", flag, f"--port={url.port}")
    assert (status, "Cannot listen" in messages) == (2, True)
    body = b'{"texts": ["secret rocket"]}'
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        start = (
            "POST /predict?secret HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        )
        connection.sendall(
            f"{start}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in connection.recv(100)
        process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.sendall(body)
        assert b'"label":"space"' in connection.makefile("rb").read()
    assert (process.communicate()[0], process.returncode) == ("", 0)
