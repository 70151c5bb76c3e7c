"""Orbax checkpoints of one gradient stage, verified when they are read."""

import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shorttext_jax.errors import InputError, warn
from shorttext_jax.training import cluster

Snapshot = tuple[Any, dict[str, Any]]
"""A tree of arrays, and the loop's progress as JSON."""

# Epochs are saved as often as keeps saving to a twentieth of the run's time.
_WORK_PER_SAVE = 20


class NoCheckpoints:
    """For a run without a folder."""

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
    """Keeps the last two checkpoints, so that a damaged one has one to fall back on."""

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
            arrays=ocp.args.StandardSave(arrays), record=ocp.args.JsonSave(record)
        )
        try:
            if self._manager is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                options = ocp.CheckpointManagerOptions(
                    max_to_keep=2,
                    create=False,
                    enable_async_checkpointing=False,
                    cleanup_tmp_directories=True,
                    multiprocessing_options=_alone(),
                )
                self._manager = ocp.CheckpointManager(self._folder, options=options)
            self._manager.save(step, args=items)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            reason = str(error).splitlines()[0][:300]
            raise InputError(
                f"Cannot write a checkpoint in {self._folder}: {reason}. "
                "Check the disk's free space; the same command then resumes."
            ) from error
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started

    def restore(self, like: Any) -> Snapshot | None:
        """The newest sound checkpoint, shaped like `like`; None if none was ever written."""
        folders = [folder for folder in self._folder.glob("*") if folder.name.isdecimal()]
        folders.sort(key=lambda folder: int(folder.name), reverse=True)
        for position, folder in enumerate(folders):
            if snapshot := _read(folder, like):
                for damaged in folders[:position] if cluster.is_first() else ():
                    warn(f"Checkpoint {damaged} is damaged. Resuming from step {folder.name}.")
                    shutil.rmtree(damaged)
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


def _alone() -> Any:
    """Every process holds the whole state, so Orbax need not wait for the others."""
    import orbax.checkpoint as ocp

    own = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})


def _read(folder: Path, like: Any) -> Snapshot | None:
    import orbax.checkpoint as ocp

    # NumPy targets keep a checkpoint independent of the devices that wrote it.
    target = jax.tree.map(np.asarray, like)
    items = ocp.args.Composite(
        arrays=ocp.args.StandardRestore(target), record=ocp.args.JsonRestore()
    )
    try:
        with ocp.Checkpointer(
            ocp.CompositeCheckpointHandler(), multiprocessing_options=_alone()
        ) as checkpointer:
            restored = checkpointer.restore(folder, items)
        arrays, progress = restored["arrays"], json.loads(restored["record"]["progress"])
        sound = _digest(arrays, progress) == restored["record"]["digest"]
    except Exception:  # Orbax, TensorStore and JSON each have their own kinds of error for damage
        return None
    return (arrays, progress) if sound else None


def _digest(arrays: Any, progress: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(progress).encode())
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()
