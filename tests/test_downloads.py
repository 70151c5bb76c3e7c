"""Nothing leaves the machine but the download of an encoder, which is announced."""

import hashlib
import http.server
import os
import shutil
import threading

import pytest

from shorttext_jax.encoders import hub
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.util.errors import InputError
from tests.tiny_bert import write_model

COMMIT = "c" * 40


def test_onnx_runtime_keeps_no_record_of_its_use(spawn, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = """
from shorttext_jax.util.onnx_graph import Graph
graph = Graph()
graph.session(graph.tokens("numbers").floats(), 1, 1).run(None, {"numbers": [[1]]})
"""
    process = spawn("-c", script, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert (process.communicate()[0], process.returncode) == ("", 0)
    assert list(tmp_path.iterdir()) == []


def test_the_hub_client_and_ray_have_their_usage_reports_turned_off(spawn, monkeypatch):
    for name in ("HF_HUB_DISABLE_TELEMETRY", "RAY_USAGE_STATS_ENABLED"):
        monkeypatch.delenv(name)
    script = """
import shorttext_jax
from huggingface_hub import constants
from ray._common.usage import usage_lib
print(constants.HF_HUB_DISABLE_TELEMETRY, usage_lib._usage_stats_enabledness().name)
"""
    assert spawn("-c", script).communicate()[0].split() == ["True", "DISABLED_EXPLICITLY"]


@pytest.fixture
def mirror(tmp_path):
    """Serves a tiny BERT on loopback, and yields the address and a list of the paths asked for."""
    folder, asked = write_model(tmp_path / "bert"), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            path = folder / self.path.rpartition("/")[2]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            if content:
                self.send_header("X-Repo-Commit", COMMIT)
                self.send_header("ETag", hashlib.sha256(content).hexdigest())
            else:  # with no commit, so the client does not remember it
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_download_is_announced_and_a_cached_encoder_needs_no_request(
    mirror, spawn, tmp_path, monkeypatch
):
    address, asked = mirror
    script = """
import http.client, logging, os, sys
sys.modules["torch"] = None  # which is slow to import
from shorttext_jax.encoders import hub
from shorttext_jax.encoders.encoder import fetch_encoder
logging.basicConfig()
logging.getLogger("shorttext_jax").setLevel(logging.INFO)
for turn in ("first", "second"):
    fetch_encoder(pinned := hub.pin("someone/bert"))
    hub.identity(pinned)
    connection = http.client.HTTPConnection(os.environ["HF_ENDPOINT"].removeprefix("http://"))
    connection.request("HEAD", f"/{turn}")
    connection.getresponse()
"""
    for name in [name for name in os.environ if name.startswith("HF_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    process = spawn("-c", script, HF_ENDPOINT=address, HF_HOME=str(tmp_path / "home"))
    output = process.communicate()[0]
    assert (process.returncode, output.count("Downloading someone/bert from")) == (0, 1), output
    assert asked[-2:] == ["/first", "/second"]
    assert [path for path in asked[:-2] if "/someone/bert" not in path] == []


def test_offline_a_downloaded_model_needs_no_marks_of_what_it_lacks(bert, tmp_path, monkeypatch):
    from huggingface_hub import constants

    cached = tmp_path / "models--someone--bert"
    snapshot = shutil.copytree(bert, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    found, expected = (BertEncoder.fetch(source) for source in (hub.pin("someone/bert"), bert))
    assert found.embed(["red cars"]).tolist() == expected.embed(["red cars"]).tolist()
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(InputError, match="could not be downloaded"):
        BertEncoder.fetch("someone/bert")
