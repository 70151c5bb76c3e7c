import os
import signal
import time

import pandas as pd
import psutil
import pytest


@pytest.fixture
def parts(rows, tmp_path):
    """In three formats: one part is large, one has no ids and one has no rows."""
    (folder := tmp_path / "parts").mkdir()
    table = rows[["id", "text", "label"]]
    pd.concat([table] * 2000).to_csv(folder / "a.csv", index=False)
    table.drop(columns="id").to_json(folder / "b.jsonl", orient="records", lines=True)
    table[:0].to_csv(folder / "c.csv", index=False)
    table.assign(text="=" + table.text).to_parquet(folder / "d.parquet")
    return folder


def test_a_killed_worker_loses_and_repeats_no_row(trained, parts, launch, spawn, tmp_path):
    flags = (
        f"--workdir={trained('student')}",
        f"--data={parts}/*",
        "--top_k=2",
        "--keep_columns=label",
    )
    process = spawn(
        "-m",
        "launch.predict",
        *flags,
        f"--output={tmp_path}/out",
        "--ray=local",
        OMP_NUM_THREADS="2",
    )
    writers, children = [], []
    while not writers and process.poll() is None:
        if begun := list(tmp_path.glob(".partial-*/.partial-*")):
            children = psutil.Process(process.pid).children(recursive=True)
            writers = [
                own for own in children if {f.path for f in own.open_files()} & {*map(str, begun)}
            ]
        time.sleep(0.005)
    assert writers, process.communicate()[0]
    os.kill(writers[0].pid, signal.SIGKILL)
    children.remove(writers[0])
    listening = [
        c.laddr.ip
        for own in children
        if own.status() != "zombie"
        for c in own.net_connections()
        if c.status == "LISTEN"
    ]
    assert listening and {own.removeprefix("::ffff:") for own in listening} <= {"127.0.0.1", "::1"}
    assert not [
        own for own in children if any(arg.endswith("/dashboard.py") for arg in own.cmdline())
    ]
    output = process.communicate()[0]
    assert (process.returncode, output.splitlines()[-1]) == (
        0,
        f"Wrote 300,300 predictions to {tmp_path}/out.",
    ), output
    assert launch("predict", *flags, f"--output={tmp_path}/plain.parquet")[0] == 0
    found, expected = (pd.read_parquet(tmp_path / own) for own in ("out", "plain.parquet"))
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_bad_part_is_named_and_nothing_is_written(trained, spawn, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "soup"}\n{"text": \n')
    flags = (
        f"--workdir={trained('student')}",
        f"--data={tmp_path}/a.jsonl",
        f"--output={tmp_path}/out",
    )
    process = spawn("-m", "launch.predict", *flags, "--ray=local", "--ray_workers=1")
    output = process.communicate()[0]
    assert (process.returncode, "a.jsonl, line 2" in output, "Traceback" in output) == (
        2,
        True,
        False,
    ), output
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_mistakes_are_refused_before_ray_starts(trained, files, launch, tmp_path):
    flags = f"--workdir={trained('gr_gcn_plus')}", f"--data={files}/rows.csv", "--ray=local"
    for more, message in [
        (f"--edges={files}/edges.csv", "affect each other"),
        (f"--output={files}", "holds other files"),
        (f"--output={tmp_path}/out.csv", "Name a folder"),
        ("--shard=1/2", "--shard"),
        ("--ray_workers=0", "at least 1"),
    ]:
        status, _, messages = launch("predict", *flags, f"--output={tmp_path}/out", more)
        assert (status, message in messages, list(tmp_path.iterdir())) == (2, True, []), messages


def test_a_gpu_goes_to_each_worker_unless_the_model_has_no_use_for_one():
    from shorttext_jax.serving.ray_job import _workers

    cluster = {"CPU": 16.0, "GPU": 2.0}
    assert _workers(cluster, None, True) == (2, {"num_cpus": 8, "num_gpus": 1})
    assert _workers(cluster, None, False) == (16, {"num_cpus": 1, "num_gpus": 0})


def test_ray_is_started_with_its_packing_for_uv_turned_off(spawn):
    script = """
import sys
from shorttext_jax.serving.ray_job import _connected

def stop_before_starting(frame, event, _):
    if event == "call" and frame.f_code.co_name == "init":
        if frame.f_globals["__name__"] == "ray._private.worker":
            sys.exit(f"packs: {frame.f_globals['ray_constants'].RAY_ENABLE_UV_RUN_RUNTIME_ENV}")

sys.settrace(stop_before_starting)
_connected("local").__enter__()
"""
    assert spawn("-c", script).communicate()[0].splitlines()[-1] == "packs: False"
