"""What a labelling page works on: a run's folder, its rows, and how the run is trained."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.dataset import LinkTables
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.page_labels import PageLabels
from shorttext_jax.data.summary import Summary
from shorttext_jax.data.tables import Table
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.runs import run_files
from shorttext_jax.runs.building import Files, ReadInputs, read_inputs
from shorttext_jax.runs.input_rows import InputRows
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.record import Record
from shorttext_jax.runs.run import Run
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError, collected_warnings
from shorttext_jax.util.files import writing


@dataclasses.dataclass(frozen=True)
class Project:
    folder: Path
    flags: dict[str, Any]  # Those of `train`, which the page runs to get the full model.
    config: PlusConfig
    inputs: InputRows  # As the file was at the start. They are the first rows of every planned run.
    links: LinkTables | None
    origin: Origin | None
    store: PageLabels
    build: Callable[..., Run]  # It takes `build_run`'s argument `read`.
    _files: dict[str, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def rows_digest(self) -> str:
        """Tells a tab that was opened on other rows, whose row numbers no longer hold."""
        return digest(self.inputs.merged.texts, self.inputs.merged.ids)[:16]

    def planned_run(self) -> Run:
        """Returns the run that `train` would make now. The data is read only the first time."""
        with collected_warnings():
            return self.build(read=self._read)

    def given_map(self) -> ClassMap:
        """Returns the run's class map, without the changes that were made on the page."""
        return ClassMap.of(self.flags.get("class_map") or {}, self.inputs.options)

    def _read(self, inputs: Files, *more: Any) -> ReadInputs:
        files = self._files

        class ReadOnce(Files):
            def read(
                self, options: DataOptions, needs_labels: bool
            ) -> tuple[Table, LinkTables | None]:
                if "rows" not in files:
                    files["rows"] = inputs.read(options, needs_labels)
                return files["rows"]

            def report(self, summary: Summary) -> None:
                pass

        return read_inputs(ReadOnce(**vars(inputs)), *more)


@contextlib.contextmanager
def page_lock(folder: Path) -> Iterator[None]:
    """Lets one server at a time use a folder, which must be a run's or a new one."""
    if not Record.open(folder) and (
        present := [n for n in run_files.NAMES if (folder / n).exists()]
    ):
        raise InputError(
            f"{folder} holds {present[-1]}, but no run. To start from a saved model, pass it as"
            " --init_from, with a new --workdir."
        )
    lock = filelock.FileLock(folder / ".page.lock", timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{folder} has a page already. Open that in another tab.") from None
    try:
        yield
    finally:
        lock.release()


def require_same_run(project: Project) -> bool:
    """Refuses other rows or settings than the run has. Returns whether its model is out of date."""
    if not (earlier := Record.open(project.folder)) or project.flags.get("overwrite"):
        return True
    record = project.planned_run().record(earlier.encoder or {}, earlier)
    differences = earlier.differences(record)
    if differences and not earlier.differs_only_in_labels(record, or_classes=True):
        raise InputError(
            f"{project.folder} holds another run: {'; '.join(differences)}. For new rows, pass it"
            " as --init_from, with a new --workdir. --overwrite replaces its model, and keeps its"
            " labels."
        )
    # A run that was stopped while it trained has the new record beside the old model.
    written = (project.folder / name for name in (run_files.RECORD, "metrics.json"))
    began, ended = (path.stat().st_mtime_ns if path.exists() else 0 for path in written)
    return bool(differences) or ended < began
