"""The labelling page's routes. Only the page itself uses them, so they may change with it."""

import tempfile
import unicodedata
from pathlib import Path
from typing import Annotated, Literal

import fastapi
import pydantic
from starlette.responses import JSONResponse, Response

from shorttext_jax.data import write
from shorttext_jax.data.page_labels import StoreError
from shorttext_jax.labelling.access import Access
from shorttext_jax.labelling.desk import Desk, Json
from shorttext_jax.labelling.download import labelled_rows
from shorttext_jax.labelling.ledger import Given
from shorttext_jax.labelling.queues import Turn
from shorttext_jax.serving.guard import NO_TELEMETRY, Guard
from shorttext_jax.serving.limits import Limits
from shorttext_jax.serving.pages import page_response
from shorttext_jax.util.errors import InputError

_SCRIPTS = "server", "outbox", "picker", "card", "search", "classes", "progress", "page"


def _one_line(text: str) -> str:
    visible = "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cs") or c.isspace())
    return unicodedata.normalize("NFC", " ".join(visible.split()))


_Name = Annotated[str, pydantic.Field(min_length=1, max_length=64)]
_Row = Annotated[int, pydantic.Field(ge=0)]
_Reason = Literal["", "audit", "informative", "likely wrong"]
_Typed = Annotated[str, pydantic.Field(max_length=2000), pydantic.AfterValidator(_one_line)]


class _Next(pydantic.BaseModel):
    tab: _Name
    held: list[tuple[_Row, _Reason]] = []
    count: Annotated[int, pydantic.Field(ge=1, le=10)] = 1
    doubts: bool = False


class _Answer(pydantic.BaseModel):
    request: _Name
    rows_digest: str
    rows: Annotated[list[_Row], pydantic.Field(min_length=1, max_length=1000)]
    labels: list[str] | None
    reason: _Reason
    seen: int


class _Undo(pydantic.BaseModel):
    request: _Name


class _Added(pydantic.BaseModel):
    classes: dict[_Typed, _Typed]


class _Change(pydantic.BaseModel):
    old: str
    new: _Typed


def labelling_app(desk: Desk, hosts: set[str] | None, token: str | None) -> fastapi.FastAPI:
    """Returns the application. Its handlers run in threads, so a slow one holds up no other."""
    app, ledger = fastapi.FastAPI(openapi_url=None, telemetry=NO_TELEMETRY), desk.ledger
    app.add_middleware(Guard, limits=Limits(), hosts=hosts)
    app.add_middleware(Access, token=token)
    app.add_exception_handler(InputError, _refused)

    @app.get("/")
    def page() -> Response:
        return page_response(__package__, "page", _SCRIPTS)

    @app.get("/api/state")
    def state() -> Json:
        return desk.state()

    @app.post("/api/next")
    def next_rows(asked: _Next) -> Json:
        held = [Turn(*turn) for turn in asked.held]
        return {"cards": desk.next(asked.tab, held, asked.count, asked.doubts)}

    @app.post("/api/answer")
    def answer(given: _Answer) -> Json:
        if given.rows_digest != desk.project.rows_digest:
            raise InputError("The server now has other rows than this tab showed.")
        taken = ledger.answer(
            Given(given.request, given.rows, given.labels, given.reason, given.seen)
        )
        return {"taken": [{"row": row, "labels": ledger.labels[row]} for row in taken]}

    @app.post("/api/undo")
    def undo(asked: _Undo) -> Json:
        ledger.undo(asked.request)
        return {}

    @app.get("/api/classes")
    def classes(typed: str = "", as_a_list: bool = False) -> Json:
        return desk.classes(_one_line(typed), as_a_list)

    @app.post("/api/classes/add")
    def add_classes(asked: _Added) -> Json:
        if not all(asked.classes):
            raise InputError("Give the class a name.")
        ledger.add_classes(asked.classes)
        return {}

    @app.post("/api/classes/change")
    def change_class(asked: _Change) -> Json:
        ledger.change_class(asked.old, asked.new)
        return {}

    @app.post("/api/classes/undo")
    def undo_class_change(asked: _Change) -> Json:
        ledger.undo_class_change(asked.old)
        return {}

    @app.get("/api/search")
    def search(
        typed: str = "", group: int | None = None, label: str = "", unlabelled: bool = False
    ) -> Json:
        return desk.search(typed, group, label, unlabelled)

    @app.post("/api/groups")
    def groups(afresh: bool = False) -> Json:
        return desk.groups(afresh)

    @app.post("/api/download")
    def download(kind: Literal["csv", "xlsx"] = "csv") -> Response:
        """Waits until the run's model has learnt every label."""
        desk.trainer.hurry()
        desk.trainer.worker.wait()
        trained = desk.trainer.trained if len(ledger.index.classes) > 1 else None
        if problem := desk.trainer.worker.problem:
            raise InputError(problem)
        model = trained.model if trained else None
        table = labelled_rows(desk.project, ledger, model, desk.learner.workspace())
        with tempfile.TemporaryDirectory() as folder:
            write.write_table(table, str(path := Path(folder) / f"labelled.{kind}"))
            disposition = {"Content-Disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), 200, disposition, "application/octet-stream")

    return app


def _refused(_: fastapi.Request, error: Exception) -> Response:
    # A full disk may be freed, so the page must keep the answer and try again.
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StoreError) else 409)
