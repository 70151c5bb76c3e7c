"""Orbax checkpoints of one gradient stage, verified when they are read."""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shorttext_jax.training import cluster
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import writing

Snapshot = tuple[Any, dict[str, Any]]
"""Pairs a tree of arrays with the loop's progress as JSON."""

# An epoch is saved only if that keeps saving under a twentieth of the run's time.
_WORK_PER_SAVE = 20
# TensorStore's errors for missing or altered bytes. A system error but "not found" is not damage.
_BAD_BYTES = re.compile(
    r"(DATA_LOSS|FAILED_PRECONDITION|NOT_FOUND|OUT_OF_RANGE):(?!.*os_error_code='(?!2'))", re.DOTALL
)


class NoCheckpoints:
    """Saves nothing. It serves a run that has no folder."""

    def restore(self, like: Any) -> Snapshot | None:
        return None

    def save(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        pass

    def overdue(self) -> bool:
        return False

    def affordable(self) -> bool:
        return False

    def close(self) -> None:
        pass


class Checkpoints(NoCheckpoints):
    """Keeps the last two checkpoints, so that a run can resume even if the newest is damaged."""

    def __init__(self, folder: Path, interval_seconds: float) -> None:
        self._folder = folder.resolve()
        self._interval = interval_seconds
        self._saved_at = time.monotonic()
        self._save_seconds = 0.0
        self._manager: Any = None

    def overdue(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def affordable(self) -> bool:
        return time.monotonic() - self._saved_at >= _WORK_PER_SAVE * self._save_seconds

    def save(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        import orbax.checkpoint as ocp

        if not cluster.is_first():
            return
        started = time.monotonic()
        record = {"progress": json.dumps(progress), "digest": _digest(arrays, progress)}
        items = ocp.args.Composite(
            arrays=ocp.args.PyTreeSave(jax.tree.map(np.asarray, arrays)),
            record=ocp.args.JsonSave(record),
        )
        try:
            with _without_logs():
                self._manager = self._manager or _manager(self._folder)
                self._manager.save(step, args=items)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"Cannot write a checkpoint in {self._folder}: {_reason(error)}. "
                "Check the disk's free space; the same command then resumes."
            ) from error
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started

    def restore(self, like: Any) -> Snapshot | None:
        """Returns the newest undamaged checkpoint, shaped like `like`, or None if there is none."""
        folders = [folder for folder in self._folder.glob("*") if folder.name.isdecimal()]
        folders.sort(key=lambda folder: int(folder.name), reverse=True)
        for position, folder in enumerate(folders):
            if snapshot := _read(folder, like):
                for damaged in folders[:position] if cluster.is_first() else ():
                    warn(
                        f"Checkpoint {damaged} is damaged. Resuming from step {folder.name}; the "
                        f"damaged one is kept in {self._set_aside(damaged)}."
                    )
                return snapshot
        if folders:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged. "
                "Delete that folder to train this stage again, or pass --overwrite."
            )
        return None

    def close(self) -> None:
        if self._manager is not None:
            self._manager.close()

    def _set_aside(self, checkpoint: Path) -> Path:
        """Moves a damaged checkpoint away, since Orbax would not save its step again."""
        with writing(self._folder):
            kept = tempfile.mkdtemp(prefix=f"{self._folder.name}.damaged-", dir=self._folder.parent)
            return checkpoint.rename(Path(kept) / checkpoint.name)


def _manager(folder: Path) -> Any:
    import orbax.checkpoint as ocp

    class OneAtATime(ocp.type_handlers.NumpyHandler):
        """Writes arrays in turn, so that a full disk gives one error and not one for each."""

        async def serialize(self, values: Any, infos: Any, args: Any = None) -> list[Any]:
            for number, value in enumerate(values):
                only_this = slice(number, number + 1)
                for write in await super().serialize(
                    [value], infos[only_this], args and args[only_this]
                ):
                    await asyncio.to_thread(write.result)
            return []

    folder.mkdir(parents=True, exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2,
        create=False,
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        multiprocessing_options=_single_process_options(),
    )
    # To merge its OCDBT files Orbax globs the folder's path, which fails if that holds brackets.
    handlers = {
        "arrays": ocp.PyTreeCheckpointHandler(
            use_ocdbt=False,
            multiprocessing_options=_single_process_options(),
            type_handler_registry=ocp.type_handlers.create_type_handler_registry(
                (np.ndarray, OneAtATime())
            ),
        ),
        "record": ocp.JsonCheckpointHandler(multiprocessing_options=_single_process_options()),
    }
    return ocp.CheckpointManager(folder, options=options, item_handlers=handlers)


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """Silences the traceback that Orbax and asyncio log for each array that fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


def _reason(error: Exception) -> str:
    message = str(error).partition("\n")[0]
    code = re.search(r"os_error_code='(\d+)'", message)
    return os.strerror(int(code[1])) if code else message[:300] or type(error).__name__


def _single_process_options() -> Any:
    """Tells Orbax not to wait for other processes, since each one holds the whole state."""
    import orbax.checkpoint as ocp

    process = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})


def _read(folder: Path, like: Any) -> Snapshot | None:
    """Returns a checkpoint, or None if its bytes are damaged. Any other failure is an error."""
    import orbax.checkpoint as ocp

    if not (folder / "arrays" / "_METADATA").exists():  # Orbax would guess the tree, and fail
        return None
    # NumPy targets keep a checkpoint independent of the devices that wrote it.
    target = jax.tree.map(np.asarray, like)
    items = ocp.args.Composite(
        arrays=ocp.args.StandardRestore(target), record=ocp.args.JsonRestore()
    )
    try:
        handler = ocp.CompositeCheckpointHandler()
        with (
            _without_logs(),
            ocp.Checkpointer(
                handler, multiprocessing_options=_single_process_options()
            ) as checkpointer,
        ):
            restored = checkpointer.restore(folder, items)
        arrays, progress = restored["arrays"], json.loads(restored["record"]["progress"])
        sound = _digest(arrays, progress) == restored["record"]["digest"]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError):
        return None
    except Exception as error:  # Orbax and TensorStore share no narrower base class
        if _BAD_BYTES.match(str(error)):
            return None
        raise InputError(
            f"Cannot read the checkpoint {folder}: {_reason(error)}. It was left as it is, and the "
            "same command resumes once it can be read."
        ) from error
    return (arrays, progress) if sound else None


def _digest(arrays: Any, progress: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(progress).encode())
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()
