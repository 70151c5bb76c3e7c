"""Serving a page as one response, under a policy that lets it load nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from starlette.responses import HTMLResponse

from shorttext_jax.util.style import shared_style

_POLICY = (
    "default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page_response(package: str, name: str, scripts: Sequence[str] = ()) -> HTMLResponse:
    """Returns the package's `NAME.html`, with the shared style and its scripts inside it.

    They take the places of `/* shared style */` and of an empty `<script>` element. The scripts are
    this package's `common.js`, and then `NAME.js` or the named ones.
    """
    files = resources.files(package)
    page = files.joinpath(f"{name}.html").read_text("utf-8")
    parts = [resources.files(__package__) / "common.js"]
    parts += [files / f"{script}.js" for script in scripts or [name]]
    script = "\n".join(part.read_text("utf-8") for part in parts)
    page = page.replace("/* shared style */", shared_style(), 1)
    page = page.replace("<script></script>", f"<script>{script}</script>", 1)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY.format(digest=digest)})
