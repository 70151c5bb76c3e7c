"""Starting a labelling page in this process."""

import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

from launch import label, train
from shorttext_jax.labelling import trainer
from shorttext_jax.labelling.app import labelling_app


class InProcess:
    """Stands in for the process of `train`, which would spend most of its time on imports."""

    def __init__(self, flags):
        self._flags, self.returncode = flags, 0

    def communicate(self):
        train.train(train.COMMAND.parse(self._flags))
        return "", None

    def kill(self):
        pass


@pytest.fixture
def open_page(topical, tmp_path, monkeypatch):
    """Returns a client of a new server, with its `desk`. The server before it is stopped."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trainer, "_QUIET_SECONDS", 3600)  # Tests train when they need to.
    monkeypatch.setattr(trainer, "_MOST_UNTRAINED", 10**6)
    monkeypatch.setattr(trainer, "_start", InProcess)
    with contextlib.ExitStack() as stack:

        def start(*flags, token=None, port=0):
            stack.close()
            own = "--data=rows.csv", "--workdir=run", f"--encoder={topical}", "--embedding_size=8"
            desk = stack.enter_context(label.opened_desk(label.COMMAND.parse([*own, *flags])))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
            app = labelling_app(desk, {"127.0.0.1"}, token)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None))
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            client = stack.enter_context(httpx.Client(base_url=url, timeout=300, trust_env=False))
            client.desk, client.stop = desk, stack.close
            return client

        yield start
