"""Answers HTTP requests with a trained model."""

import contextlib
import dataclasses
import ipaddress
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from launch import inputs
from launch.cli import Command, Flag, Given, flags_of
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError

_LIMITS = flags_of(dataclasses.fields(Limits))


def serve(given: Given) -> None:
    inputs.require_extra("serve", "serve", "fastapi", "uvicorn", "prometheus_client")
    import threadpoolctl
    import uvicorn

    from shorttext_jax.inference.labeller import Choice
    from shorttext_jax.serving.app import app_of
    from shorttext_jax.serving.guard import host_names
    from shorttext_jax.util import devices

    choice, host = Choice.among(given), given.get("host") or "127.0.0.1"
    limits = Limits(**{flag.name: given[flag.name] for flag in _LIMITS if flag.name in given})
    hosts = host_names(given.get("allowed_hosts", ""), "--allowed_hosts")
    # The port is taken first, so that a busy one is reported before the model loads.
    with _bound(host, given.get("port", 8000)) as listener:
        address, port = listener.getsockname()[:2]
        # Otherwise any site could reach a loopback server, by pointing its own name at it.
        checked = hosts or ipaddress.ip_address(address).is_loopback
        hosts |= host_names(["localhost", "127.0.0.1", "::1", address, host], "--host")
        app = app_of(Path(given["workdir"]), choice, limits, hosts if checked else None)
        if "jax" in sys.modules:  # Many models predict without it.
            devices.announce()
        # An access log would hold any text that a client put into a URL.
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        # uvicorn raises the signal again once it has finished, which would look like a failure.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        with _explaining_failure(host, port):  # another server may have bound the port too
            listener.listen()
        shown = f"[{address}]" if ":" in address else address
        print(f"Serving {given['workdir']} at http://{shown}:{port}/", flush=True)
        # After each small product, BLAS's threads would spin on the cores that the encoder needs.
        with contextlib.suppress(KeyboardInterrupt), threadpoolctl.threadpool_limits(1, "blas"):
            server.run([listener])


@contextlib.contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """Yields a socket that holds the address, and does not listen yet."""
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    with contextlib.ExitStack() as stack:
        with _explaining_failure(host, port):
            *kind, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            listener = stack.enter_context(socket.socket(*kind))
            # SO_REUSEADDR lets a restarted server have its port at once. On Windows, which alone
            # has the other option, it would let two servers share a port.
            option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
            listener.setsockopt(socket.SOL_SOCKET, option, 1)
            listener.bind(address)
        yield listener


@contextlib.contextmanager
def _explaining_failure(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). Check --host and --port."
        ) from None


COMMAND = Command(
    "serve",
    "Serves POST /predict and /explain, GET /health, /metrics and /openapi.json, and a page at /. "
    "A new model in --workdir is taken up without a restart.",
    {
        "Server": [
            inputs.SAVED_MODEL,
            Flag("port", int, "0 takes any that is free. [8000]"),
            Flag(
                "host", str, "0.0.0.0 lets other machines in, with no authentication. [127.0.0.1]"
            ),
            Flag(
                "allowed_hosts", str, "Names to answer to, such as a proxy's, separated by commas."
            ),
        ],
        "Labels, unless a request says otherwise": [inputs.TOP_K, *inputs.THRESHOLDS],
        "Limits": _LIMITS,
    },
    serve,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
