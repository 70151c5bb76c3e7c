"""A process that is forked after a prediction, as `gunicorn --preload` forks its workers."""

import os

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

# `ask` is run before the fork, then in the child, which exits as a worker does, and then again.
FORK = """
import os, signal, sys
before = ask()
if not (child := os.fork()):
    signal.alarm(300)
    print("child:", ask() == before, flush=True)
    sys.exit()
print("status:", os.waitpid(child, 0)[1], "parent:", ask() == before)
"""
ALIKE = ["child: True", "status: 0 parent: True"]


def printed(spawn, script, *arguments):
    process = spawn("-W", "ignore", "-c", script + FORK, *arguments, OMP_NUM_THREADS="2")
    return process.communicate()[0].splitlines()


def test_an_encoder_embeds_in_the_child(spawn):
    script = """
from pathlib import Path
from shorttext_jax.runs.model_folder import load_model
encoder = load_model(Path("tests/saved/format_3/student_with_encoder")).scorer.pretrained()
ask = lambda: encoder.embed(["red toy cars " * 5] * 100).tolist()
"""
    assert printed(spawn, script) == ALIKE


@pytest.mark.parametrize("model", ["student_with_encoder", "gr_gcn"])
def test_the_server_answers_in_the_child_with_or_without_jax(model, spawn):
    script = """
import asyncio, sys, httpx, shorttext_jax
transport = httpx.ASGITransport(shorttext_jax.create_app(sys.argv[1]))

async def answers():
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    found = [
        await client.post("/predict", json={"texts": ["soup", "rocket"]}),
        await client.post("/explain", json={"text": "soup"}),
        await client.post("/predict", json={"texts": ["soup"], "back_off": True}),
    ]
    assert [answer.status_code for answer in found] == [200, 200, 422]
    return [answer.json() for answer in found]

ask = lambda: asyncio.run(answers())
"""
    assert printed(spawn, script, f"tests/saved/format_3/{model}") == ALIKE


def test_each_worker_takes_up_a_new_model_though_it_was_forked_with_the_old(spawn, tmp_path):
    script = """
import asyncio, os, shutil, signal, sys, httpx, shorttext_jax
folder = shutil.copytree("tests/saved/format_3/gr_gcn", sys.argv[1])
transport = httpx.ASGITransport(shorttext_jax.create_app(folder))
shutil.copytree("tests/saved/format_3/student", folder, dirs_exist_ok=True)

async def models():
    client, seen = httpx.AsyncClient(transport=transport, base_url="http://localhost"), []
    while "student" not in seen:
        seen.append((await client.get("/health")).json()["model"])
        (await client.post("/predict", json={"texts": ["soup"]})).raise_for_status()
        await asyncio.sleep(0.1)
    return list(dict.fromkeys(seen))

child = os.fork()
signal.alarm(300)
if child:
    os.waitpid(child, 0)
print(*asyncio.run(models()), flush=True)
"""
    process = spawn("-W", "ignore", "-c", script, tmp_path / "run")
    assert process.communicate()[0].splitlines() == ["gr_gcn student"] * 2


def test_a_network_refuses_to_predict_in_the_child_and_does_not_hang(spawn):
    script = """
import shorttext_jax
from shorttext_jax.util.forks import ForkError
models = [shorttext_jax.load(f"tests/saved/format_3/{name}") for name in ("pacs", "gr_gcn")]

def ask():
    for model in models:
        try:
            model.predict(["soup"])
        except ForkError as error:
            print("spawn" in str(error))
"""
    assert printed(spawn, script) == ["True", "True", *ALIKE]
