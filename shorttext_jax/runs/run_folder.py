"""Claiming a run's folder: for one process at a time, and for one set of data and settings."""

import contextlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import filelock

from shorttext_jax.data import sources
from shorttext_jax.data.kept_corrections import KEPT_FILE
from shorttext_jax.data.page_labels import PAGE_FILE
from shorttext_jax.runs import run_files
from shorttext_jax.runs.record import Record
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import writing

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the folder. The operating system holds the lock, so a killed process leaves none."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / ".lock").exists() and (folder / ".lock").stat().st_size:  # ours is empty
            raise _not_a_run(folder, ".lock")
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{folder} is in use by another process. Wait for it, or choose another --workdir."
            ) from None
    try:
        yield
    finally:
        lock.release()


def claim(
    folder: Path,
    record: Record,
    inputs: Mapping[str, str],
    epochs: int,
    overwrite: bool,
    corrected: bool,
) -> Literal["afresh", "resumed", "finished"]:
    """Starts a run in a locked folder, or checks that it is the one that the folder holds.

    An earlier model, its results and its corrections stay until the new model replaces them.
    """
    earlier = Record.open(folder)
    present = [name for name in run_files.NAMES if os.path.lexists(folder / name)]
    if present and not earlier:
        raise _not_a_run(folder, present[-1])
    run_files.require_replaceable_model(folder / "model")
    written = run_files.written(folder) if earlier else []
    for pattern, path in itertools.product(inputs.values(), written):
        if sources.includes(pattern, path):
            raise InputError(f"{path} is an input, and this run would replace it. Copy it first.")
    # A run that was refused before its first stage holds nothing to protect.
    before_stages = {run_files.RECORD, run_files.FLAGS, KEPT_FILE, run_files.KEPT_MAP}
    afresh = overwrite or set(present) <= before_stages
    has_page = (folder / PAGE_FILE).exists()  # On which classes may have been added too.
    may_differ = corrected or has_page
    if (
        earlier
        and not afresh
        and may_differ
        and earlier.differs_only_in_labels(record, or_classes=has_page)
    ):
        _log.info("Training again in %s, with the corrected labels", folder)
        afresh = True
    if earlier and not afresh and earlier.differs_only_by_class_map(record):
        _log.info("Training again in %s, with the changed classes", folder)
        afresh = True
    if earlier and not afresh:
        _require_same(folder, earlier, record)
        if not earlier.resumable and _finished_epochs(folder) == epochs:
            _log.info("%s holds this run, finished by an earlier release", folder)
            return "finished"
        afresh = not earlier.resumable
        _log.info("%s the run in %s", "Restarting" if afresh else "Resuming", folder)
    staying = "model", *run_files.RESULTS, run_files.FLAGS, run_files.RECORD
    progress = [path for path in written if path.relative_to(folder).parts[0] not in staying]
    with writing(folder):
        # The record changes last, so that a kill cannot leave old stages for new settings to use.
        for path in run_files.unfinished(folder) + (progress if afresh else []):
            _delete(path, folder)
    if afresh:
        record.write(folder)
    return "afresh" if afresh else "resumed"


def _finished_epochs(folder: Path) -> int | None:
    """Returns the `--epochs` with which the run finished, or None if it has not."""
    manifest = run_files.saved_model(folder / "model") / run_files.MANIFEST
    if not (manifest.exists() and (folder / "metrics.json").exists()):
        return None
    return json.loads(manifest.read_bytes())["config"]["epochs"]


def _not_a_run(folder: Path, name: str) -> InputError:
    return InputError(
        f"{folder} is not a run's folder, yet it holds {name}, which a run would replace. Move"
        " that away, or choose another --workdir."
    )


def _require_same(folder: Path, earlier: Record, record: Record) -> None:
    if differences := earlier.differences(record):
        raise InputError(
            f"{folder} holds another run: {'; '.join(differences)}. "
            "Choose another --workdir, or pass --overwrite to replace it."
        )
    if earlier.source != record.source and earlier.resumable:
        warn(f"{folder} was started under other code, so a fresh run may give other results.")


def _delete(path: Path, run: Path) -> None:
    """Deletes a file or folder, and the folders inside the run that this leaves empty."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
    with contextlib.suppress(OSError):
        for parent in path.relative_to(run).parents[:-1]:
            (run / parent).rmdir()
