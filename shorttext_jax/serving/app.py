"""The HTTP server's routes."""

import base64
import dataclasses
import functools
import hashlib
import importlib.resources
import itertools
import os
import warnings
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
from shorttext_jax.inference.explanation import explain
from shorttext_jax.inference.labeller import Choice, Labeller
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.serving import messages
from shorttext_jax.serving.batcher import Batcher, Overloaded, Work
from shorttext_jax.serving.guard import Figures, Guard, Refusal, overloaded
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError, InputWarning

_BATCH_TEXTS = 256
_TEXTS_PER_EXPLANATION = 16  # about what one costs
_SHOWN_CLASSES, _SHOWN_PROBLEMS = 5, 3
_BYTES_PER_EDGE = 24  # at least
# A network is compiled for few texts and for many, at lengths that double.
_WARM_TEXTS, _WARM_WORDS = (1, 9), (1, 12, 24, 48, 96, 192, 384, 768)
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Problem} for status in (413, 415, 422, 503)
}


def create_app(
    folder: str | os.PathLike[str], *, hosts: Collection[str] | None = None, **settings: Any
) -> fastapi.FastAPI:
    """The warm ASGI application of a saved model. `settings` are `serve`'s options and limits."""
    limits = {name: settings.pop(name) for name in Limits.__dataclass_fields__ if name in settings}
    with naming_arguments():
        choice, model = Choice(**settings), load_model(Path(folder).expanduser())
        return app_of(model, choice, Limits(**limits), hosts)


def app_of(
    model: Classifier, choice: Choice, limits: Limits, hosts: Collection[str] | None
) -> fastapi.FastAPI:
    service = _Service(model, choice, limits)
    # FastAPI's own pages would load scripts from other sites.
    app = fastapi.FastAPI(title="shorttext-jax", docs_url=None, redoc_url=None)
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
    def __init__(self, model: Classifier, choice: Choice, limits: Limits) -> None:
        self._model, self._choice, self._limits = model, choice, limits
        self._labeller = functools.lru_cache(64)(functools.partial(Labeller.of, model))
        self._batcher, self.figures = Batcher(_BATCH_TEXTS, limits.max_waiting_texts), Figures()
        self.figures.waiting.set_function(lambda: self._batcher.rows)
        word = next(filter(str.isalpha, model.scorer.known_words().words), "a")
        for texts, words in itertools.product(_WARM_TEXTS, _WARM_WORDS):
            self._labeller(choice).table(Query([" ".join([word] * words)] * texts))
        model.scorer.warm_up(limits.max_texts, limits.max_bytes // _BYTES_PER_EDGE)
        self._explained([Query([f"{word} qzxv"])])

    async def predict(self, request: messages.PredictRequest) -> Response:
        """A label and its probability for each text, in order."""
        if len(request.texts) > (most := self._limits.max_texts):
            raise Refusal(413, f"texts: there are over {most:,}. Send fewer at once.")
        asked = request.model_dump(include=set(Choice.__dataclass_fields__), exclude_unset=True)
        if asked.keys() & {"threshold", "target_precision"}:
            asked = {"threshold": None, "target_precision": None} | asked
        choice = dataclasses.replace(self._choice, **asked)
        # A graph's rows affect each other, and one client's must not reach another's.
        key = None if request.ids and "graph" in self._model.config.uses else choice
        work = functools.partial(self._labelled, choice)
        return await self._answer(work, key, request, len(request.texts))

    async def explain(self, request: messages.ExplainRequest) -> Response:
        """Why one text gets its label."""
        return await self._answer(self._explained, None, request, _TEXTS_PER_EXPLANATION)

    async def health(self) -> dict[str, Any]:
        """The server listens only once the model is warm."""
        model = self._model
        facts = {"model": model.config.name, "classes": len(model.classes)}
        return {"status": "ok", **facts, "feature_columns": model.options.listed("feature_columns")}

    async def metrics(self) -> Response:
        """In Prometheus's text format."""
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

    def _labelled(self, choice: Choice, queries: list[Query]) -> list[dict[str, Any]]:
        joined = queries[0] if len(queries) == 1 else functools.reduce(Query.followed_by, queries)
        try:
            labeller = self._labeller(choice)
        except InputError as error:
            field = "back_off" if choice.back_off else "target_precision"
            raise InputError(f"{field}: " * (field not in str(error)) + str(error)) from None
        # Warnings may quote the request, so they go to its sender and not to the log.
        with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
            table, _ = labeller.table(joined)
        self.figures.batches.observe(len(table))
        rows = iter(table.drop_columns({"id", "text"} & set(table.column_names)).to_pylist())
        notes = [str(own.message) for own in caught if own.category is InputWarning]
        return [
            {
                "predictions": [
                    ({"id": name} if query.ids else {}) | next(rows)
                    for name in query.ids or query.texts
                ],
                **({"warnings": notes} if notes else {}),
            }
            for query in queries
        ]

    def _explained(self, queries: list[Query]) -> list[dict[str, Any]]:
        model = self._model
        query = model.scorer.placed(queries[0], quiet=True)
        found, ranking = explain(model, query), model.rank(query, _SHOWN_CLASSES)
        ranked = zip(ranking.classes[0, :_SHOWN_CLASSES], ranking.probabilities[0], strict=False)
        lists = {name: getattr(found, name) for name in ("words", "columns", "neighbours")}
        return [
            {
                **{
                    name: getattr(found, name)
                    for name in ("label", "probability", "given", "context")
                },
                "classes": [{"label": model.classes[c], "probability": p} for c, p in ranked],
                **{name: [own._asdict() for own in items] for name, items in lists.items()},
            }
        ]


async def _invalid(_: fastapi.Request, error: Any) -> Response:
    """Names the field, and does not repeat the input."""
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return Refusal(422, f"body: it is not JSON, from character {first['loc'][-1]}.").response()
    problems: dict[str, str] = {}
    for own in error.errors()[:_SHOWN_PROBLEMS]:
        steps = [
            str(step) for step in own["loc"][1:] if step not in ("str", "int", "float", "bool")
        ]
        problems.setdefault(".".join(steps) or "body", own["msg"])
    return Refusal(422, " ".join(f"{name}: {own}." for name, own in problems.items())).response()


async def _page() -> Response:
    page = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    script = page.partition("<script>")[2].partition("</script>")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'"
    policy += "; connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})
