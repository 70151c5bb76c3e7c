"""Real processes: killed, contending for a folder, on two devices, and as one job."""

import json
import os
import signal
import socket
import time

import numpy as np
import pytest

from shorttext_jax.util.storage import read_parts


def outcome(folder):
    history = map(json.loads, (folder / "history.jsonl").read_text().splitlines())
    return {
        "history": [record | {"seconds": 0} for record in history],
        "model": json.loads((folder / "model/model.json").read_text())["arrays_sha256"],
        "metrics": (folder / "metrics.json").read_text(),
        "predictions": (folder / "predictions.parquet").read_bytes(),
    }


def assert_as_on_one_device(folder, alone):
    assert json.loads((folder / "metrics.json").read_text())["devices"] == 2
    one, two = (read_parts(run / "model/arrays.npz") for run in (alone, folder))
    assert any(name.startswith("params/") for name in one)
    for name in one:
        if name.startswith("params/"):
            np.testing.assert_allclose(two[name], one[name], atol=2e-3, err_msg=name)
    losses = ([record["loss"] for record in outcome(run)["history"]] for run in (alone, folder))
    np.testing.assert_allclose(*losses, rtol=1e-3, atol=1e-5)


def last_step(folder):
    names = [path.name for path in folder.glob("checkpoints/network/*")]
    return max(map(int, filter(str.isdecimal, names)), default=0)


def test_after_kill_9_the_same_command_ends_as_a_run_left_alone(
    trained, train_flags, spawn, launch, tmp_path
):
    flags = train_flags("pacs", tmp_path, checkpoint_seconds=0)
    for step in (2, 10):  # an epoch of PACS has seven steps, so both fall inside one
        process = spawn("-m", "launch.train", *flags)
        while last_step(tmp_path) < step:
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        status, _, messages = launch("train", *flags)
        assert status == 2
        assert "in use by another process" in messages
        process.kill()
        process.wait()
        assert not (tmp_path / "metrics.json").exists()
    assert launch("train", *flags)[0] == 0
    assert outcome(tmp_path) == outcome(trained("pacs"))


def test_two_devices_give_one_devices_updates(trained, train_flags, spawn, tmp_path):
    # A batch of 15 does not divide by two, so padding is tested too.
    flags = train_flags("pacs", tmp_path)
    process = spawn("-m", "launch.train", *flags, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")
    assert process.wait() == 0, process.communicate()[0]
    assert_as_on_one_device(tmp_path, trained("pacs"))


def test_two_processes_give_ones_updates_and_resume_after_one_is_killed(
    trained, train_flags, spawn, tmp_path
):
    def job():
        with socket.create_server(("127.0.0.1", 0)) as spare:
            coordinator = f"127.0.0.1:{spare.getsockname()[1]}"
        more = {"coordinator": coordinator, "processes": 2, "checkpoint_seconds": 0}
        flags = (train_flags("gr_gcn", tmp_path, process_id=n, **more) for n in (0, 1))
        return [spawn("-m", "launch.train", *own, JAX_PLATFORMS="cpu") for own in flags]

    first, second = job()
    while last_step(tmp_path) < 3:
        assert first.poll() is None, first.communicate()[0]
        time.sleep(0.01)
    second.terminate()
    assert second.wait(timeout=60) == -signal.SIGTERM
    first.communicate(timeout=120)
    assert first.returncode != 0
    assert not (tmp_path / "metrics.json").exists()

    processes = job()
    outputs = [process.communicate(timeout=300)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert ["Trained gr_gcn" in output for output in outputs] == [True, False]
    assert "Resuming" in outputs[0]
    assert_as_on_one_device(tmp_path, trained("gr_gcn"))


def test_a_mistake_exits_with_2_and_one_line(spawn, tmp_path):
    process = spawn("-m", "launch.train", "--data=nowhere.csv", f"--workdir={tmp_path / 'run'}")
    assert process.communicate()[0] == "error: nowhere.csv: no such file. Check the path.\n"
    assert process.returncode == 2
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("address", ["localhost", "localhost:", "localhost:99999", ":80"])
def test_a_coordinator_needs_a_host_and_a_port(address, launch, train_flags, tmp_path):
    flags = train_flags("pacs", tmp_path, coordinator=address, processes=2, process_id=0)
    status, _, messages = launch("train", *flags)
    assert (status, "must be HOST:PORT" in messages) == (2, True)


def test_no_room_for_a_checkpoint_is_one_message(spawn, tmp_path):
    code = """
import pathlib, resource, signal, sys
import numpy as np
from shorttext_jax.util.errors import InputError
from shorttext_jax.training.checkpoints import Checkpoints
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
arrays = {str(n): np.random.default_rng(n).random(50_000) for n in range(12)}
checkpoints = Checkpoints(pathlib.Path(sys.argv[1]), 0)
try:
    checkpoints.save(1, arrays, {})
except InputError as error:
    print(error)
checkpoints.close()
"""
    (line,) = spawn("-c", code, tmp_path, JAX_PLATFORMS="cpu").communicate()[0].splitlines()
    assert line.startswith(f"Cannot write a checkpoint in {tmp_path}: File too large.")


def test_a_second_command_compiles_nothing(train_flags, spawn, files, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("JAX_") and "CACHE" in name]:
        monkeypatch.delenv(name)
    script = """
import sys
from launch import predict, train
sys.exit(train.COMMAND.main(sys.argv[3:]) or predict.COMMAND.main([*sys.argv[1:3], "--output=-"]))
"""
    cached = []
    for run in (tmp_path / "first", tmp_path / "second"):
        flags = (
            f"--workdir={run}",
            f"--data={files}/rows.csv",
            *train_flags("gr_gcn", run, epochs=2),
        )
        process = spawn("-c", script, *flags, XDG_CACHE_HOME=str(tmp_path))
        output = process.communicate()[0]
        assert (process.returncode, "cache" in output.lower()) == (0, False), output
        cached.append(
            {path: path.stat().st_mtime_ns for path in tmp_path.glob("shorttext-jax/*/*-cache")}
        )
    # Every compilation is kept, so a new one would show as a new file.
    assert len(cached[0]) > 3 and cached[0] == cached[1]
    assert (tmp_path / "shorttext-jax").stat().st_mode & 0o077 == 0
