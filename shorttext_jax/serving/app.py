"""The HTTP server's routes."""

import base64
import dataclasses
import functools
import hashlib
import importlib.resources
import os
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import fastapi
import prometheus_client as prometheus
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response

from shorttext_jax.data.dataset import Query
from shorttext_jax.estimators.messages import naming_arguments, reworded
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.inference.labeller import Choice
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.serving import messages
from shorttext_jax.serving.answers import Answer, Answers, AnswersInNewProcess
from shorttext_jax.serving.batcher import Batcher, Overloaded, Work
from shorttext_jax.serving.guard import Figures, Guard, Refusal, host_names, overloaded
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.forks import inherited_jax

_BATCH_TEXTS = 256
_TEXTS_PER_EXPLANATION = 16  # about what one costs
_SHOWN_PROBLEMS = 3
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Problem} for status in (413, 415, 422, 503)
}


def create_app(
    folder: str | os.PathLike[str], *, hosts: str | Collection[str] | None = None, **settings: Any
) -> fastapi.FastAPI:
    """Returns the ASGI application of a saved model, which is loaded and compiled by then.

    `hosts` are the names that it answers to; by default, any. `settings` are the options and
    limits of `serve`.
    """
    limits = {name: settings.pop(name) for name in Limits.__dataclass_fields__ if name in settings}
    with naming_arguments():
        choice, path = Choice(**settings), Path(folder).expanduser()
        names = None if hosts is None else host_names(hosts, "hosts")
        return app_of(path, load_model(path), choice, Limits(**limits), names)


def app_of(
    folder: Path, model: Classifier, choice: Choice, limits: Limits, hosts: set[str] | None
) -> fastapi.FastAPI:
    """Returns the application of `model`, which has been loaded from `folder`."""
    service = _Service(folder, model, choice, limits)
    app = fastapi.FastAPI(
        title="shorttext-jax",
        # FastAPI's documentation pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        # It would hand requests and their errors to any OpenTelemetry exporter in the process.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, limits=limits, figures=service.figures, hosts=hosts)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.post("/predict", response_model=messages.PredictAnswer, responses=_PROBLEMS)(
        service.predict
    )
    app.post("/explain", response_model=messages.ExplainAnswer, responses=_PROBLEMS)(
        service.explain
    )
    app.get("/health")(service.health)
    app.get("/metrics", response_class=Response)(service.metrics)
    app.get("/", include_in_schema=False)(_page)
    return app


class _Service:
    """The routes' handlers, and the model and the queue that they share."""

    def __init__(self, folder: Path, model: Classifier, choice: Choice, limits: Limits) -> None:
        self._model, self._choice, self._limits = model, choice, limits
        self._in_this_process = None if inherited_jax() else Answers(model, choice, limits)
        self._in_new_process = AnswersInNewProcess(folder, choice, limits)
        self._batcher, self.figures = Batcher(_BATCH_TEXTS, limits.max_waiting_texts), Figures()
        self.figures.waiting.set_function(lambda: self._batcher.rows)

    async def predict(self, request: messages.PredictRequest) -> Response:
        """Returns a label and its probability for each text, in order."""
        if len(request.texts) > (most := self._limits.max_texts):
            raise Refusal(413, f"texts: there are over {most:,}. Send fewer at once.")
        asked = request.model_dump(include=set(Choice.__dataclass_fields__), exclude_unset=True)
        if asked.keys() & {"threshold", "target_precision"}:
            asked = {"threshold": None, "target_precision": None} | asked
        choice = dataclasses.replace(self._choice, **asked)
        # A graph's rows affect each other, so such a request is never batched with another.
        key = None if request.ids and "graph" in self._model.config.uses else choice
        work = functools.partial(self._predictions, choice)
        return await self._answer(work, key, request, len(request.texts))

    async def explain(self, request: messages.ExplainRequest) -> Response:
        """Explains why one text gets its label."""
        return await self._answer(self._explanations, None, request, _TEXTS_PER_EXPLANATION)

    async def health(self) -> dict[str, Any]:
        """Describes the model. It answers only once the model is loaded and compiled."""
        model = self._model
        facts = {"model": model.config.name, "classes": len(model.classes)}
        return {"status": "ok", **facts, "feature_columns": model.options.listed("feature_columns")}

    async def metrics(self) -> Response:
        """Returns the server's figures in Prometheus's text format."""
        text = prometheus.generate_latest(self.figures.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    async def _answer(self, work: Work, key: Hashable, request: Any, rows: int) -> Response:
        try:
            query = request.query(self._model)
            return JSONResponse(await self._batcher.submit(work, key, query, rows))
        except InputError as error:
            raise Refusal(422, reworded(str(error), of_estimator=False)) from None
        except Overloaded:
            raise overloaded() from None

    def _answers(self) -> Answers | AnswersInNewProcess:
        if self._in_this_process is None or inherited_jax():
            return self._in_new_process
        return self._in_this_process

    def _predictions(self, choice: Choice, queries: list[Query]) -> list[Answer]:
        answers = self._answers().predictions(choice, queries)
        self.figures.batches.observe(sum(len(query.texts) for query in queries))
        return answers

    def _explanations(self, queries: list[Query]) -> list[Answer]:
        return list(map(self._answers().explanation, queries))


async def _invalid(_: fastapi.Request, error: Any) -> Response:
    """Returns a 422 that names the wrong fields, and does not repeat their values."""
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return Refusal(422, f"body: it is not JSON, from character {first['loc'][-1]}.").response()
    problems: dict[str, str] = {}
    for problem in error.errors()[:_SHOWN_PROBLEMS]:
        steps = [
            str(step) for step in problem["loc"][1:] if step not in ("str", "int", "float", "bool")
        ]
        problems.setdefault(".".join(steps) or "body", problem["msg"])
    return Refusal(
        422, " ".join(f"{name}: {message}." for name, message in problems.items())
    ).response()


async def _page() -> Response:
    """Returns the page for trying the model, under a policy that lets it load nothing else."""
    page = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    script = page.partition("<script>")[2].partition("</script>")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'"
    policy += "; connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})
