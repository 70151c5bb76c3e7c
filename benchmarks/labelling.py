"""How quick the labelling page is, and how much a model learns from the rows that it offers."""

import contextlib
import functools
import itertools
import re
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import shorttext_jax
from benchmarks.datasets import part_rows, rows_file
from benchmarks.draws import embedding_once
from benchmarks.harness import Bench, Result, percent, print_table

_ROWS, _MANY_ROWS, _ANSWERS = 5000, 100_000, 300
_ANSWERS_PER_REFIT, _KEYS, _SECONDS_PER_KEY = 10, 60, 1.5
# The browser's own clock times each key, from its press to the first frame with the next row.
_TIME_KEYS = """() => {
    window.waits = [];
    let pressed = null;
    addEventListener("keydown", event => pressed = event.timeStamp, true);
    new MutationObserver(() => {
        const since = pressed;
        pressed = null;
        if (since) requestAnimationFrame(() => waits.push(performance.now() - since));
    }).observe(document.getElementById("text"), {childList: true});
}"""


@contextlib.contextmanager
def page(rows: pd.DataFrame, folder: Path, *flags: str) -> Iterator[httpx.Client]:
    """Starts `label` on the rows' texts and their classes' names."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    rows[["text"]].to_parquet(folder / "rows.parquet")
    (folder / "classes.txt").write_text("\n".join(sorted(set(rows.label))))
    files = {"data": "rows.parquet", "classes": "classes.txt", "workdir": "run"}
    command = [sys.executable, "-m", "launch.label", "--port=0", *flags]
    command += [f"--{flag}={folder / name}" for flag, name in files.items()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.findall(r"http\S+", server.stdout.readline() if server.stdout else "")[0]
            with httpx.Client(base_url=url, timeout=None, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def state(client: httpx.Client) -> dict[str, Any]:
    found = client.get("api/state").json()
    if found["problem"]:
        raise SystemExit(found["problem"])
    return found


def wait_for(client: httpx.Client, key: str) -> None:
    """Waits until `learnt_version` or `queue_version` has caught up with the labels."""
    while (now := state(client))[key] != now["version"]:
        time.sleep(0.05)


def answer_next(client: httpx.Client, rows: pd.DataFrame) -> dict[str, Any]:
    """Gives the next row its true label, and returns its card."""
    (card,) = client.post("api/next", json={"tab": "bench"}).json()["cards"]
    answer: dict[str, Any] = {"rows": [card["row"]], "labels": [rows.label.iloc[card["row"]]]}
    answer |= {key: card[key] for key in ("reason", "seen")}
    answer |= {"request": uuid.uuid4().hex, "rows_digest": state(client)["rows_digest"]}
    client.post("api/answer", json=answer).raise_for_status()
    return card


def learning_run(bench: Bench, name: str, folder: Path) -> Result:
    """Answers without pause, but lets the page catch up after every few rows."""
    rows, test = part_rows(bench, name, "train", _ROWS), part_rows(bench, name, "test")
    offered = []
    with page(rows, folder) as client:
        while state(client)["embedded"] < 1:
            time.sleep(1)
        for number in range(_ANSWERS):
            if number % _ANSWERS_PER_REFIT == 0:
                wait_for(client, "queue_version")
            if suggestions := (card := answer_next(client, rows))["suggestions"]:
                offered.append(rows.label.iloc[card["row"]] in [s["label"] for s in suggestions])
        client.post("api/download", json={}).raise_for_status()
        estimate = state(client)["estimate"]
    model, by_chance = shorttext_jax.create("pacs_plus"), []
    for seed in bench.seeds:
        labels = rows.label.where(rows.index.isin(rows.sample(_ANSWERS, random_state=seed).index))
        model.fit(rows.text, labels, classes=sorted(set(rows.label)))
        by_chance.append(model.score(test.text, test.label))
    accuracy = shorttext_jax.load(folder / "run").score(test.text, test.label)
    found = {
        "accuracy": accuracy,
        "random rows": np.mean(by_chance),
        "among five": np.mean(offered),
    }
    return found | {"low": estimate["low"], "high": estimate["high"]}


def speed_run(bench: Bench, folder: Path) -> Result:
    """Presses keys in Chromium at a quick person's pace, and then times single labels."""
    rows = part_rows(bench, "banking77", "train", _ROWS)
    with page(rows, folder) as client, sync_playwright() as playwright:
        while state(client)["embedded"] < 1:
            time.sleep(1)
        for _ in range(_ANSWERS // 2):
            answer_next(client, rows)
        wait_for(client, "queue_version")
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(str(client.base_url))
        tab.wait_for_selector("#card")
        tab.evaluate(_TIME_KEYS)
        presses, learnt = [], dict[int, float]()
        for _ in range(_KEYS):
            is_audit = not tab.locator("#suggestions button").count()
            tab.keyboard.press("ArrowRight" if is_audit else "1")
            presses += [] if is_audit else [time.perf_counter()]
            until = time.perf_counter() + _SECONDS_PER_KEY
            while time.perf_counter() < until:
                learnt.setdefault(state(client)["learnt_version"], time.perf_counter())
                time.sleep(0.1)
        waits = tab.evaluate("waits")
    delays = [
        min(times) - pressed
        for version, pressed in zip(itertools.count(_ANSWERS // 2 + 1), presses)
        if (times := [when for known, when in learnt.items() if known >= version])
    ]
    found = {"key to row, 95th percentile, ms": np.quantile(waits, 0.95)}
    return found | {"label to suggestions, median s": np.median(delays), "longest": max(delays)}


def start_run(bench: Bench, folder: Path) -> Result:
    """Times the first row and the first suggestions for a large file."""
    rows = pd.read_parquet(rows_file(bench, "huffpost")).sample(_MANY_ROWS, random_state=0)
    started = time.perf_counter()
    with page(rows, folder) as client:
        client.post("api/next", json={"tab": "bench"}).raise_for_status()
        first = time.perf_counter() - started
        wait_for(client, "learnt_version")
        return {"first row, s": first, "first suggestions, s": time.perf_counter() - started}


def main() -> None:
    bench = Bench.from_command_line("labelling", __doc__)
    for name, run in (("speed", speed_run), ("start", start_run)):
        if found := bench.cell(name, functools.partial(run, bench)):
            print_table(list(found), [[f"{value:.1f}" for value in found.values()]])
    for name in ("banking77", "clinc150"):
        with embedding_once():
            found = bench.cell(f"learning/{name}", functools.partial(learning_run, bench, name))
        if found:
            print_table(["data", *found], [[name, *map(percent, found.values())]])


if __name__ == "__main__":
    main()
