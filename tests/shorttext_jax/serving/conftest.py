import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

import shorttext_jax


@pytest.fixture
def serve():
    """Serves a model's folder on loopback, and returns a client."""
    with contextlib.ExitStack() as stack:

        def start(folder, **settings):
            app = shorttext_jax.create_app(folder, **settings)
            own = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
            thread = threading.Thread(target=server.run, args=[[own]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{own.getsockname()[1]}"
            return stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))

        yield start
