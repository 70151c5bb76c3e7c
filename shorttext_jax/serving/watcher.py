"""Keeping a server's model the same as the one in its folder."""

import asyncio
import datetime
import logging
from collections.abc import Hashable
from pathlib import Path

from shorttext_jax.inference.labeller import Choice
from shorttext_jax.runs.model_folder import load_model, recorded_checksum
from shorttext_jax.runs.run_files import ARRAYS, MANIFEST
from shorttext_jax.serving.answers import Answers
from shorttext_jax.serving.answers_process import AnswersInNewProcess
from shorttext_jax.serving.figures import Figures
from shorttext_jax.serving.limits import Limits
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.forks import inherited_jax

_log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5


class LoadedModel:
    """A model that is compiled and ready to answer, with what `/health` says of it."""

    def __init__(self, folder: Path, choice: Choice, limits: Limits) -> None:
        self.model, self.checksum = load_model(folder), recorded_checksum(folder)
        target = folder.resolve()
        self.run = _as_text((target.parent if target.name == "model" else target).name)
        self._in_new_process = AnswersInNewProcess(self.model, choice, limits)
        self._in_this_process = None if inherited_jax() else Answers(self.model, choice, limits)
        if self._in_this_process is None:
            self._in_new_process.started()
        self.loaded_at = _now()

    def answers(self) -> Answers | AnswersInNewProcess:
        if self._in_this_process is None or inherited_jax():
            return self._in_new_process
        return self._in_this_process


class ModelWatcher:
    """Holds a folder's model, and replaces it once a new one there has loaded and compiled.

    Each worker process watches the folder by itself.
    """

    def __init__(self, folder: Path, choice: Choice, limits: Limits, figures: Figures) -> None:
        self._folder = folder.absolute()  # not resolved, since a link in it may be swapped
        self._settings, self._figures = (choice, limits), figures
        self._tried = self._last_seen = _file_states(self._folder)
        self._task: asyncio.Task[None] | None = None
        self.failure: dict[str, str] | None = None  # why the folder's model is not the one in use
        self._use(LoadedModel(folder, choice, limits))

    def current(self) -> LoadedModel:
        """Returns the model in use. It also starts to watch: a mounted application has no start."""
        self.watch()
        return self._loaded

    def watch(self) -> None:
        """Watches the folder for as long as the running event loop lasts."""
        task = self._task
        if task is None or task.done() or task.get_loop() is not asyncio.get_running_loop():
            self._task = asyncio.create_task(self._keep_checking())

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.to_thread(self.check)
            await asyncio.sleep(_CHECK_SECONDS)

    def check(self) -> None:
        """Loads the folder's model if its files are new, and have not changed since the last check.

        Files that fail to load are not tried again until they change.
        """
        states, earlier = _file_states(self._folder), self._last_seen
        self._last_seen = states
        if states == self._tried or states != earlier:
            return
        try:
            outcome: LoadedModel | str = LoadedModel(self._folder, *self._settings)
        except Exception as error:
            outcome = str(error) if isinstance(error, InputError) else repr(error)
        if _file_states(self._folder) != states:  # It may have read parts of two models.
            return
        self._tried = states
        if isinstance(outcome, LoadedModel):
            self._use(outcome)
            _log.info("Now serving %s, whose checksum is %s", outcome.run, outcome.checksum)
            return
        _log.warning("The new model cannot be used, so the old one stays. %s", outcome)
        # Clients are not told where the folder is.
        reason = _as_text(outcome.replace(str(self._folder), self._folder.name))
        self._figures.load_failed.set(1)
        self.failure = {"error": reason, "at": _now()}

    def _use(self, loaded: LoadedModel) -> None:
        self._figures.note_model(loaded.run, loaded.checksum, loaded.model.classes)
        self._loaded, self.failure = loaded, None


def _file_states(folder: Path) -> Hashable:
    """Returns a value that changes when a model's file is written, replaced or linked anew."""

    def state(path: Path) -> Hashable:
        try:
            found = path.stat()
        except OSError:
            return None
        # The time of the last change shows even a copy that keeps sizes and dates.
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    places = folder, folder / "model"
    return tuple(state(place / name) for place in places for name in (MANIFEST, ARRAYS))


def _as_text(name: str) -> str:
    """Replaces the bytes of a file's name that are not UTF-8, which JSON cannot carry."""
    return name.encode(errors="replace").decode()


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
