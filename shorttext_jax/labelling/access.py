"""Who may use the labelling page: no other site, and beyond loopback only a token's holder."""

import dataclasses
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shorttext_jax.serving.guard import Refusal


@dataclasses.dataclass
class Access:
    """Is ASGI middleware. The token comes in the printed address once, and then in a cookie."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        # Cookies are shared between a host's ports, so each server has a name for its own.
        cookie = f"shorttext_{(scope.get('server') or ('', 0))[1]}"
        if request.method != "GET" and not _is_same_origin(request):
            return await Refusal(403, "Another site may not write here.").response()(
                scope, receive, send
            )
        offered = (
            request.query_params.get("token", ""),
            request.cookies.get(cookie, ""),
            request.headers.get("authorization", "").removeprefix("Bearer "),
        )
        token = self.token
        if token and not any(secrets.compare_digest(o.encode(), token.encode()) for o in offered):
            refusal = Refusal(
                401, "Open the address that `shorttext label` printed, with its token."
            )
            return await refusal.response()(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({"Cache-Control": "no-store", "Referrer-Policy": "same-origin"})
                headers["X-Content-Type-Options"] = "nosniff"
                if token and offered[0]:
                    headers["Set-Cookie"] = f"{cookie}={token}; HttpOnly; SameSite=Strict; Path=/"
            await send(message)

        return await self.app(scope, receive, with_headers)


def _is_same_origin(request: Request) -> bool:
    """A browser names the page that a write comes from. A program that is no browser does not."""
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        return False
    if (origin := request.headers.get("origin")) is None:
        return True
    scheme, _, host = origin.lower().partition("://")
    return scheme in ("http", "https") and host == request.headers.get("host", "").lower()
