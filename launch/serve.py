"""Answers HTTP requests with a trained model."""

import dataclasses
import sys
from pathlib import Path

from launch import inputs, listening
from launch.cli import Command, Flag, Given, flags_of
from shorttext_jax.serving.limits import Limits

_LIMITS = flags_of(dataclasses.fields(Limits))


def serve(given: Given) -> None:
    inputs.require_extra("serve", "serve", "fastapi", "uvicorn", "prometheus_client")
    from shorttext_jax.inference.labeller import Choice
    from shorttext_jax.serving.app import app_of
    from shorttext_jax.util import devices

    choice = Choice.among(given)
    limits = Limits(**{flag.name: given[flag.name] for flag in _LIMITS if flag.name in given})
    with listening.bound(given) as listener:
        app = app_of(Path(given["workdir"]), choice, limits, listener.host_names())
        if "jax" in sys.modules:  # Many models predict without it.
            devices.announce()
        listener.run(app, f"Serving {given['workdir']} at {listener.url}")


COMMAND = Command(
    "serve",
    "Serves POST /predict and /explain, GET /health, /metrics and /openapi.json, and a page at /. "
    "A new model in --workdir is taken up without a restart.",
    {
        "Server": [
            inputs.SAVED_MODEL,
            listening.PORT,
            Flag(
                "host", str, "0.0.0.0 lets other machines in, with no authentication. [127.0.0.1]"
            ),
            listening.ALLOWED_HOSTS,
        ],
        "Labels, unless a request says otherwise": [inputs.TOP_K, *inputs.THRESHOLDS],
        "Limits": _LIMITS,
    },
    serve,
)

if __name__ == "__main__":
    sys.exit(COMMAND.main())
