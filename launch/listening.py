"""Opening a port and serving on it, for `serve` and `label`."""

import contextlib
import ipaddress
import signal
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

from launch.cli import Flag, Given
from shorttext_jax.util.errors import InputError

PORT = Flag("port", int, "0 takes any that is free. [8000]")
ALLOWED_HOSTS = Flag(
    "allowed_hosts", str, "Names to answer to, such as a proxy's, separated by commas."
)


class Listener(NamedTuple):
    """A socket that holds its address, and does not listen yet."""

    socket: socket.socket
    host: str
    allowed: set[str]  # The names that the user gave.

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    @property
    def url(self) -> str:
        address, port = self.socket.getsockname()[:2]
        return f"http://{f'[{address}]' if ':' in address else address}:{port}/"

    def host_names(self) -> set[str] | None:
        """Returns the names to answer to, or None for any."""
        from shorttext_jax.serving.guard import host_names

        own = ["localhost", "127.0.0.1", "::1", self.socket.getsockname()[0], self.host]
        # Otherwise any site could reach a loopback server, by pointing its own name at it.
        is_checked = self.allowed or self.is_loopback
        return self.allowed | host_names(own, "--host") if is_checked else None

    def run(self, app: Any, announcement: str, **settings: Any) -> None:
        """Serves until Ctrl-C or SIGTERM. `settings` are uvicorn's."""
        import threadpoolctl
        import uvicorn

        # An access log would hold any text that a client put into a URL.
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, **settings))
        # uvicorn raises the signal again once it has finished, which would look like a failure.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        with _explaining_failure(self.host, self.socket.getsockname()[1]):
            self.socket.listen()  # Another server may have bound the port too.
        print(announcement, flush=True)
        # After each small product, BLAS's threads would spin on the cores that the encoder needs.
        with contextlib.suppress(KeyboardInterrupt), threadpoolctl.threadpool_limits(1, "blas"):
            server.run([self.socket])


@contextlib.contextmanager
def bound(given: Given) -> Iterator[Listener]:
    """Takes the port of `--host` and `--port`, so that a busy one is reported before any work."""
    from shorttext_jax.serving.guard import host_names

    host, port = given.get("host") or "127.0.0.1", given.get("port", 8000)
    allowed = host_names(given.get("allowed_hosts", ""), "--allowed_hosts")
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
        yield Listener(listener, host, allowed)


@contextlib.contextmanager
def _explaining_failure(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). Check --host and --port."
        ) from None
