"""The HTTP server's routes."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import AsyncIterator, Collection, Iterator
from pathlib import Path
from typing import Any

import fastapi
import prometheus_client as prometheus
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect

from shorttext_jax.data.dataset import Query
from shorttext_jax.estimators.messages import naming_arguments, reworded
from shorttext_jax.inference.explanation import Stopped
from shorttext_jax.inference.labeller import Choice
from shorttext_jax.serving import messages
from shorttext_jax.serving.answers import Answer
from shorttext_jax.serving.batcher import Batcher, Overloaded
from shorttext_jax.serving.figures import Figures
from shorttext_jax.serving.guard import NO_TELEMETRY, Guard, Refusal, host_names, overloaded
from shorttext_jax.serving.limits import Limits
from shorttext_jax.serving.pages import page_response
from shorttext_jax.serving.watcher import LoadedModel, ModelWatcher
from shorttext_jax.util.errors import InputError

_BATCH_TEXTS = 256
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
        return app_of(path, choice, Limits(**limits), names)


def app_of(folder: Path, choice: Choice, limits: Limits, hosts: set[str] | None) -> fastapi.FastAPI:
    """Returns the application of the model in `folder`, and of each that replaces it there."""
    service = _Service(folder, choice, limits)
    app = fastapi.FastAPI(
        title="shorttext-jax",
        lifespan=service.lifespan,
        # FastAPI's documentation pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
    )
    app.add_middleware(Guard, limits=limits, hosts=hosts, count=service.figures.count_request)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.post("/predict", response_model=messages.PredictAnswer, responses=_PROBLEMS)(
        service.predict
    )
    app.post("/explain", response_model=messages.ExplainAnswer, responses=_PROBLEMS)(
        service.explain
    )
    app.get("/health", response_model=messages.Health)(service.health)
    app.get("/metrics", response_class=Response)(service.metrics)
    app.get("/", include_in_schema=False)(_page)
    return app


class _Service:
    """The routes' handlers, and the model and the queues that they share.

    A request is read and answered by the model that was loaded when it arrived.
    """

    def __init__(self, folder: Path, choice: Choice, limits: Limits) -> None:
        self._choice, self._limits, self.figures = choice, limits, Figures()
        self._watcher = ModelWatcher(folder, choice, limits, self.figures)
        self._predicting = Batcher(_BATCH_TEXTS, limits.max_waiting_texts)
        # Explanations have their own thread, and leave half of the requests' places to /predict.
        self._explaining = Batcher(1, limits.max_requests // 2)
        self.figures.waiting.set_function(lambda: self._predicting.rows)

    @contextlib.asynccontextmanager
    async def lifespan(self, _: fastapi.FastAPI) -> AsyncIterator[None]:
        self._watcher.watch()
        yield

    async def predict(self, request: messages.PredictRequest) -> Response:
        """Returns a label and its probability for each text, in order."""
        if len(request.texts) > (most := self._limits.max_texts):
            raise Refusal(413, f"texts: there are over {most:,}. Send fewer at once.")
        asked = request.model_dump(include=set(Choice.__dataclass_fields__), exclude_unset=True)
        if asked.keys() & {"threshold", "target_precision"}:
            asked = {"threshold": None, "target_precision": None} | asked
        loaded, choice = self._watcher.current(), dataclasses.replace(self._choice, **asked)
        # A graph's rows affect each other, so such a request is never batched with another.
        key = None if request.ids and loaded.model.graph else (loaded, choice)
        work = functools.partial(self._predictions, loaded, choice)
        with _refusing():
            query = request.query(loaded.model)
            answer = await self._predicting.submit(work, key, query, len(request.texts))
        self.figures.count_predictions(answer["predictions"])
        return JSONResponse(answer)

    async def explain(self, request: messages.ExplainRequest, client: fastapi.Request) -> Response:
        """Explains why one text gets its label. The work stops if the client goes away."""
        loaded, gone = self._watcher.current(), threading.Event()

        def work(queries: list[Query]) -> list[Answer]:
            if gone.is_set():  # while the request was waiting
                raise Stopped
            return [loaded.answers().explanation(query, gone.is_set) for query in queries]

        async def wait_for_disconnect() -> None:
            while (await client.receive())["type"] != "http.disconnect":
                pass
            gone.set()

        listening = asyncio.create_task(wait_for_disconnect())
        try:
            with _refusing():
                query = request.query(loaded.model)
                return JSONResponse(await self._explaining.submit(work, None, query, 1))
        except Stopped:
            raise ClientDisconnect from None
        finally:
            listening.cancel()
            gone.set()  # The host application may have cancelled the request.

    async def health(self) -> Response:
        """Describes the model in use. It answers only once a model is loaded and compiled."""
        loaded = self._watcher.current()
        model = loaded.model
        return JSONResponse(
            {
                "status": "ok",
                "run": loaded.run,
                "model": model.config.name,
                "checksum": loaded.checksum,
                "loaded_at": loaded.loaded_at,
                "classes": len(model.classes),
                "feature_columns": model.options.listed("feature_columns"),
                "graph": model.graph is not None,
                "failed_load": self._watcher.failure,
            }
        )

    async def metrics(self) -> Response:
        """Returns the server's figures in Prometheus's text format."""
        self._watcher.watch()
        text = prometheus.generate_latest(self.figures.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    def _predictions(
        self, loaded: LoadedModel, choice: Choice, queries: list[Query]
    ) -> list[Answer]:
        answers = loaded.answers().predictions(choice, queries)
        self.figures.batches.observe(sum(len(query.texts) for query in queries))
        return answers


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """Turns bad input into a 422, and a full queue into a 503."""
    try:
        yield
    except InputError as error:
        raise Refusal(422, reworded(str(error), of_estimator=False)) from None
    except Overloaded:
        raise overloaded() from None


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
    """Returns the page for trying the model."""
    return page_response(__package__, "page")
