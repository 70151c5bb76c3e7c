"""The checks that a request must pass before it is parsed."""

import asyncio
import contextlib
import dataclasses
import ipaddress
import json
import logging
import time
import traceback
import urllib.parse
from collections.abc import Callable, Collection
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError

_log = logging.getLogger(__name__)

# FastAPI would hand requests and their errors to any OpenTelemetry exporter in the process.
NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}

_BODY_SECONDS = 30
_CLIENT_GONE = 499  # the status that nginx logs for such a request


@dataclasses.dataclass
class Refusal(Exception):
    """Ends a request with this status and message."""

    status: int
    detail: str

    def response(self) -> Response:
        headers = {"Retry-After": "1"} if self.status == 503 else {}
        return Response(
            json.dumps({"detail": self.detail}), self.status, headers, "application/json"
        )


@dataclasses.dataclass
class Guard:
    """Checks each request's host, size and type, as ASGI middleware.

    `hosts` are the names that the server answers to. None allows any name. `count` is told of each
    request: its scope as it arrived, its status, and how many seconds it took.
    """

    app: ASGIApp
    limits: Limits
    hosts: set[str] | None
    count: Callable[[Scope, int, float], None] | None = None
    _open: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, arrived = time.perf_counter(), 0, dict(scope)

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._answer(scope, receive, noting)
        except ClientDisconnect:
            status = _CLIENT_GONE
        except Refusal as refusal:
            await refusal.response()(scope, receive, noting)
        except Exception as error:
            # The error's message is left out, since it may quote a text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("%s while answering a request:\n%s", type(error).__name__, frames)
            if not status:
                await Refusal(500, "The server failed.").response()(scope, receive, noting)
        if self.count:
            self.count(arrived, status, time.perf_counter() - started)
        return None

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if (
            self.hosts is not None
            and _host_name(headers.get("host", "localhost")) not in self.hosts
        ):
            raise Refusal(
                400, "Host: the server does not answer to this name. See --allowed_hosts."
            )
        if scope["method"] != "POST":
            return await self.app(scope, receive, send)
        if self._open >= self.limits.max_requests:
            raise overloaded()
        self._open += 1
        try:
            messages = [{"type": "http.request", "body": await self._body(Request(scope, receive))}]

            async def again() -> Message:
                return messages.pop() if messages else await receive()

            return await self.app(scope, again, send)
        finally:
            self._open -= 1

    async def _body(self, request: Request) -> bytes:
        most, body = self.limits.max_bytes, bytearray()
        too_large = Refusal(413, f"The request is over {most:,} bytes. Send fewer texts at once.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        raise too_large
        except TimeoutError:
            raise Refusal(408, f"The request took over {_BODY_SECONDS} s to arrive.") from None
        if "json" not in request.headers.get("content-type", "").lower():
            raise Refusal(415, "Content-Type: it must be application/json.")
        return bytes(body)


def overloaded() -> Refusal:
    return Refusal(503, "The server is busy. Try again shortly.")


def host_names(hosts: str | Collection[str], setting: str) -> set[str]:
    """Returns the names as `Guard` compares them. A string may list several, between commas."""
    listed = hosts.split(",") if isinstance(hosts, str) else hosts
    names = set()
    for host in filter(None, map(str.strip, listed)):
        with contextlib.suppress(ValueError):
            host = f"[{ipaddress.IPv6Address(host)}]"  # as a Host header writes it
        if not (name := _host_name(host)) or set("/* ") & set(host):
            raise InputError(f"{setting} takes names such as api.example.com, not {host!r}.")
        names.add(name)
    return names


def _host_name(host: str) -> str:
    """Returns the name in lower case, without its port or a final dot. An invalid one is empty."""
    try:
        return (urllib.parse.urlsplit(f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return ""
