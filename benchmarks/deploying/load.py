"""Loads the server with clients that each send one text at a time, and share its cores."""

import asyncio
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import shorttext_jax
from benchmarks.datasets import part_rows
from benchmarks.harness import Bench, Result

_CLIENTS, _REQUESTS, _ROUNDS = 32, 100_000, 10


def serve_run(bench: Bench, model: Path, _: Path) -> Result:
    """Measures the server, beside a loaded model's `predict` on all the same texts at once."""
    texts, loaded = (
        list(part_rows(bench, "banking77", "test").sample(frac=1, random_state=0).text),
        shorttext_jax.load(model),
    )
    loaded.predict(texts[:100])
    started = time.perf_counter()
    loaded.predict(texts)
    in_bulk = len(texts) / (time.perf_counter() - started)
    command = [sys.executable, "-m", "launch.serve", f"--workdir={model}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stdout.readline() if server.stdout else "")[0])
            found = asyncio.run(_load(port, texts))
        finally:
            server.terminate()
    return found | {"predict_a_second": in_bulk, "ratio": found["requests_a_second"] / in_bulk}


async def _load(port: int, texts: list[str]) -> Result:
    seconds, errors, memory = list[float](), 0, []

    async def client(numbers: range) -> None:
        nonlocal errors
        connection = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            sent, body = time.perf_counter(), json.dumps({"texts": [texts[number % len(texts)]]})
            status, _ = await _ask(*connection, "POST /predict", body)
            errors += status != 200
            seconds.append(time.perf_counter() - sent)
        connection[1].close()

    started, each = time.perf_counter(), _REQUESTS // _ROUNDS
    for first in range(0, _REQUESTS, each):
        await asyncio.gather(
            *(client(range(first + n, first + each, _CLIENTS)) for n in range(_CLIENTS))
        )
        _, text = await _ask(*await asyncio.open_connection("127.0.0.1", port), "GET /metrics", "")
        memory += re.findall(r"\nprocess_resident_memory_bytes (\S+)", text)
    return {
        "requests_a_second": len(seconds) / (time.perf_counter() - started),
        "errors": errors,
        "median_ms": 1000 * np.median(seconds),
        "95th_ms": 1000 * np.percentile(seconds, 95),
        "first_megabytes": float(memory[0]) / 1e6,
        "last_megabytes": float(memory[-1]) / 1e6,
    }


async def _ask(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: str, body: str
) -> tuple[int, str]:
    """Sends one HTTP request by hand, since a client library would take CPU from the server."""
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    content = await reader.readexactly(int(re.findall(r"(?i)content-length: (\d+)", head)[0]))
    return int(head.split()[1]), content.decode()
