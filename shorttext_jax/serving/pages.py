"""Serving a page as one response, under a policy that lets it load nothing else."""

import base64
import hashlib
from importlib import resources

from starlette.responses import HTMLResponse

from shorttext_jax.util.style import shared_style

_POLICY = (
    "default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page_response(package: str, name: str) -> HTMLResponse:
    """Returns the package's `NAME.html`, with the shared style and `NAME.js` inside it.

    They take the places of `/* shared style */` and of an empty `<script>` element.
    """
    page, script = (
        resources.files(package).joinpath(f"{name}.{kind}").read_text("utf-8")
        for kind in ("html", "js")
    )
    page = page.replace("/* shared style */", shared_style(), 1)
    page = page.replace("<script></script>", f"<script>{script}</script>", 1)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY.format(digest=digest)})
