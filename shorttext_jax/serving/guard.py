"""What a request must pass before it is parsed, and the server's figures for Prometheus."""

import asyncio
import dataclasses
import json
import logging
import time
import traceback
import urllib.parse
from collections.abc import Collection

import prometheus_client as prometheus
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shorttext_jax.serving.limits import Limits

_log = logging.getLogger(__name__)

_PATHS = "/", "/predict", "/explain", "/health", "/metrics", "/openapi.json"
_BODY_SECONDS = 30


@dataclasses.dataclass
class Refusal(Exception):
    status: int
    detail: str

    def response(self) -> Response:
        headers = {"Retry-After": "1"} if self.status == 503 else {}
        return Response(
            json.dumps({"detail": self.detail}), self.status, headers, "application/json"
        )


class Figures:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "shorttext_requests", "Requests answered.", ["path", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "shorttext_request_seconds", "Time to answer.", ["path"], registry=registry
        )
        sizes = [2**power for power in range(11)]
        self.batches = prometheus.Histogram(
            "shorttext_batch_texts",
            "Texts in a call of the model.",
            buckets=sizes,
            registry=registry,
        )
        self.waiting = prometheus.Gauge(
            "shorttext_waiting_texts", "Texts that wait for the model.", registry=registry
        )


@dataclasses.dataclass
class Guard:
    """ASGI middleware. `hosts` are the names that the server answers to; None is any."""

    app: ASGIApp
    limits: Limits
    figures: Figures
    hosts: Collection[str] | None
    _open: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._answer(scope, receive, noting)
        except ClientDisconnect:
            return None
        except Refusal as refusal:
            await refusal.response()(scope, receive, noting)
        except Exception as error:
            # Without its message, which may quote a text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("%s while answering a request:\n%s", type(error).__name__, frames)
            if not status:
                await Refusal(500, "The server failed.").response()(scope, receive, noting)
        path = scope["path"] if scope["path"] in _PATHS else "other"
        self.figures.requests.labels(path, status).inc()
        self.figures.seconds.labels(path).observe(time.perf_counter() - started)
        return None

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if self.hosts is not None and _name(headers.get("host", "localhost")) not in self.hosts:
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


def _name(host: str) -> str | None:
    try:
        return urllib.parse.urlsplit(f"//{host}").hostname
    except ValueError:
        return None
