"""Windows cannot remove or replace a file that is open or mapped, so no command may try."""

import io
import os
import sys
from pathlib import Path

import psutil
import pytest

from shorttext_jax.data import stream, write
from shorttext_jax.encoders.encoder import Encoder, fetch_encoder
from shorttext_jax.util.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def removed(monkeypatch):
    """Lists what is removed or renamed, and fails the test if any of it was in use."""
    paths, in_use = [], []

    def watching(function):
        def call(*names, **settings):
            folder = settings.get("dir_fd")
            base = Path.cwd() if folder is None else Path(f"/proc/self/fd/{folder}")
            held = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
            held |= {file.path for file in psutil.Process().open_files()}
            for path in ((base / name).resolve() for name in names):
                paths.append(path.name)
                in_use.extend(file for file in held if f"{file}/".startswith(f"{path}/"))
            return function(*names, **settings)

        return call

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, watching(getattr(os, name)))
    yield paths
    assert in_use == []


@pytest.mark.parametrize("output", ["csv", "parquet", "xlsx"])
def test_predict_replaces_its_output(output, trained, files, launch, tmp_path, removed):
    flags = f"--workdir={trained('student')}", f"--data={files}/rows.csv", "--shard=1/2"
    for _ in range(2):
        assert launch("predict", *flags, f"--output={tmp_path}/out.{output}")[0] == 0
    assert {"rows.arrow", f"out.{output}"} <= set(removed)


@pytest.mark.parametrize(
    ("kind", "content", "status"),
    [
        ("txt", "soup\nrocket\n", 0),
        ("csv", "text\nsoup\n", 0),
        ("csv", "headline,body\nsoup,bread\n", 2),
        ("csv", "id,text\n" + "1,soup\n" * 9 + "1,2,3\n", 2),
        ("jsonl", '{"text": "soup"}\n{"text": \n', 2),
        ("jsonl", '{"text": "soup"}\n{"text": {"a": 1}}\n', 2),
    ],
)
def test_predict_reads_standard_input(kind, content, status, trained, launch, monkeypatch, removed):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    flags = f"--workdir={trained('student')}", "--data=-", f"--input_format={kind}", "--output=-"
    assert launch("predict", *flags)[0] == status
    assert f"input.{kind}" in removed


def test_predict_fails_half_way(trained, files, launch, monkeypatch, removed):
    def fail(tables, _):
        next(tables)
        raise InputError("The disk is full.")

    monkeypatch.setattr(stream, "_PART_ROWS", 10)
    monkeypatch.setattr(write, "print_tables", fail)
    flags = f"--workdir={trained('student')}", f"--data={files}/rows.csv", "--output=-"
    assert (launch("predict", *flags)[0], "rows.arrow" in removed) == (2, True)


def test_a_run_and_an_export_are_replaced(train_flags, launch, tmp_path, removed):
    for seed in (0, 1):
        flags = train_flags("student", tmp_path / "run", seed=seed)
        assert launch("train", *flags, "--overwrite")[0] == 0
        assert launch("export", f"--workdir={tmp_path}/run", f"--output={tmp_path}/out")[0] == 0
    assert {"arrays.npz", "model.onnx"} <= set(removed)


def test_an_encoder_that_needs_pytorch_is_unpacked(tmp_path, removed):
    from tests.shorttext_jax.encoders.test_families import write_family

    parts = fetch_encoder(write_family(tmp_path, "modernbert")).parts()
    removed.clear()
    encoder = Encoder.from_parts(parts)
    assert ("model.safetensors" in removed, encoder.embed(["red toy"]).shape) == (True, (1, 16))
