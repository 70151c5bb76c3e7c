"""Claiming a run's folder: for one process at a time, and for one set of data and settings."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from shorttext_jax.data.dataset import Dataset
from shorttext_jax.digest import digest
from shorttext_jax.errors import InputError, warn
from shorttext_jax.files import write_text, writing

_log = logging.getLogger(__name__)

FORMAT = 1
_RECORD = "run.json"
# --overwrite deletes these and nothing else. The record goes last, so that a kill part-way through
# cannot leave old stages for new settings to pick up.
_OURS = (
    *("metrics.json", "predictions.parquet", "history.jsonl", "config.flags", "report.html"),
    *("tensorboard", "checkpoints", "stages", "model", _RECORD),
)
_PACKAGES = ("shorttext_jax", "pacs_jax", "gcn_jax")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so a killed process leaves none behind."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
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
    settings: Mapping[str, object],
    defaults: Mapping[str, object],
    data: Dataset,
    overwrite: bool,
) -> None:
    """Starts a run in a locked folder, or checks that it is the one that the folder holds.

    A run that is older than a setting was trained with that setting's default.
    """
    record = {
        "format": FORMAT,
        "settings": {name: value for name, value in settings.items() if name != "epochs"},
        "data": fingerprints(data),
        "source": source_hash(),
    }
    path = folder / _RECORD
    present = [folder / name for name in _OURS if (folder / name).exists()]
    if present and not path.exists():
        raise InputError(
            f"{folder} is not a run's folder, yet it holds {present[0].name}, which a run would "
            "replace. Move that away, or choose another --workdir."
        )
    with writing(folder):
        for leftover in [*folder.glob(".partial-*"), *folder.glob("stages/.partial-*")]:
            _delete(leftover)
        # A run that was refused before its first stage holds nothing to protect.
        if overwrite or {entry.name for entry in present} <= {_RECORD, "config.flags"}:
            for entry in present:
                _delete(entry)
    if path.exists():
        _check_same(path, record, defaults)
        _log.info("Resuming the run in %s", folder)
    else:
        write_text(path, json.dumps(record, indent=2) + "\n")


def _check_same(path: Path, record: dict[str, Any], defaults: Mapping[str, object]) -> None:
    try:
        earlier = json.loads(path.read_text(encoding="utf-8"))
        version, source = int(earlier["format"]), earlier["source"]
        settings, data = dict(earlier["settings"]), dict(earlier["data"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Start again with --overwrite.") from error
    if version > FORMAT:
        raise InputError(f"{path.parent} is from a newer shorttext-jax. Upgrade to resume it.")
    settings |= {name: value for name, value in defaults.items() if name not in settings}
    differences = [
        f"--{name} was {settings[name]!r} and is now {value!r}"
        for name, value in record["settings"].items()
        if settings.get(name, value) != value
    ]
    if settings.get("model") != record["settings"]["model"]:
        differences = differences[:1]
    if changed := [
        name for name, value in record["data"].items() if data.get(name, value) != value
    ]:
        differences.append(f"the data's {', '.join(changed)} differ")
    if differences:
        raise InputError(
            f"{path.parent} holds another run: {'; '.join(differences)}. "
            "Choose another --workdir, or pass --overwrite to replace it."
        )
    if source != record["source"]:
        warn(f"{path.parent} was started under other code, so a fresh run may give other results.")


def fingerprints(data: Dataset) -> dict[str, str]:
    links = data.links
    return {
        "texts": digest(data.texts),
        "labels": digest(data.labels, data.classes, data.unseen_classes, data.multi_label),
        "splits": digest(data.split),
        "weights": digest(data.weights),
        "ids": digest(data.ids),
        "contexts": digest(data.contexts),
        "taxonomy paths": digest(data.paths),
        "edges": digest(links and links.edges),
        "interactions": digest(links and links.interactions, links and links.items),
    }


@functools.cache
def source_hash() -> str:
    found = hashlib.sha256()
    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        for path in sorted(Path(str(spec.origin)).parent.rglob("*.py")):
            found.update(path.read_bytes())
    return found.hexdigest()


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
